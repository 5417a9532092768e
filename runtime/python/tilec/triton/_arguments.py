"""What the arguments of a Triton kernel become."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilec import _hooks, _native
from tilec._arrays import ArraySpec, View
from tilec._dtypes import DTYPES
from tilec._frontend.arguments import (
    CONSTANT,
    ONE,
    POINTERS,
    ArrayArgument,
    ScalarArgument,
    Signature,
    Spec,
)
from tilec._frontend.dependencies import Dependencies
from tilec._frontend.dtypes import ElementType, Number
from tilec._frontend.expressions import usable
from tilec._frontend.values import ArrayValue, put_together
from tilec.triton._blocks import tensor_descriptor
from tilec.triton._language import LANGUAGE
from tilec.triton._pointers import Offset, Pointer
from tilec.triton._tensor import tensor
from tilec.triton._types import (
    BY_NAME,
    BY_TILE_NAME,
    float32,
    int1,
    int32,
    int64,
    uint64,
)


class KernelParam:
    def __init__(self, num: int, parameter: inspect.Parameter, do_not_specialize: bool) -> None:
        self.num, self.name, self.do_not_specialize = num, parameter.name, do_not_specialize
        self.has_default, self.default = parameter.default is not parameter.empty, parameter.default
        mark = parameter.annotation
        self.annotation = "" if mark is parameter.empty else getattr(mark, "__name__", str(mark))
        self.is_constexpr = "constexpr" in self.annotation
        name = self.annotation.rpartition(".")[2].replace("bfloat", "bf").replace("float", "fp")
        self.dtype = BY_NAME.get(name) or BY_TILE_NAME.get(name or "?")

    def spec(self) -> int:
        return (
            CONSTANT
            if self.is_constexpr
            else POINTERS | ONE * (not self.do_not_specialize and not self.dtype)
        )


class PointerArgument(NamedTuple):
    number: int  # among the kernel's pointers


class Descriptor(NamedTuple):
    base: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    block_shape: tuple[int, ...]
    padding: str


def unpack(value: Any, spec: int) -> tuple[Any, Spec | None]:
    """What an argument that is no number stands for, and its spec, which for a pointer is None."""
    kind = type(value).__name__
    if kind == "TensorDescriptor":
        parts = map(tuple, (value.shape, value.strides, value.block_shape))
        described = Descriptor(value.base, *parts, getattr(value, "padding", "zero"))  # type: ignore[call-arg, arg-type]
        return described, (POINTERS, POINTERS, POINTERS | ONE, CONSTANT, CONSTANT)
    if kind == "TensorWrapper":
        return View(value.base, LANGUAGE.adopt(value.dtype).tile_name), None
    if isinstance(value, list):
        return tuple(value), spec
    if type(value).__module__ == "numpy" and not hasattr(value, "__len__"):
        return value.item(), spec
    is_constant = isinstance(value, str | ElementType) or kind in ("constexpr", "dtype")
    return value, CONSTANT if is_constant or callable(value) else None


class Sorter:
    """Goes over the arguments as dispatch.c does."""

    def __init__(self) -> None:
        self.pointers: list[Any] = []
        self.scalars: list[Any] = []

    def describe(self, name: str, value: Any, spec: Spec, dtype: Any = None) -> Any:
        if isinstance(value, tuple) and not isinstance(value, View | ArraySpec):
            specs = spec if isinstance(spec, tuple) else (spec,) * len(value)
            return put_together(
                value, [self.describe(name, *pair) for pair in zip(value, specs, strict=True)]
            )
        assert isinstance(spec, int)
        if spec == CONSTANT and isinstance(value, list):
            return self.describe(name, tuple(value), spec)
        if (
            spec == CONSTANT
            or value is None
            or (spec & ONE and type(value) is not bool and isinstance(value, int) and value == 1)
        ):
            return usable(LANGUAGE, Dependencies(LANGUAGE).adopt(value), f"`{name}`")
        if isinstance(value, Number):
            self.scalars.append(value)
            return ScalarArgument(dtype or scalar_type(value))
        other, other_spec = unpack(value, spec)
        if other_spec is not None:
            return self.describe(name, other, other_spec, dtype)
        _hooks.describe(name, other)  # which refuses what is no array by its name
        self.pointers.append(other)
        return PointerArgument(len(self.pointers) - 1)

    def finish(self, passed: list[Any]) -> tuple[int, ...]:
        """Gives the places of the pointers: see `spans_make` in the extension."""
        spans, places = _native.make_spans(tuple(self.pointers))
        passed += *spans, *self.scalars
        return places


def scalar_type(number: Number) -> ElementType:
    if isinstance(number, bool | float):
        return int1 if isinstance(number, bool) else float32
    return next((each for each in (int32, int64) if int(number) in each.limits), uint64)


def pointer_names(name: str, described: Any) -> list[str]:
    if isinstance(described, PointerArgument):
        return [name]
    is_nest = isinstance(described, tuple) and not isinstance(described, ScalarArgument)
    return [each for part in described for each in pointer_names(name, part)] if is_nest else []


def declare(
    described: dict[str, Any], places: Sequence[int], signature: Signature
) -> dict[str, Any]:
    """The values of the parameters."""
    names = [each for item in described.items() for each in pointer_names(*item)]
    arrays: dict[int, ArrayValue] = {}
    for place in places:
        element = BY_TILE_NAME[DTYPES[place % 256].name]
        if place // 512 not in arrays:
            sharers = [names[at] for at, each in enumerate(places) if each // 512 == place // 512]
            name = "_and_".join(dict.fromkeys(sharers))
            node, memory = signature.array(name, ArrayArgument(element, (None,), (None,), int64))
            arrays[place // 512] = ArrayValue(node, element, 1, memory)
    pointers = []
    for name, place in zip(names, places, strict=True):
        array, offset = arrays[place // 512], Offset.of_constant(0, int64)
        if place // 256 % 2:
            offset = Offset(signature.scalar(f"{name}_start", ScalarArgument(int64)), int64)
        pointers.append(Pointer(array, offset, array.dtype))

    def value_of(name: str, each: Any) -> Any:
        if isinstance(each, PointerArgument):
            return pointers[each.number]
        if isinstance(each, ScalarArgument):
            return tensor(signature.scalar(name, each), each.dtype)
        if not isinstance(each, tuple):
            return each
        parts = [value_of(name, part) for part in each]
        return (
            tensor_descriptor(*parts) if isinstance(each, Descriptor) else put_together(each, parts)
        )

    return {name: value_of(name, each) for name, each in described.items()}

"""Triton, as the evaluator needs to know it."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from tilec._frontend.arguments import ArrayArgument
from tilec._frontend.dependencies import package_of
from tilec._frontend.dtypes import Number
from tilec._frontend.errors import TileTypeError, TileUnsupportedFeatureError
from tilec._frontend.evaluator import current, running
from tilec._frontend.language import Language
from tilec._frontend.operands import are_loose, converted, integer_of, reshaped
from tilec._frontend.statics import plain, unrolled
from tilec._frontend.values import ArrayValue, TileValue, describe, put_together
from tilec.triton import _arithmetic, _control
from tilec.triton._tensor import tensor
from tilec.triton._types import BY_NAME, constexpr, int1, int32, int64, natural_type

OPT_IN = (
    "a pointer that is made from a number cannot be checked against any tensor. To allow that, call"
    " `tilec.triton.allow_unchecked_pointers()` or give `--unchecked-pointers`"
)


def over_all(python: Callable[..., Any], own: Callable[..., Any]) -> Callable[..., Any]:
    """Python's `max` or `min`, for each element."""

    def apply(*items: Any, **options: Any) -> Any:
        values = items if len(items) > 1 else unrolled(*items)
        return (
            python(values)
            if are_loose(*values)
            else functools.reduce(functools.partial(own, **options), values)
        )

    return apply


class HostFunction:
    """What `constexpr_function` makes: real Python, which a kernel calls at compile time."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        functools.update_wrapper(self, fn)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self.fn(*plain(args), **plain(kwargs))
        if running and isinstance(self.fn, FunctionType) and not LANGUAGE.is_operation(self.fn):
            running[-1].dependencies.watch(self.fn, (), package_of(self.fn), set())
        return tuple(result) if isinstance(result, list) else result


class Triton(Language):
    package = "tilec.triton"
    operations = "tilec.triton.language"
    compares_bits_in_chains = False
    tile_class = tensor
    constant_mark = "tl.constexpr"
    subscript_hint = (
        "; to read through a pointer, use `tl.load(pointer + i)`, and to pick elements, "
        "`tl.gather`, `tl.split`, or `tl.where` and a sum"
    )
    replacements: dict[object, Any] = {
        max: over_all(max, _arithmetic.maximum),
        min: over_all(min, _arithmetic.minimum),
        print: _control.device_print,
        constexpr: plain,
    }
    static_forms: dict[object, str] = {}
    allows_unchecked_pointers = False

    def typed(self, number: Number) -> TileValue:
        return tensor.of_constant(number, natural_type(number))

    def assigned(self, value: Any, annotation: str) -> Any:
        if isinstance(value, tuple):
            return put_together(value, [self.assigned(each, annotation) for each in value])
        if "constexpr" in annotation:
            return plain(value)
        return self.typed(value) if type(value) in (bool, int, float) else value

    def truth(self, value: TileValue) -> TileValue:
        if max(value.shape, default=1) > 1:
            raise TileTypeError(
                f"a condition must be a scalar, not {describe(value)}: use `tl.where`"
            )
        return converted(reshaped(value, ()), int1)

    def is_mask(self, value: Any) -> bool:
        return isinstance(value, TileValue) and bool(value.shape) and value.dtype is int1

    def counter(self, bounds: tuple[Any, ...]) -> tuple[Any, list[TileValue]]:
        scalars = [integer_of(bound, "range") for bound in bounds]
        common = functools.reduce(
            lambda a, b: _arithmetic.common_type(a, b, False), [s.dtype for s in scalars], int32
        )
        return common, scalars

    def adopt(self, value: Any) -> Any:
        """Objects of the real Triton stand for ours."""
        owner, kind = type(value).__module__.partition(".")[0], type(value).__name__
        if isinstance(value, constexpr) or (owner, kind) == ("triton", "constexpr"):
            inner = tuple(value.value) if isinstance(value.value, list) else value.value
            return tuple(map(self.adopt, inner)) if type(inner) is tuple else self.adopt(inner)
        if any(each.__name__ == "JITFunction" for each in type(value).__mro__):
            return own_name_for(value.fn) or value.fn
        if owner == "triton":
            return BY_NAME.get(value.name, value) if kind == "dtype" else value
        if owner == "numpy" and hasattr(value, "item") and not hasattr(value, "__len__"):
            return value.item()
        return own_name_for(value) or value

    def check(self, condition: Any, message: str) -> None:
        _control.device_assert(condition, message)

    def all_memory(self, element: Any) -> ArrayValue:
        if not self.allows_unchecked_pointers:
            raise TileUnsupportedFeatureError(OPT_IN)
        arrays = current().options.setdefault("all_memory", {})
        if element not in arrays:
            argument = ArrayArgument(element, (None,), (None,), int64)
            node, memory = current().signature.array(f"all_memory_{element.tile_name}", argument)
            arrays[element] = ArrayValue(node, element, 1, memory)
        return arrays[element]  # type: ignore[no-any-return]


def own_name_for(value: Any) -> Any:
    """Our module or function that has the name of one of the real Triton's, if any does."""
    is_module = isinstance(value, ModuleType)
    home = value.__name__ if is_module else getattr(value, "__module__", None)
    if not isinstance(home, str) or home.partition(".")[0] != "triton":
        return None
    module = sys.modules.get(f"tilec.{home}")
    return module if is_module else getattr(module, getattr(value, "__name__", ""), None)


LANGUAGE = Triton()

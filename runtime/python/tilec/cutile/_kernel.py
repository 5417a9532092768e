"""Kernels, their hints, and what their arguments become."""

import contextlib
import enum
import functools
import re
from collections.abc import Iterator
from types import FunctionType
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from tilec import _device, _hooks
from tilec._arrays import ArraySpec, View
from tilec._errors import ArgumentError
from tilec._frontend.arguments import ArrayArgument, ScalarArgument, Signature, chosen, measure
from tilec._frontend.dependencies import Dependencies
from tilec._frontend.dtypes import Number
from tilec._frontend.errors import TileError, TileInternalError
from tilec._frontend.expressions import usable
from tilec._frontend.launcher import Launcher
from tilec._frontend.values import check_record, is_record, put_together, take_apart
from tilec._inspection import Block, Inspection
from tilec.cutile._annotations import Role, roles_of
from tilec.cutile._arrays import Array, ArrayList
from tilec.cutile._language import CuTile
from tilec.cutile._tile import Tile
from tilec.cutile._types import BY_TILE_NAME, DType, foreign_type, int32, natural_type

T = TypeVar("T")

HINTS = {
    "num_ctas": (1, 2, 4, 8, 16),
    "occupancy": range(1, 33),
    "opt_level": range(4),
    "num_worker_warps": (4, 8),
}


class ByTarget(Generic[T]):
    """A hint's value for each architecture: `ByTarget(sm_90=2, default=1)`."""

    def __init__(self, **values: T) -> None:
        for name in values:
            if not re.fullmatch(r"sm_\d+|default", name):
                raise ValueError(f"{name!r} is not an architecture, such as sm_90, or `default`")
        self.values = values

    def here(self) -> T | None:
        """For the machine's first GPU. A hint that suits another less well is still right."""
        names = [f"sm_{device.capability}" for device in _device.devices()[:1]]
        return next(
            (self.values[name] for name in [*names, "default"] if name in self.values), None
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByTarget) and self.values == other.values

    def __hash__(self) -> int:
        return hash(frozenset(self.values.items()))

    def __repr__(self) -> str:
        return f"ByTarget({', '.join(f'{name}={value!r}' for name, value in self.values.items())})"


def check_hint(name: str, hint: Any) -> None:
    if name not in HINTS:
        raise TypeError(f"there is no hint `{name}`; the hints are {', '.join(HINTS)}")
    for value in hint.values.values() if isinstance(hint, ByTarget) else [hint]:
        if value is not None and value not in (allowed := HINTS[name]):
            wanted = (
                f"from {allowed[0]} to {allowed[-1]}"
                if isinstance(allowed, range)
                else f"one of {allowed}"
            )
            raise ValueError(f"`{name}` must be {wanted}, not {value!r}")


class RepeatedArgument(NamedTuple):
    """The same array as an earlier argument, whose parameter then serves both."""

    position: int


def describe_array(name: str, array: Any, role: Role) -> ArrayArgument:
    tile_name, extents, strides = measure(name, array)
    marks = role.array
    known = (
        chosen(name, extents, marks.static_shape_dims),
        chosen(name, strides, marks.static_stride_dims),
    )
    return ArrayArgument(BY_TILE_NAME[tile_name], *known, marks.index_dtype)


def describe_list(name: str, arrays: list[Any], role: Role) -> ArrayArgument:
    if not arrays:
        raise ArgumentError(f"{name}: an empty list does not show the type of its arrays")
    first, *others = (describe_array(f"{name}[{at}]", each, role) for at, each in enumerate(arrays))
    for at, other in enumerate(others, 1):
        if other != first:
            raise ArgumentError(
                f"{name}[{at}] differs from {name}[0] in its type, its rank or a static axis"
            )
    return first._replace(is_list=True)


def describe_items(name: str, value: Any, role: Role, passed: list[Any]) -> Any:
    _, items = take_apart(value) or (None, ())
    roles = (role.items or (role,)) * (len(items) if role.items is None or role.is_repeated else 1)
    if len(roles) != len(items):
        raise ArgumentError(
            f"{name}: its annotation has {len(roles)} items, but it has {len(items)}"
        )
    pairs = enumerate(zip(items, roles, strict=True))
    return put_together(value, [describe(f"{name}[{at}]", *pair, passed) for at, pair in pairs])


def describe(name: str, value: Any, role: Role, passed: list[Any]) -> Any:
    """dispatch.c sorts the arguments in the same way."""
    value = tuple(value) if role.is_constant and isinstance(value, list) else value
    if is_record(value):
        check_record(type(value))
    if is_record(value) or (isinstance(value, tuple) and not isinstance(value, View | ArraySpec)):
        return describe_items(name, value, role, passed)
    if role.items is not None:
        raise ArgumentError(f"{name}: expected a tuple, not {type(value).__name__}")
    is_numpy_scalar = (
        type(value).__module__ == "numpy"
        and not hasattr(value, "__len__")
        and hasattr(value, "item")
    )
    if role.is_constant and role.integer_type is not int32:
        raise ArgumentError(
            f"{name}: a constant cannot be annotated as {role.integer_type};"
            f" write `ct.{role.integer_type}({name})` in the kernel"
        )
    if role.is_constant or value is None:
        value = value.item() if is_numpy_scalar and not isinstance(value, type) else value
        return usable(kernel._language, Dependencies(kernel._language).adopt(value), f"`{name}`")
    passed.append(value)
    if isinstance(value, Number) or is_numpy_scalar:
        number = _hooks.number(name, value)
        is_integer = isinstance(number, int) and not isinstance(number, bool)
        return ScalarArgument(role.integer_type if is_integer else natural_type(number))
    if isinstance(value, list):
        return describe_list(name, value, role)
    if isinstance(value, str | enum.Enum | DType) or callable(value) or foreign_type(value):
        raise ArgumentError(
            f"{name}: a {type(value).__name__} can be passed only as a `ct.Constant`"
        )
    return describe_array(name, value, role)


def declare(described: Any, name: str, signature: Signature) -> Any:
    if isinstance(described, ScalarArgument):
        return Tile(signature.scalar(name, described), described.dtype)
    if isinstance(described, ArrayArgument):
        node, memory = signature.array(name, described)
        return (ArrayList if described.is_list else Array)(node, described, memory)
    if not (parts := take_apart(described)):
        return described
    return put_together(
        described, [declare(part, f"{name}_{at}", signature) for at, part in enumerate(parts[1])]
    )


class kernel(Launcher):
    """Makes a function a kernel, which `launch` runs once for each block of a grid.

    Of the hints, `num_worker_warps` is followed. The compiler chooses `num_ctas` and `occupancy`.
    """

    _language = CuTile()

    def __new__(cls, function: Any = None, /, **hints: Any) -> Any:
        return functools.partial(cls, **hints) if function is None else super().__new__(cls)

    def __init__(self, function: Any = None, /, **hints: Any) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"`kernel` decorates a Python function, not {function!r}")
        for name, hint in hints.items():
            check_hint(name, hint)
        self._roles, self._hints = roles_of(function), hints
        super().__init__(function, tuple(role.spec() for role in self._roles.values()))
        functools.update_wrapper(self, function)

    def replace_hints(self, **hints: Any) -> "kernel":
        """The same function as a new kernel, with these hints in place of its own."""
        return type(self)(self._pyfunc, **self._hints | hints)

    def emit(
        self, stage: str = "tile", /, *args: Any, arch: str | None = None, grid: Any = 1
    ) -> str:
        """What the kernel becomes for these arguments, with no need of a GPU.

        "tile" is Tile source to keep and edit. The other stages, such as "stats" and "ptx", are
        those of `tilec.Kernel.emit`. A `tilec.ArraySpec` can stand for an array.
        """
        return self._emit(*self._source_for(args), stage, arch, grid)

    def inspect(self, block: Block, /, *args: Any, grid: Any = 1) -> Inspection:
        """Launches it on the interpreter, and gives each tile that one block names."""
        return self._inspect(block, args, grid)

    def _describe(self, args: tuple[Any, ...], passed: list[Any]) -> tuple[Any, ...]:
        if len(args) != len(self._roles):
            form = f"{self._pyfunc.__name__}({', '.join(self._roles)})"
            raise ArgumentError(f"{form} takes {len(self._roles)} arguments, not {len(args)}")
        try:
            pairs = zip(self._roles.items(), args, strict=True)
            described = [describe(name, value, role, passed) for (name, role), value in pairs]
        except TileError as error:
            raise ArgumentError(error.message) from None
        firsts: dict[tuple[int, ArrayArgument], int] = {}
        for at, each in enumerate(described):
            if isinstance(each, ArrayArgument) and not isinstance(args[at], ArraySpec):
                first = firsts.setdefault((id(args[at]), each), at)
                described[at] = each if first == at else RepeatedArgument(first)
        hint = self._hints.get("num_worker_warps")
        return tuple(described), hint.here() if isinstance(hint, ByTarget) else hint

    def _declare(self, described: tuple[Any, ...], signature: Signature) -> dict[str, Any]:
        values, warps = described
        signature.attributes += [f"@warps({int(warps)})"] if warps else []
        made: list[Any] = []
        names = list(self._roles)
        for name, each in zip(self._roles, values, strict=True):
            if isinstance(each, RepeatedArgument):
                names[each.position] += f"_and_{name}"
        for name, each in zip(names, values, strict=True):
            is_repeat = isinstance(each, RepeatedArgument)
            own = declare(values[each.position] if is_repeat else each, name, signature)
            made.append(made[each.position] if is_repeat else own)
        return dict(zip(self._roles, made, strict=True))

    def _merged(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Views of the same elements become one object, so that their accesses keep their order."""
        merged, firsts = list(args), dict[Any, int]()
        for at, ((name, role), value) in enumerate(zip(self._roles.items(), args, strict=False)):
            if hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__"):
                first = firsts.setdefault((_hooks.describe(name, value)[:6], role), at)
                merged[at] = args[first]
        return tuple(merged)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"a kernel is not called: use `ct.launch(stream, grid, {self._pyfunc.__name__}, args)`"
        )

    def __repr__(self) -> str:
        return f"<cuTile kernel {self._pyfunc.__qualname__}>"


@contextlib.contextmanager
def compiler_timeout(timeout_sec: float) -> Iterator[None]:
    """Has no effect: the compiler refuses a kernel by its size, before it would take long."""
    yield


class TileCompilerTimeoutError(TileInternalError):
    """Is never raised, but programs catch it."""

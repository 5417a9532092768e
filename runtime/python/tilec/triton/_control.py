"""The program's place in the grid, loops, printing, assertions and hints."""

import builtins
from collections.abc import Callable
from typing import Any, NoReturn

from tilec._frontend import program, text
from tilec._frontend.errors import (
    TileStaticAssertionError,
    TileTypeError,
    TileUnsupportedFeatureError,
)
from tilec._frontend.evaluator import current
from tilec._frontend.operands import Tile, converted, known_integer, named, of_grid
from tilec._frontend.statics import Range, plain
from tilec._frontend.values import TileValue, describe
from tilec.triton import _arithmetic
from tilec.triton._types import get_int_dtype, int1, int32


def program_id(axis: int) -> Tile:
    return of_grid("bid", axis, int32)


def num_programs(axis: int) -> Tile:
    return of_grid("num_blocks", axis, int32)


def bounds_of(arg1: Any, arg2: Any, step: Any) -> tuple[Any, ...]:
    ends = (0, arg1) if arg2 is None else (arg1, arg2)
    return ends if step is None else (*ends, step)


def range(
    arg1: Any, arg2: Any = None, step: Any = None, num_stages: Any = None, *more: Any, **hints: Any
) -> Range:
    """The compiler pipelines, unrolls and specialises loops by itself."""
    return Range(*bounds_of(arg1, arg2, step))


def static_range(arg1: Any, arg2: Any = None, step: Any = None) -> Any:
    return builtins.range(
        *(known_integer(each, "static_range") for each in bounds_of(arg1, arg2, step))
    )


def condition(arg1: Any, disable_licm: bool = False) -> Any:
    return arg1


def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> tuple[Any, Any]:
    """From row-major order to one that goes down groups of `size_g` rows, column by column."""
    number, group_size = i * size_j + j, size_g * size_j
    first_row = number // group_size * size_g
    rows, number = _arithmetic.minimum(size_i - first_row, size_g), number % group_size
    return first_row + number % rows, number // rows


def static_assert(cond: Any, msg: Any = "") -> None:
    if isinstance(plain(cond), TileValue):
        raise TileTypeError(f"the condition must be known at compile time, but is {describe(cond)}")
    if not cond:
        raise TileStaticAssertionError("a static assertion failed" + f": {msg}" * bool(msg))


def static_print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    current().dependencies.is_repeatable = False
    shown = [
        f"{x.dtype}{list(x.shape) or ''}" if isinstance(x, TileValue) else x
        for x in map(plain, values)
    ]
    print(*shown, sep=sep, end=end, flush=flush)


def bits_of(value: Any) -> Any:
    if isinstance(value, TileValue) and value.dtype.is_float:
        return _arithmetic.reinterpreted(value, get_int_dtype(value.dtype.bitwidth, signed=False))
    return value


def device_print(prefix: str, *args: Any, hex: bool = False) -> None:
    place = text.show(current(), tuple(map(program_id, (0, 1, 2))))
    shown = [
        text.show(current(), bits_of(each), "#x") if hex else text.show(current(), each)
        for each in args
    ]
    label = (
        prefix.rstrip(": ") + ":"
        if args and isinstance(prefix, str)
        else text.show(current(), prefix)
    )
    text.write(text.joined([text.joined(["pid", place, label, *shown], " "), "\n"]))


def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """As in Triton, it is checked only for debugging."""
    test = converted(cond, int1)
    if current().options.get("debug") and not test.constant:
        test = (
            test
            if mask is None
            else _arithmetic.bitwise_or(test, _arithmetic.invert(converted(mask, int1)))
        )
        program.perform("assert", test, program.quoted(msg or "the condition is false"))


def ignored(*args: Any) -> None:
    """For hints, and for `debug_barrier`: a program's accesses already take effect in order."""
    current()


def refusal(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise TileUnsupportedFeatureError(f"tilec has no `{name}`, {reason}")

    return named(refuse, name)

"""The block's place in the grid, printing, assertions, and what runs at compile time."""

import builtins
import re
from typing import Any, NoReturn

from tilec._frontend import program, text
from tilec._frontend.errors import TileStaticAssertionError, TileTypeError
from tilec._frontend.evaluator import current
from tilec._frontend.operands import (
    Tile,
    converted,
    of_grid,
    tile_of,
)
from tilec._frontend.statics import plain
from tilec._frontend.values import Value, describe, take_apart
from tilec.cutile._types import bool_, int32, int64, uint32, uint64

C_FORMAT = re.compile(r"%([-+ #0]*)(\d*(?:\.\d+)?)(?:hh?|ll?|[jztL])?(.?)")


def bid(axis: int) -> Tile:
    return of_grid("bid", axis, int32)


def num_blocks(axis: int) -> Tile:
    return of_grid("num_blocks", axis, int32)


def print(*args: Any, sep: str = " ", end: str = "\n") -> None:
    text.write(
        text.joined([text.joined([text.show(current(), each) for each in args], sep), end]),
        rows=False,
    )


def printf(format: str, *args: Any) -> None:
    if not isinstance(format, str):
        raise TileTypeError(f"the format must be a string, not {describe(format)}")
    first, *rest = C_FORMAT.split(format)
    pieces, values = [first], [tile_of(each) for each in args]
    for flags, size, letter, after in zip(*[iter(rest)] * 4, strict=True):
        if letter == "%" and not flags + size:
            pieces += ["%", after]
            continue
        if not letter or letter not in "diuoxXeEfFgGaA":
            raise TileTypeError(f"`%{flags}{size}{letter}` is not a format for a number")
        if not values:
            raise TileTypeError(f"the format needs more than {len(args)} values")
        value = values.pop(0)
        if letter in "uoxX" and value.dtype.kind == "signed":
            value = converted(value, uint64 if value.dtype is int64 else uint32)
        sign = "+" if "+" in flags else " " * (" " in flags)
        spec = (
            "<" * ("-" in flags)
            + sign
            + "#" * ("#" in flags)
            + "0" * ("0" in flags and "-" not in flags)
        )
        pieces += [
            text.number(value, spec + size + letter.translate(str.maketrans("iuaA", "ddeE"))),
            after,
        ]
    if values:
        raise TileTypeError(f"the format takes {len(args) - len(values)} values, not {len(args)}")
    text.write(text.joined(pieces), rows=False)


def assert_(cond: Any, /, message: str | None = None) -> None:
    test = tile_of(cond)
    if test.dtype is not bool_ or not isinstance(message, str | None):
        raise TileTypeError("an assertion takes a tile of bool_, and perhaps a constant string")
    if not test.constant:
        program.perform("assert", test, program.quoted(message or "the condition is false"))


def is_constant(value: Any) -> bool:
    parts = take_apart(value)
    return (
        builtins.all(map(is_constant, parts[1])) if parts else not isinstance(plain(value), Value)
    )


def ensure_constant(value: Any, /) -> Any:
    if not is_constant(value):
        raise TileStaticAssertionError(f"expected a constant, not {describe(value)}")
    return value


def only_by_name(name: str) -> NoReturn:
    current()
    raise TileTypeError(f"`{name}` cannot stand within Python that runs at compile time")


def static_eval(expr: Any, /) -> Any:
    """Runs the expression as real Python, while the kernel is compiled."""
    only_by_name("static_eval")


def static_iter(iterable: Any, /) -> Any:
    """Unrolls a `for` over the items of an expression that is run as real Python."""
    only_by_name("static_iter")


def static_exception(exc: Any, /) -> Any:
    """After `raise`, stops the compilation with an exception that is made by real Python."""
    only_by_name("static_exception")


def static_assert(condition: Any, message: Any = None, /) -> None:
    """Checks a condition that is run as real Python."""
    only_by_name("static_assert")


def grid_dependency_control_wait() -> None:
    """A launch starts only when the one before it has ended, so there is nothing to wait for."""
    current()


def grid_dependency_control_launch_dependents() -> None:
    """The next launch may start early, but need not."""
    current()

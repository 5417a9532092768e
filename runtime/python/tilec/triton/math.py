"""`tl.math`. As in Triton, some of these are approximate on `float32`."""

from collections.abc import Callable
from typing import Any

from tilec._frontend.errors import TileTypeError
from tilec._frontend.operands import Tile, converted, elementwise, named, tile_of
from tilec.triton._arithmetic import abs, add, div_rn, fdiv, negative, promoted, truediv
from tilec.triton._types import float32, get_int_dtype

# Spelled out, since the linter would otherwise drop the imports that only users need.
__all__ = [
    "abs",
    "ceil",
    "cos",
    "div_rn",
    "erf",
    "exp",
    "exp2",
    "fdiv",
    "floor",
    "fma",
    "log",
    "log2",
    "rsqrt",
    "sin",
    "sqrt",
    "sqrt_rn",
    "umulhi",
]


def floats(*values: Any) -> list[Tile]:
    """Of one type. Triton takes only `float32` and `float64` here, and tilec the others too."""
    first = tile_of(values[0])
    for value in values[1:]:
        first = promoted(first, tile_of(value))[0]
    return [
        converted(each, first.dtype if first.dtype.kind == "float" else float32) for each in values
    ]


def function(spelling: str, *form: str, name: str = "") -> Callable[..., Tile]:
    def apply(*values: Any) -> Tile:
        tiles = floats(*values)
        return elementwise(spelling, tiles, form=form if tiles[0].dtype is float32 else ())

    return named(apply, name or spelling)


exp = function("exp", "approx")
exp2 = function("exp2", "flush")
sqrt = function("sqrt", "flush", "approx")
rsqrt = function("rsqrt", "flush", "approx")
sqrt_rn = function("sqrt", name="sqrt_rn")
log, log2, sin, cos, erf, floor, ceil, fma = map(
    function, ["log", "log2", "sin", "cos", "erf", "floor", "ceil", "fma"]
)


def sigmoid(x: Any) -> Tile:
    return truediv(1, add(1, exp(negative(*floats(x)))))


def umulhi(x: Any, y: Any) -> Tile:
    tiles = promoted(tile_of(x), tile_of(y))
    if not (common := tiles[0].dtype).is_integer:
        raise TileTypeError(f"`umulhi` takes integers, not {common}")
    unsigned = get_int_dtype(common.bitwidth, signed=False)
    return converted(elementwise("mulhi", [converted(each, unsigned) for each in tiles]), common)

"""Triton's operators, casts and promotion."""

import builtins
import enum
import math
import operator
from collections.abc import Callable
from typing import Any

from tilec._frontend import program
from tilec._frontend.dtypes import Number
from tilec._frontend.errors import TileTypeError, TileUnsupportedFeatureError, TileValueError
from tilec._frontend.operands import (
    Tile,
    are_loose,
    common_shape,
    converted,
    elementwise,
    make,
    named,
    operands,
    tile_of,
)
from tilec._frontend.values import Compound
from tilec.triton._types import (
    bfloat16,
    dtype,
    dtype_of,
    float16,
    float32,
    float64,
    get_int_dtype,
    int1,
    int32,
    pointer_type,
)


class PropagateNan(enum.Enum):
    NONE = 0
    ALL = 0xFFFF


def category(each: dtype) -> int:
    return 0 if each is int1 else 2 if each.is_float else 1


def common_type(first: dtype, second: dtype, divides: bool) -> dtype:
    pair = {first, second}
    for wide in float64, float32, float16:
        if wide in pair:
            return float32 if divides and wide is float16 else wide
    if bfloat16 in pair:
        return bfloat16 if first is second and not divides else float32
    if first.is_float and second.is_float:
        return first if first is second else float16
    if first.is_float or second.is_float:
        raise TileTypeError(f"{first} and {second} have no common type: convert one with `.to`")
    if divides and first.is_int_signed() != second.is_int_signed():
        raise TileTypeError(f"{first} and {second} differ in sign, so they cannot be divided")
    return builtins.max(pair, key=lambda each: (each.primitive_bitwidth, each.is_int_unsigned()))


def promoted(x: Any, y: Any, divides: bool = False) -> list[Tile]:
    """A constant with no type takes the other's, unless it is of a higher category."""
    first, second = tile_of(x).dtype, tile_of(y).dtype
    if are_loose(x) != are_loose(y):
        loose, typed = (first, second) if are_loose(x) else (second, first)
        if category(loose) <= category(typed):
            first = second = typed
    common = common_type(first, second, divides)
    for each in x, y:
        if isinstance(each, int) and common.is_integer and int(each) not in common.limits:
            raise TileValueError(f"{each} is out of range for {common}")
    return [converted(x, common), converted(y, common)]


def computed(
    spelling: str, tiles: list[Tile], fold: Any = None, form: tuple[str, ...] = ()
) -> Tile:
    """Tile has no arithmetic on single bits or 8-bit floats, so those go by a wider type."""
    own = tiles[0].dtype
    if own.kind not in ("bool", "storage"):
        return elementwise(spelling, tiles, fold, form if own is float32 else ())
    result = elementwise(
        spelling, [converted(t, float32 if own.is_float else int32) for t in tiles], fold
    )
    return converted(result if own.is_float else bitwise_and(result, 1), own)


def fusable(x: Tile) -> Tile:
    """Triton fuses a product into each sum that takes it, and Tile only into one that has it to
    itself. Programs' tolerances count on that where the floats have 16 bits."""
    if x.node.role != "product" or x.dtype not in (float16, bfloat16):
        return x
    return make(program.again(x.node), x.dtype, x.shape)


def arithmetic(sign: str, fold: Callable[..., Number]) -> Callable[..., Any]:
    def apply(x: Any, y: Any, sanitize_overflow: bool = True) -> Any:
        if are_loose(x, y) or isinstance(x, Compound) or isinstance(y, Compound):
            return fold(x, y)
        tiles = promoted(x, y)
        return computed(sign, tiles if sign == "*" else [*map(fusable, tiles)], fold)

    return named(apply, fold.__name__)


add = arithmetic("+", operator.add)
sub = arithmetic("-", operator.sub)
mul = arithmetic("*", operator.mul)


def quotient_of_floats(x: Any, y: Any, form: tuple[str, ...]) -> Tile:
    tiles = promoted(x, y, divides=True)
    tiles = [converted(each, float64 if each.dtype is float64 else float32) for each in tiles]
    is_known = all(each.constant is not None for each in tiles)
    return computed("/", tiles, operator.truediv, () if is_known else form)


def truediv(x: Any, y: Any) -> Tile:
    return quotient_of_floats(x, y, ("approx",))


def div_rn(x: Any, y: Any) -> Tile:
    return quotient_of_floats(x, y, ())


def fdiv(x: Any, y: Any, ieee_rounding: bool = False) -> Tile:
    return div_rn(x, y) if ieee_rounding else truediv(x, y)


def truncated(a: int, b: int) -> int:
    return builtins.abs(a) // builtins.abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def floordiv(x: Any, y: Any) -> Tile:
    tiles = promoted(x, y, divides=True)
    if tiles[0].dtype.is_float:
        raise TileTypeError(f"`//` takes integers, not {tiles[0].dtype}")
    return computed("quot" if tiles[0].dtype.is_int_signed() else "/", tiles, truncated)


def mod(x: Any, y: Any) -> Tile:
    tiles = promoted(x, y, divides=True)
    fold = math.fmod if tiles[0].dtype.is_float else lambda a, b: a - truncated(a, b) * b
    return computed("%" if tiles[0].dtype.is_int_unsigned() else "rem", tiles, fold)


def cdiv(x: Any, div: Any) -> Any:
    """It works on the host too."""
    return (x + (div - 1)) // div


def bit_operator(sign: str, fold: Callable[..., Number]) -> Callable[..., Any]:
    def apply(x: Any, y: Any) -> Tile:
        tiles = promoted(x, y)
        common = tiles[0].dtype
        if common.is_float:
            raise TileTypeError(f"`{sign}` takes integers, not {common}")
        if sign not in ("<<", ">>"):
            return elementwise(sign, tiles, fold)
        # A shift to the right follows the sign of what is shifted, whatever the count's is.
        is_signed = (common if are_loose(x) else x.dtype).is_int_signed()
        own = get_int_dtype(common.primitive_bitwidth, is_signed) if sign == ">>" else common
        is_huge = (tiles[1].constant or 0) > common.bitwidth
        return converted(
            computed(sign, [converted(t, own) for t in tiles], None if is_huge else fold), common
        )

    return apply


bitwise_and = bit_operator("&", operator.and_)
bitwise_or = bit_operator("|", operator.or_)
bitwise_xor = bit_operator("^", operator.xor)
lshift = bit_operator("<<", operator.lshift)
rshift = bit_operator(">>", operator.rshift)


def comparison(sign: str, fold: Callable[..., Number]) -> Callable[..., Any]:
    def apply(x: Any, y: Any) -> Tile:
        # Here a constant keeps its natural type.
        tiles = promoted(tile_of(x), tile_of(y))
        if tiles[0].dtype.kind in ("bool", "storage"):
            tiles = [converted(each, float32 if each.dtype.is_float else int32) for each in tiles]
        return elementwise(sign, tiles, fold, dtype=int1)

    return apply


SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
COMPARISONS = {name: comparison(sign, getattr(operator, name)) for name, sign in SIGNS.items()}


def negative(x: Tile) -> Tile:
    return computed("-", [x], operator.neg)


def invert(x: Tile) -> Tile:
    if x.dtype.is_float:
        raise TileTypeError(f"`~` takes integers, not {x.dtype}")
    return (
        elementwise("!", [x], operator.not_)
        if x.dtype is int1
        else elementwise("~", [x], operator.invert)
    )


def abs(x: Any) -> Tile:
    tile = tile_of(x)
    return tile if tile.dtype.is_int_unsigned() else computed("abs", [tile], builtins.abs)


def without_bfloat(x: Any) -> Tile:
    tile = tile_of(x)
    return converted(tile, float32) if tile.dtype is bfloat16 else tile


def extreme(name: str, pick: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> Tile:
        tiles = promoted(without_bfloat(x), without_bfloat(y))
        if not tiles[0].dtype.is_float:
            return computed(name, tiles, pick)
        return computed(name if propagate_nan is PropagateNan.ALL else f"f{name[:3]}", tiles)

    return named(apply, name)


maximum = extreme("maximum", builtins.max)
minimum = extreme("minimum", builtins.min)


def clamp(x: Any, min: Any, max: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> Tile:
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)  # type: ignore[no-any-return]


def where(condition: Any, x: Any, y: Any) -> Any:
    test = converted(condition, int1)
    if isinstance(x, Compound):
        return x.chosen(test, y)  # type: ignore[attr-defined]
    tiles = promoted(x, y)
    shape = common_shape(each.shape for each in [test, *tiles])
    if test.constant is not None and (picked := tiles[not test.constant]).shape == shape:
        return picked
    return make(program.call("where", test, *operands(tiles)), tiles[0].dtype, shape)


def reinterpreted(tile: Tile, goal: dtype) -> Tile:
    if tile.dtype is goal:
        return tile
    if tile.dtype.primitive_bitwidth != goal.primitive_bitwidth:
        raise TileTypeError(f"a bitcast needs types of one width, not {tile.dtype} and {goal}")
    if tile.dtype.is_integer and goal.is_integer:
        return converted(tile, goal)
    return make(program.call("bitcast", tile, goal), goal, tile.shape)


def cast(
    input: Any, dtype: Any, fp_downcast_rounding: str | None = None, bitcast: bool = False
) -> Any:
    if isinstance(input, Compound):
        return input.to(dtype)  # type: ignore[attr-defined]
    if isinstance(dtype, pointer_type):
        from tilec.triton._pointers import pointer_at

        return pointer_at(tile_of(input), dtype.element_ty)
    tile, goal = tile_of(input), dtype_of(dtype)
    if bitcast:
        return reinterpreted(tile, goal)
    if fp_downcast_rounding not in (None, "rtne", "rtz"):
        raise TileValueError(
            f'`fp_downcast_rounding` is "rtne" or "rtz", not {fp_downcast_rounding!r}'
        )
    if fp_downcast_rounding != "rtz" or tile.dtype is goal:
        return converted(tile, goal)
    if goal.kind != "float":
        raise TileUnsupportedFeatureError(f"tilec cannot round toward zero to {goal}")
    node = program.cast(tile, goal)
    node.form = ("round_to_zero",)
    return make(node, goal, tile.shape)

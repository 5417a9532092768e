"""What the operations of every language do with their operands: check, convert and broadcast."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tilec._frontend import program
from tilec._frontend.dtypes import ElementType, Number
from tilec._frontend.errors import TileTypeError
from tilec._frontend.evaluator import current
from tilec._frontend.program import Node
from tilec._frontend.statics import plain
from tilec._frontend.values import Shape, TileValue, describe

Tile = TileValue  # of the language's own subclass


def make(node: Node, dtype: ElementType, shape: Shape = ()) -> Tile:
    return current().language.tile_class(node, dtype, shape)


def constant(value: Number, dtype: ElementType) -> Tile:
    return current().language.tile_class.of_constant(value, dtype)


def tile_of(value: Any) -> Tile:
    if isinstance(value, Number):
        return current().language.typed(value)
    if not isinstance(value, TileValue):
        raise TileTypeError(f"expected a tile or a number, not {describe(value)}")
    return value


def are_loose(*values: Any) -> bool:
    """Whether all are constants that have no type yet."""
    return all(isinstance(value, Number) for value in values)


def is_zero(tile: Tile) -> bool:
    """Not -0.0."""
    return repr(tile.constant) in ("0", "0.0", "False")


def scalar_of(value: Any, name: str) -> Tile:
    """A tile of one element will do."""
    tile = tile_of(value)
    if math.prod(tile.shape) != 1:
        raise TileTypeError(f"`{name}` must be a scalar, not {describe(tile)}")
    return reshaped(tile, ())


def integers_of(value: Any, name: str) -> Tile:
    tile = tile_of(value)
    if not tile.dtype.is_integer:
        raise TileTypeError(f"`{name}` must be of an integer type, not {describe(value)}")
    return tile


def integer_of(value: Any, name: str) -> Tile:
    return scalar_of(integers_of(value, name), name)


def known_integer(value: Any, name: str) -> int:
    number = plain(value)
    if not isinstance(number, int) or isinstance(number, bool):
        hint = f"; a parameter is constant if it is annotated `{current().language.constant_mark}`"
        hint *= isinstance(value, TileValue) and value.dtype.is_integer and not value.shape
        raise TileTypeError(f"`{name}` takes constant integers, not {describe(value)}{hint}")
    return int(number)


def known_integers(values: Any, name: str) -> Shape:
    return tuple(known_integer(each, name) for each in as_tuple(values))


def known_flag(value: Any, name: str) -> bool:
    if not isinstance(flag := plain(value), bool):
        raise TileTypeError(f"`{name}` must be a constant True or False, not {describe(value)}")
    return flag


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def shape_of(values: Any, name: str = "shape") -> Shape:
    shape = known_integers(values, name)
    if min(shape, default=1) < 1:
        raise TileTypeError(f"`{name}` is {shape}, but each extent must be positive")
    return shape


def axis_of(value: Any, rank: int, name: str = "axis") -> int:
    axis = known_integer(value, name)
    if not -rank <= axis < rank:
        raise TileTypeError(f"`{name}` is {axis}, which is out of range for {rank} axes")
    return axis % rank


def permutation_of(values: Any, rank: int, name: str) -> Shape:
    axes = tuple(axis_of(each, rank, name) for each in as_tuple(values))
    if sorted(axes) != list(range(rank)):
        raise TileTypeError(f"`{name}` must name each of {rank} axes once, but is {axes}")
    return axes


def common_shape(shapes: Iterable[Shape]) -> Shape:
    common: Shape = ()
    for shape in shapes:
        rank = max(len(common), len(shape))
        pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (common, shape)), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            raise TileTypeError(f"the shapes {common} and {shape} do not broadcast together")
        common = tuple(map(max, pairs))
    return common


def check_fits(tile: Tile, shape: Shape, name: str) -> None:
    pairs = zip(reversed(tile.shape), reversed(shape), strict=False)
    if len(tile.shape) > len(shape) or any(own not in (1, wanted) for own, wanted in pairs):
        raise TileTypeError(f"`{name}` has shape {tile.shape}, which does not broadcast to {shape}")


def broadcast(tile: Tile, shape: Shape, name: str = "x") -> Tile:
    check_fits(tile, shape, name)
    if tile.shape == shape:
        return tile
    if tile.constant is None:
        return make(program.call("broadcast", tile, shape), tile.dtype, shape)
    if is_zero(tile):
        return make(program.call("zeros", shape, tile.dtype), tile.dtype, shape)
    return make(program.call("full", shape, tile.bare(), tile.dtype), tile.dtype, shape)


def reshaped(tile: Tile, shape: Shape) -> Tile:
    if tile.shape == shape:
        return tile
    if not tile.shape:
        return broadcast(tile, shape)
    return make(program.call("reshape", tile, shape), tile.dtype, shape)


def converted(value: Any, dtype: ElementType) -> Tile:
    """As an explicit cast does it."""
    number = value.constant if isinstance(value, TileValue) else value
    if isinstance(number, Number):
        is_cast = isinstance(value, TileValue) and value.dtype is not dtype
        return constant(dtype.convert(number) if is_cast else number, dtype)
    tile = tile_of(value)
    if tile.dtype is dtype:
        return tile
    if tile.wide and dtype.tile_name == "i64":
        return make(tile.wide, dtype)
    return make(program.cast(tile.wide or tile, dtype), dtype, tile.shape)


def operands(tiles: Sequence[Tile]) -> list[Node]:
    """Of one type. A constant needs no cast beside a value."""
    has_value = any(tile.constant is None for tile in tiles) and tiles[0].dtype.kind != "storage"
    return [tile.bare() if has_value else tile.node for tile in tiles]


def elementwise(
    spelling: str,
    tiles: list[Tile],
    fold: Callable[..., Number] | None = None,
    form: tuple[str, ...] = (),
    dtype: ElementType | None = None,
) -> Tile:
    """One of Tile's operators or functions, on tiles of one type. `fold` does it to constants."""
    dtype = dtype or tiles[0].dtype
    if fold and not form and all(tile.constant is not None for tile in tiles):
        try:
            return constant(fold(*(tile.constant for tile in tiles)), dtype)
        except (ArithmeticError, ValueError):
            pass  # Tile has a value where Python has none
    nodes = operands(tiles)
    if spelling.isidentifier():
        node = program.call(spelling, *nodes)
    else:
        node = (
            program.infix(nodes[0], spelling, nodes[1])
            if nodes[1:]
            else program.prefix(spelling, *nodes)
        )
    node.form = form
    if dtype.is_float and nodes[1:]:
        node.role = {"*": "product", "+": "sum", "-": "sum"}.get(spelling, "")
    return make(node, dtype, common_shape(tile.shape for tile in tiles))


def named(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    return function


def install_operators(
    tile_class: type,
    arithmetic: dict[str, Callable[..., Any]],
    comparisons: dict[str, Callable[..., Any]],
) -> None:
    """By the names of Python's special methods."""

    def method_for(apply: Callable[..., Any], order: int) -> Callable[..., Any]:
        def method(self: Tile, other: Any) -> Any:
            return (
                apply(*(self, other)[::order])
                if isinstance(other, Number | Tile)
                else NotImplemented
            )

        return method

    for name, function in (arithmetic | comparisons).items():
        setattr(tile_class, f"__{name}__", method_for(function, 1))
    for name, function in arithmetic.items():
        setattr(tile_class, f"__r{name}__", method_for(function, -1))


def of_grid(function: str, axis: Any, dtype: ElementType) -> Tile:
    """Tile's `bid` or `num_blocks`."""
    tile_class = current().language.tile_class
    if (at := known_integer(axis, "axis")) not in (0, 1, 2):
        raise TileTypeError(f"the grid's axes are 0, 1 and 2, not {at}")
    return tile_class.of_int(program.call(function, at), dtype)

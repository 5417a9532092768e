"""Making tensors, and rearranging them. What rearranges takes a tensor of pointers too."""

import functools
from collections.abc import Callable
from typing import Any

from tilec._frontend import program, shapes
from tilec._frontend.errors import TileTypeError, TileUnsupportedFeatureError
from tilec._frontend.operands import (
    Tile,
    as_tuple,
    axis_of,
    common_shape,
    converted,
    integers_of,
    known_integer,
    known_integers,
    make,
    reshaped,
    scalar_of,
    shape_of,
    tile_of,
)
from tilec._frontend.operands import broadcast as widen
from tilec._frontend.values import Compound, describe
from tilec.triton._arithmetic import add, promoted
from tilec.triton._types import dtype_of, int32


def arange(start: int, end: int) -> Tile:
    first, last = known_integer(start, "start"), known_integer(end, "end")
    if last <= first or first not in int32.limits or last - 1 not in int32.limits:
        raise TileTypeError(f"`arange` needs start < end within 32 bits, not {first} and {last}")
    counted = make(program.call("arange", last - first, int32), int32, (last - first,))
    return add(first, counted) if first else counted


def full(shape: Any, value: Any, dtype: Any) -> Tile:
    scalar = value if isinstance(value, int | float) else scalar_of(value, "value")
    return widen(converted(scalar, dtype_of(dtype)), shape_of(shape))


def zeros(shape: Any, dtype: Any) -> Tile:
    return full(shape, 0, dtype)


def zeros_like(input: Any) -> Tile:
    return zeros(tile_of(input).shape, tile_of(input).dtype)


def is_pointer(value: Any) -> bool:
    return isinstance(value, Compound) and hasattr(value, "offset")


def rearranging(function: Callable[..., Tile]) -> Callable[..., Any]:
    """On pointers, it is done to their offsets."""

    @functools.wraps(function)
    def apply(input: Any, *args: Any, **kwargs: Any) -> Any:
        if is_pointer(input):
            return input.at(function(input.offset, *args, **kwargs))
        return function(tile_of(input), *args, **kwargs)

    return apply


def spread(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """`f(x, 2, 4)` means `f(x, (2, 4))`."""
    return as_tuple(values[0]) if len(values) == 1 else values


@rearranging
def subscript(tile: Tile, index: Any) -> Tile:
    """A scalar takes `[:, None]` too."""
    parts = as_tuple(index)
    whole = slice(None)
    return shapes.subscript(tile, tuple(p for p in parts if tile.shape or p != whole))


@rearranging
def reshape(input: Tile, *extents: Any, shape: Any = None, can_reorder: bool = False) -> Tile:
    return shapes.reshape(input, spread(extents) if shape is None else shape)


view = reshape


@rearranging
def ravel(x: Tile, can_reorder: bool = False) -> Tile:
    return shapes.reshape(x, -1)


@rearranging
def broadcast_to(input: Tile, *extents: Any, shape: Any = None) -> Tile:
    return shapes.broadcast_to(input, spread(extents) if shape is None else shape)


def broadcast(input: Any, other: Any) -> tuple[Any, Any]:
    shape = common_shape(getattr(each, "shape", ()) for each in (input, other))
    return broadcast_to(input, shape), broadcast_to(other, shape)


@rearranging
def expand_dims(input: Tile, axis: Any) -> Tile:
    rank = len(input.shape) + len(as_tuple(axis))
    new = {axis_of(each, rank) for each in as_tuple(axis)}
    if len(new) < len(as_tuple(axis)):
        raise TileTypeError("`axis` names an axis twice")
    return shapes.subscript(input, tuple(None if at in new else slice(None) for at in range(rank)))


def unsqueeze(input: Any, dim: int) -> Any:
    return expand_dims(input, dim)


@rearranging
def squeeze(input: Tile, dim: int) -> Tile:
    at = axis_of(dim, len(input.shape), "dim")
    return shapes.reshape(input, input.shape[:at] + input.shape[at + 1 :])


@rearranging
def permute(input: Tile, *dims: Any) -> Tile:
    return shapes.permute(input, spread(dims))


@rearranging
def trans(input: Tile, *dims: Any) -> Tile:
    rank = len(input.shape)
    if not dims and rank < 2:
        raise TileTypeError(f"`trans` needs two axes, but this is {describe(input)}")
    return shapes.permute(input, spread(dims) if dims else (*range(rank - 2), rank - 1, rank - 2))


def item(input: Any) -> Tile:
    return scalar_of(input, "item")


def mixed(function: Callable[[Tile, Tile], Tile], first: Any, second: Any) -> Any:
    """Pointers that hold the offsets of both, as `function` arranges them."""
    if not (is_pointer(second) and first.shares_arrays(second) and first.dtype == second.dtype):
        raise TileUnsupportedFeatureError("tilec joins only pointers of one type into one tensor")
    return first.at(function(first.offset.as_tensor(), second.offset.as_tensor()))


def cat(input: Any, other: Any, can_reorder: bool = False, dim: int = 0) -> Any:
    if is_pointer(input):
        return mixed(functools.partial(cat, dim=dim), input, other)
    return shapes.cat((input, other), dim)


def join(a: Any, b: Any) -> Any:
    if is_pointer(a):
        return mixed(join, a, b)
    if tile_of(a).dtype is not tile_of(b).dtype:
        raise TileTypeError(f"{describe(a)} and {describe(b)} differ in type")
    shape = common_shape(tile_of(each).shape for each in (a, b))
    tiles = [widen(each, shape) for each in promoted(a, b)]
    return make(program.call("stack", tiles, axis=len(shape)), tiles[0].dtype, (*shape, 2))


def split(a: Any) -> tuple[Any, ...]:
    if is_pointer(a):
        return tuple(map(a.at, split(a.offset.as_tensor())))
    tile = tile_of(a)
    if tile.shape[-1:] != (2,):
        raise TileTypeError(f"`split` needs a last axis of 2, but this is {describe(a)}")
    whole = [slice(None)] * (len(tile.shape) - 1)
    return tuple(
        make(program.subscript(tile, *whole, at), tile.dtype, tile.shape[:-1]) for at in (0, 1)
    )


def interleave(a: Any, b: Any) -> Any:
    if is_pointer(a):
        return mixed(interleave, a, b)
    pairs = join(a, b)
    return reshaped(pairs, (*pairs.shape[:-2], 2 * pairs.shape[-2])) if pairs.shape[1:] else pairs


def flip(x: Any, dim: int | None = None) -> Tile:
    tile = tile_of(x)
    axis = axis_of(-1 if dim is None else dim, len(tile.shape), "dim")
    return make(program.call("flip", tile, axis=axis), tile.dtype, tile.shape)


def gather(src: Any, index: Any, axis: int) -> Any:
    if is_pointer(src):
        return src.at(gather(src.offset.as_tensor(), index, axis))
    tile, places = tile_of(src), integers_of(index, "index")
    at = axis_of(axis, len(tile.shape))
    across = [(*each.shape[:at], *each.shape[at + 1 :], len(each.shape)) for each in (tile, places)]
    if across[0] != across[1]:
        raise TileTypeError(f"the shapes {tile.shape} and {places.shape} differ beside axis {at}")
    return make(program.call("take_along", tile, places, axis=at), tile.dtype, places.shape)


def hinted(input: Any, values: Any) -> Any:
    """The compiler finds alignment and contiguity for itself, and trusts no claim."""
    known_integers(values, "values")
    return input

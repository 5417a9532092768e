"""Pointers. Each is an array, which is all of a tensor's storage, and an offset in it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tilec._frontend import program
from tilec._frontend.errors import TileTypeError, TileUnsupportedFeatureError, TileValueError
from tilec._frontend.evaluator import current
from tilec._frontend.operands import (
    Tile,
    broadcast,
    check_fits,
    common_shape,
    constant,
    converted,
    is_zero,
    make,
    named,
    tile_of,
)
from tilec._frontend.program import BINDING, Node, Part, Use
from tilec._frontend.shapes import subscript
from tilec._frontend.values import ArrayValue, Compound, Shape, TileValue, describe
from tilec.triton import _arithmetic, _shapes
from tilec.triton._types import block_type, dtype_of, int1, int32, int64, pointer_type

ORDERS = ("relaxed", "acquire", "release", "acq_rel")
SCOPES = {"cta": "block", "gpu": None, "sys": "system"}
SPACING = 1 << 48  # of the offsets at which a pointer's arrays start; no array is half as long


class Offset(TileValue):
    """It counts as 64 bits, but may be left in 32: with no cast, Tile keeps it exact."""

    def as_tensor(self) -> Tile:
        return (
            make(self.as_initial(), int64, self.shape)
            if self.constant is None
            else constant(self.constant, int64)
        )

    def as_initial(self) -> Node:
        if self.constant is not None:
            return self.node
        parts: list[Part] = ["(0 as int) + ", Use(self.node, BINDING["*"])]
        return Node(parts, BINDING["+"], is_repeated=True)


def offset_of(value: Any) -> Offset:
    tile = tile_of(value)
    if not tile.dtype.is_int():
        raise TileTypeError(f"a pointer moves by integers, not by {describe(value)}")
    if tile.constant is not None:
        return Offset.of_constant(tile.constant, int64)
    tile = tile if tile.dtype in (int32, int64) else converted(tile, int64)
    return Offset(tile.wide or tile.node, int64, tile.shape)


def combined(first: Offset, sign: str, second: Offset) -> Offset:
    if is_zero(second) and sign != "*":
        return first
    if is_zero(first) and sign == "+":
        return second
    if first.constant is not None and second.constant is not None:
        return offset_of(
            {"+": int.__add__, "-": int.__sub__, "*": int.__mul__}[sign](int(first), int(second))
        )
    nodes = [
        each.bare() if (each.constant or 0) in int32.limits else each.node
        for each in (first, second)
    ]
    return Offset(
        program.infix(nodes[0], sign, nodes[1]), int64, common_shape([first.shape, second.shape])
    )


class Pointer(Compound):
    """One pointer or a tensor of them. `element` differs from the array's type after a cast.

    `where` can mix pointers into several arrays. The `others` then follow the first in its offsets.
    """

    holds = ("array", "others", "offset")

    def __init__(
        self, array: ArrayValue, offset: Offset, element: Any, others: tuple[ArrayValue, ...] = ()
    ) -> None:
        self.array, self.offset, self.element, self.others = array, offset, element, others

    @property
    def dtype(self) -> pointer_type:
        return pointer_type(self.element)

    @property
    def type(self) -> Any:
        return block_type(self.dtype, self.shape) if self.shape else self.dtype

    @property
    def shape(self) -> Shape:
        return self.offset.shape

    @property
    def width(self) -> int:
        """How many of the array's elements make one of its own."""
        return int(self.element.bitwidth // self.array.dtype.bitwidth)

    def call_it(self, name: str) -> None:
        self.offset.call_it(name)

    def at(self, offset: Any) -> "Pointer":
        offset = offset if isinstance(offset, Offset) else offset_of(offset)
        return Pointer(self.array, offset, self.element, self.others)

    def shares_arrays(self, other: "Pointer") -> bool:
        return [*map(id, (self.array, *self.others))] == [*map(id, (other.array, *other.others))]

    def apart(self, mask: Any) -> Iterator[tuple["Pointer", Any]]:
        """For each of its arrays, pointers into that one, and the part of the mask that is its."""
        if not self.others:
            yield self, mask
            return
        for at, array in enumerate((self.array, *self.others)):
            offset = combined(self.offset, "-", offset_of(at * SPACING))
            place: Any = offset.as_tensor()
            is_own = (place >= -SPACING // 2) & (place < SPACING // 2)
            yield (
                Pointer(array, offset, self.element),
                is_own & converted(True if mask is None else mask, int1),
            )

    def moved(self, sign: str, amount: Any) -> "Pointer":
        step = offset_of(amount)
        step = step if self.width == 1 else combined(step, "*", offset_of(self.width))
        return self.at(combined(self.offset, sign, step))

    def __add__(self, amount: Any) -> "Pointer":
        return self.moved("+", amount)

    __radd__ = __add__

    def __sub__(self, amount: Any) -> "Pointer":
        return self.moved("-", amount)

    def to(self, dtype: Any, bitcast: bool = False) -> "Pointer":
        if not isinstance(dtype := getattr(dtype, "scalar", dtype), pointer_type):
            raise TileUnsupportedFeatureError(
                "tilec cannot turn a pointer into a number: it has no address"
            )
        element = dtype_of(dtype.element_ty)
        if element.bitwidth < self.array.dtype.bitwidth or (element is int1) != (
            self.array.dtype is int1
        ):
            raise TileUnsupportedFeatureError(
                f"tilec cannot point at {element} in a tensor of {self.array.dtype}:"
                " pass a `view` of it"
            )
        return Pointer(self.array, self.offset, element, self.others)

    cast = to

    def chosen(self, test: Tile, other: Any) -> "Pointer":
        """For `tl.where`."""
        if not isinstance(other, Pointer) or (other.element, other.array.dtype) != (
            self.element,
            self.array.dtype,
        ):
            raise TileTypeError("`where` takes two pointers of one type, or none")
        array, others, second = self.array, self.others, other.offset
        if not self.shares_arrays(other) and (test.shape or others or other.others):
            second = combined(second, "+", offset_of((1 + len(others)) * SPACING))
            others = (*others, other.array, *other.others)
        elif other.array is not array:
            array = array.merged(program.call("where", test, array, other.array), [other.array])
        shape = common_shape([test.shape, self.shape, other.shape])
        node = program.call("where", test, self.offset, second)
        return Pointer(array, Offset(node, int64, shape), self.element, others)

    def __repr__(self) -> str:
        return f"a pointer to {self.element}" + f", of shape {self.shape}" * bool(self.shape)

    __getitem__ = _shapes.subscript
    broadcast_to, expand_dims, permute = _shapes.broadcast_to, _shapes.expand_dims, _shapes.permute
    ravel, reshape, trans, view = _shapes.ravel, _shapes.reshape, _shapes.trans, _shapes.view
    gather, split = _shapes.gather, _shapes.split
    T = property(_shapes.trans)


def compared(name: str) -> Callable[..., Any]:
    def method(self: Pointer, other: Any) -> Any:
        if other is None:
            return NotImplemented
        if not isinstance(other, Pointer) or not self.shares_arrays(other):
            raise TileUnsupportedFeatureError("tilec compares only pointers into one tensor")
        return _arithmetic.COMPARISONS[name](self.offset.as_tensor(), other.offset.as_tensor())

    return method


for name in _arithmetic.COMPARISONS:
    setattr(Pointer, f"__{name}__", compared(name))


def pointer_at(address: Tile, element: Any) -> Pointer:
    """For an address that the kernel has loaded."""
    element = dtype_of(element)
    array = current().language.all_memory(element)  # type: ignore[attr-defined]
    index = _arithmetic.rshift(converted(address, int64), element.itemsize.bit_length() - 1)
    return Pointer(array, offset_of(index), element)


def pointer_of(value: Any) -> Pointer:
    if not isinstance(value, Pointer):
        raise TileTypeError(f"expected a pointer, not {describe(value)}")
    return value


def reach(pointer: Pointer, mask: Any) -> tuple[Pointer, Tile | None]:
    """The pointers at the shape that they share with the mask, and that mask."""
    test = None if mask is None else converted(mask, int1)
    if test is not None and common_shape([pointer.shape, test.shape]) != pointer.shape:
        pointer = pointer.at(broadcast(pointer.offset, common_shape([pointer.shape, test.shape])))
    return pointer, None if test is None or test.constant else test


def in_parts(pointer: Pointer, mask: Tile | None) -> tuple[Offset, Tile | None]:
    """With one more axis for the array's elements, if several make one of the pointer's."""
    if pointer.width == 1:
        return pointer.offset, mask
    starts = offset_of(subscript(pointer.offset, (..., None)))
    parts = combined(starts, "+", offset_of(_shapes.arange(0, pointer.width)))
    return parts, None if mask is None else subscript(mask, (..., None))


def as_stored(pointer: Pointer, value: Any, name: str) -> Tile:
    """As the array holds it."""
    tile, own = converted(value, pointer.element), pointer.array.dtype
    check_fits(tile, pointer.shape, name)
    if pointer.width == 1:
        return _arithmetic.reinterpreted(tile, own)
    return make(
        program.call("bitcast", subscript(tile, (..., None)), own),
        own,
        (*tile.shape, pointer.width),
    )


def through_each(pointer: Any, mask: Any, access: Callable[[Pointer, Tile | None], Any]) -> Any:
    """Makes the access in each of the pointer's arrays, and merges what they give."""
    merged = None
    for part, test in pointer_of(pointer).apart(mask):
        given = access(*reach(part, test))
        merged = given if merged is None else _arithmetic.where(test, given, merged)
    return merged


def load_through(pointer: Pointer, mask: Tile | None, other: Any, is_volatile: bool) -> Tile:
    array, element = pointer.array, pointer.element
    padding = converted(0 if other is None or mask is None else other, element)
    check_fits(padding, pointer.shape, "other")
    pads_itself = element is array.dtype and not padding.shape and not is_volatile
    offset, test = in_parts(pointer, mask)
    if is_volatile:
        node = program.perform("atomic_load", array, [offset.index()], mask=test, order='"relaxed"')
    else:
        pad = padding.bare() if pads_itself and not is_zero(padding) else None
        node = program.read("gather", array, [offset.index()], mask=test, pad=pad)
    tile = make(node, array.dtype, offset.shape)
    if pointer.width > 1:
        joined = program.call("bitcast", tile, element)
        tile = make(program.call("reshape", joined, pointer.shape), element, pointer.shape)
    tile = _arithmetic.reinterpreted(tile, element)
    return tile if pads_itself or is_zero(padding) else _arithmetic.where(mask, tile, padding)


def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> Any:
    if hasattr(pointer, "load_block"):
        if mask is not None or other is not None:
            raise TileTypeError(
                "a block pointer takes `boundary_check` and `padding_option`, and no mask"
            )
        return pointer.load_block(boundary_check, padding_option)
    if boundary_check or padding_option:
        raise TileTypeError(
            "`boundary_check` and `padding_option` are for block pointers: give a mask"
        )
    is_volatile = volatile or cache_modifier == ".cv"
    return through_each(pointer, mask, partial(load_through, other=other, is_volatile=is_volatile))


def store_through(value: Any, pointer: Pointer, mask: Tile | None) -> None:
    tile, (offset, test) = as_stored(pointer, value, "value"), in_parts(pointer, mask)
    pointer.array.memory.write()
    program.perform("scatter", pointer.array, [offset.index()], tile, mask=test)


def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    if hasattr(pointer, "store_block"):
        if mask is not None:
            raise TileTypeError("a block pointer takes `boundary_check`, and no mask")
        pointer.store_block(value, boundary_check)
        return
    if boundary_check:
        raise TileTypeError("`boundary_check` is for block pointers: give a mask")
    through_each(pointer, mask, partial(store_through, value))


def update(
    name: str, values: list[Any], sem: Any, scope: Any, pointer: Pointer, test: Tile | None
) -> Tile:
    order, array = sem or "acq_rel", pointer.array
    if order not in ORDERS or (scope or "gpu") not in SCOPES:
        raise TileValueError(f"`sem` is one of {ORDERS} and `scope` one of {tuple(SCOPES)}")
    moves_bits = name in ("cas", "xchg", "and", "or", "xor") and array.dtype.is_integer
    if pointer.element is not array.dtype and (
        pointer.width > 1 or not (moves_bits or name in ("cas", "xchg"))
    ):
        raise TileUnsupportedFeatureError(
            f"tilec has no atomic `{name}` of {pointer.element} in a tensor of {array.dtype}:"
            " pass a `view` of it"
        )
    array.memory.write()
    reached = SCOPES[scope or "gpu"]
    node = program.perform(
        f"atomic_{name}",
        array,
        [pointer.offset.index()],
        *(as_stored(pointer, v, "val") for v in values),
        mask=test,
        order=None
        if order == ("relaxed" if pointer.shape else "acq_rel")
        else program.quoted(order),
        scope=reached and program.quoted(reached),
    )
    return _arithmetic.reinterpreted(make(node, array.dtype, pointer.shape), pointer.element)


def atomic(name: str) -> Callable[..., Any]:
    def apply(pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
        return through_each(pointer, mask, partial(update, name, [val], sem, scope))

    return named(apply, f"atomic_{name}")


atomic_add, atomic_xchg, atomic_max, atomic_min = map(atomic, ["add", "xchg", "max", "min"])
atomic_and, atomic_or, atomic_xor = map(atomic, ["and", "or", "xor"])


def atomic_cas(pointer: Any, cmp: Any, val: Any, sem: Any = None, scope: Any = None) -> Any:
    return through_each(pointer, None, partial(update, "cas", [cmp, val], sem, scope))


for function in (
    store,
    atomic_add,
    atomic_xchg,
    atomic_max,
    atomic_min,
    atomic_and,
    atomic_or,
    atomic_xor,
    atomic_cas,
):
    setattr(Pointer, function.__name__, function)

"""Arrays, lists of them, and the views that cuTile makes of one."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, Self

from tilec._frontend import program
from tilec._frontend.arguments import ArrayArgument
from tilec._frontend.errors import TileTypeError
from tilec._frontend.operands import (
    axis_of,
    broadcast,
    constant,
    integer_of,
    integers_of,
    make,
    named,
    shape_of,
)
from tilec._frontend.program import Node
from tilec._frontend.values import ArrayValue, Compound, Memory, Shape, TileValue, describe
from tilec.cutile import _arithmetic, _atomics, _memory
from tilec.cutile._modes import MemoryOrder, MemoryScope, PaddingMode, one_of
from tilec.cutile._promotion import widened
from tilec.cutile._tile import Tile
from tilec.cutile._types import int32, int64


class Array(ArrayValue):
    """An array in the GPU's memory, or a slice of one."""

    public = ("dtype",)

    def __init__(self, node: Node, argument: ArrayArgument, memory: Memory) -> None:
        super().__init__(node, argument.dtype, len(argument.extents), memory)
        self.argument = argument

    @property
    def ndim(self) -> int:
        return self.rank

    @property
    def shape(self) -> tuple[TileValue, ...]:
        return tuple(self._extent(axis) for axis in range(self.rank))

    @property
    def strides(self) -> tuple[TileValue, ...]:
        return tuple(self._stride(axis) for axis in range(self.rank))

    def _extent(self, axis: int) -> TileValue:
        dtype: Any = self.argument.index_type
        if (known := self.argument.extents[axis]) is not None:
            return constant(known, dtype)
        extent = program.call("shape", self, axis)
        if dtype is int32:
            self.memory.narrow(axis, extent)
        return Tile.of_int(extent, dtype)

    def _distance(self, axis: int) -> program.Node:
        """Tile gives 0 for an axis of extent 1, where kernels expect what a packed array has."""
        packed: program.Operand = 1
        if axis + 1 < self.rank:
            packed = program.infix(
                self._distance(axis + 1), "*", program.call("shape", self, axis + 1)
            )
        stride = program.call("stride", self, axis)
        is_single = program.infix(program.call("shape", self, axis), "==", 1)
        is_unknown = program.infix(is_single, "&&", program.infix(stride, "==", 0))
        return program.call("where", is_unknown, packed, stride)

    def _stride(self, axis: int) -> TileValue:
        dtype: Any = self.argument.index_type
        if (known := self.argument.strides[axis]) is not None:
            return constant(known, dtype)
        stride = self._distance(axis)
        if dtype is int32:
            fits = program.infix(program.call("abs", stride), "<=", "max_value(i32)")
            program.perform(
                "assert", fits, '"a stride needs 64 bits: annotate `ct.IndexedWithInt64`"'
            )
        return Tile.of_int(stride, dtype)

    def slice(self, axis: int, start: Any, stop: Any) -> "Array":
        at, bounds = (
            axis_of(axis, self.rank),
            (integer_of(start, "start"), integer_of(stop, "stop")),
        )
        low, high = (bound.constant for bound in bounds)
        if (low or 0) < 0 or (high is not None and high < (low or 0)):
            raise TileTypeError("`slice` needs 0 <= start <= stop")
        node = program.subscript(self, *[slice(None)] * at, slice(*(b.index() for b in bounds)))
        length = None if low is None or high is None else int(high - low)
        extents = tuple(length if a == at else n for a, n in enumerate(self.argument.extents))
        return Array(node, self.argument._replace(extents=extents), self.memory)

    def tiled_view(
        self,
        tile_shape: Any,
        *,
        padding_mode: PaddingMode = PaddingMode.UNDETERMINED,
        traversal_steps: Any = None,
    ) -> "TiledView":
        shape = _memory.tile_shape(self, tile_shape)
        steps = shape or (1,) * self.rank
        if traversal_steps is not None:
            steps = shape_of(traversal_steps, "traversal_steps")
        if len(steps) != self.rank:
            raise TileTypeError(
                f"`traversal_steps` has {len(steps)} entries, but this is {describe(self)}"
            )
        return TiledView(self, shape, steps, one_of(padding_mode, "padding_mode", PaddingMode))

    def get_raw_memory(self) -> "RawArrayMemory":
        return RawArrayMemory(self)

    def kind(self) -> Hashable:
        return super().kind(), self.argument.index_type

    def merged(self, node: Node, others: Sequence[Self]) -> Self:
        value = super().merged(node, others)
        value.argument = self.argument._replace(
            extents=(None,) * self.rank, strides=(None,) * self.rank
        )
        return value

    def __getitem__(self, index: Any) -> NoReturn:
        raise TileTypeError("an array has no subscripts: read it with `ct.load` or `ct.gather`")

    def __repr__(self) -> str:
        extents = ", ".join("?" if n is None else str(n) for n in self.argument.extents)
        return f"<array[{self.dtype}, ({extents})]>"


class ArrayList(Compound):
    """A parameter that is a list of arrays, of one type and rank."""

    def __init__(self, node: Node, argument: ArrayArgument, memory: Memory) -> None:
        self.node, self.argument, self.memory = node, argument._replace(is_list=False), memory

    def length(self) -> TileValue:
        return Tile.of_int(program.call("len", self.node), int32)

    def __getitem__(self, index: Any) -> Array:
        node = program.subscript(self.node, integer_of(index, "a list's index").index())
        return Array(node, self.argument, self.memory)


class Slice(Compound):
    """`length` neighbours from `start` on, as an index of `load_advanced_indexing`."""

    holds = public = ("start", "length")

    def __init__(self, start: Any, length: Any, /) -> None:
        self.start, self.length = start, length


class TiledView(Compound):
    """An array as a grid of tiles."""

    holds = ("array",)
    public = ("tile_shape", "traversal_steps")

    def __init__(self, array: Array, shape: Shape, steps: Shape, padding: PaddingMode) -> None:
        self.array, self.tile_shape, self.traversal_steps, self.padding = (
            array,
            shape,
            steps,
            padding,
        )

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    def num_tiles(self, axis: int) -> Any:
        at = axis_of(axis, self.array.rank)
        return _arithmetic.cdiv(self.array._extent(at), self.traversal_steps[at])

    def _place(self, index: Any) -> _memory.Place:
        return _memory.Place(self.array, index, self.tile_shape, self.traversal_steps)

    def _filling(self, value: Any, name: str) -> TileValue:
        return broadcast(widened(value, self.dtype, name), self.tile_shape, name)

    def load(
        self, index: Any, *, check_bounds: bool = True, latency: Any = None, allow_tma: Any = None
    ) -> TileValue:
        _memory.check_hints(check_bounds, latency, allow_tma)
        return self._place(index).load(self.padding)

    def store(
        self,
        index: Any,
        tile: Any,
        *,
        check_bounds: bool = True,
        latency: Any = None,
        allow_tma: Any = None,
    ) -> None:
        _memory.check_hints(check_bounds, latency, allow_tma)
        self._place(index).store("store", self._filling(tile, "tile"))

    def atomic_store_add(self, index: Any, update: Any, /) -> None:
        _atomics.check_type("add", self.dtype)
        self._place(index).store("store_add", self._filling(update, "update"))


def accumulation(name: str) -> Callable[..., Any]:
    def apply(self: TiledView, index: Any, update: Any, /) -> None:
        values = [self._filling(update, "update")]
        indices = self._place(index).indices()
        _atomics.update(
            name, self.array, indices, values, None, MemoryOrder.RELAXED, MemoryScope.DEVICE
        )

    return named(apply, f"atomic_store_{name}")


class RawArrayMemory(Compound):
    """An array's elements, by their distance in memory from the first."""

    holds = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    def _reach(self, offset: Any, mask: Any) -> tuple[Array, TileValue, Any]:
        """An array of one axis, its indices, and their mask."""
        array, index = self.array, integers_of(offset, "offset")
        flat = array.argument._replace(extents=(None,), strides=(None,))
        if array.rank != 1:
            node = program.call("view", array, 0, ["max_value(int)"], [1])
            return Array(node, flat, array.memory), index, mask
        # Tile counts the offsets in a vector by its elements, however far apart they are.
        step = make(program.call("maximum", program.call("stride", array, 0), 1), int64)
        index = _arithmetic.astype(index, int64)
        is_element = _arithmetic.equal(_arithmetic.mod(index, step), 0)
        mask = (
            is_element
            if mask is None
            else _arithmetic.bitwise_and(_memory.mask_of(mask, index.shape), is_element)
        )
        return array, _arithmetic.floordiv(index, step), mask

    def load_offset(
        self, offset: Any, /, *, mask: Any = None, padding_value: Any = 0, latency: Any = None
    ) -> TileValue:
        array, index, mask = self._reach(offset, mask)
        return _memory.gather(array, index, mask=mask, padding_value=padding_value, latency=latency)

    def store_offset(
        self, offset: Any, value: Any, /, *, mask: Any = None, latency: Any = None
    ) -> None:
        array, index, mask = self._reach(offset, mask)
        _memory.scatter(array, index, value, mask=mask, latency=latency)


def raw_atomic(name: str) -> Callable[..., Any]:
    def apply(
        self: RawArrayMemory,
        offset: Any,
        /,
        *values: Any,
        mask: Any = None,
        memory_order: MemoryOrder = MemoryOrder.ACQ_REL,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
    ) -> TileValue:
        array, index, mask = self._reach(offset, mask)
        return _atomics.update(name, array, index, values, mask, memory_order, memory_scope)

    return named(apply, f"atomic_{name}_offset")


for name in "max", "min", "and", "or", "xor":
    setattr(TiledView, f"atomic_store_{name}", accumulation(name))
for name in _atomics.OPERATIONS:
    setattr(RawArrayMemory, f"atomic_{name}_offset", raw_atomic(name))

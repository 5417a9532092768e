"""What a kernel's variables hold while it is translated.

A constant is the Python object itself. Only what is known at run time is a `Value`, and tuples,
dicts and frozen dataclasses may hold those.
"""

import copy
import dataclasses
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from tilec._frontend import program
from tilec._frontend.dtypes import ElementType, Number
from tilec._frontend.errors import TileError, TileTypeError
from tilec._frontend.program import Node

Shape = tuple[int, ...]


class Value:
    """Each language's subclasses have its operators and methods."""

    node: Node

    def kind(self) -> Hashable:
        """Values can share a variable if this is equal."""
        raise NotImplementedError

    def blank(self) -> Node:
        """Some value of this kind that can be written anywhere."""
        raise NotImplementedError

    def as_initial(self) -> Node:
        """As a variable's first value, which in Tile decides its type."""
        return self.node

    def merged(self, node: Node, others: Sequence[Self]) -> Self:
        """The value of a variable that holds this or one of those."""
        value = copy.copy(self)
        value.node = node
        value.may_be(others)
        return value

    def may_be(self, others: Sequence[Self]) -> None:
        """Notes more that a merged value's variable is given."""

    def call_it(self, name: str) -> None:
        self.node.name = self.node.name or name

    def __deepcopy__(self, memo: object) -> Self:
        return self


class TileValue(Value):
    """A tile or a scalar."""

    def __init__(
        self, node: Node, dtype: Any, shape: Shape = (), constant: Number | None = None
    ) -> None:
        self.node = node
        self.dtype = dtype
        self.shape = shape
        node.is_scalar = not shape
        self.constant = constant  # a scalar's value, if that is known
        self.wide: Node | None = None  # the same integer as Tile's `int`, if it came from one

    @classmethod
    def of_constant(cls, value: Number, dtype: ElementType) -> Self:
        if dtype.tile_name == "f8e5m2" and abs(value) == math.inf:  # which a cast would saturate
            bits = Node(["0x7c as u8" if value > 0 else "0xfc as u8"], 0, is_repeated=True)
            return cls(program.repeated_call("bitcast", bits, dtype), dtype, (), value)
        value = dtype.convert(value)
        return cls(program.typed_literal(shortest(value, dtype), dtype), dtype, (), value)

    @classmethod
    def of_int(cls, wide: Node, dtype: ElementType) -> Self:
        """A block's number, a counter or an extent, which is known to fit in `dtype`."""
        if dtype.tile_name == "i64":
            return cls(wide, dtype)
        value = cls(program.cast(wide, dtype, is_repeated=True), dtype)
        value.wide, wide.is_scalar = wide, True
        return value

    def bare(self) -> Node:
        """For a place that gives a constant its type."""
        if self.constant is None:
            return self.node
        return program.literal(shortest(self.constant, self.dtype))

    def index(self) -> Node:
        """For a place that takes an integer of any type."""
        return self.wide or self.bare()

    def kind(self) -> Hashable:
        return self.dtype, self.shape

    def blank(self) -> Node:
        if self.shape:
            return program.repeated_call("zeros", self.shape, self.dtype)
        return self.of_constant(0, self.dtype).node

    def merged(self, node: Node, others: Sequence[Self]) -> Self:
        return type(self)(node, self.dtype, self.shape)

    def call_it(self, name: str) -> None:
        node = self.wide or self.node
        node.name = node.name or name

    def known(self, need: str) -> Number:
        if self.constant is None:
            raise TileTypeError(
                f"{need} must be known at compile time, but this is {describe(self)}"
            )
        return self.constant

    def __bool__(self) -> bool:
        return bool(self.known("a condition here"))

    def __index__(self) -> int:
        if not isinstance(value := self.known("an integer here"), int):
            raise TileTypeError(f"expected an integer, not {describe(self)}")
        return int(value)

    def __float__(self) -> float:
        return float(self.known("a number that is given to Python"))

    def __int__(self) -> int:
        return int(self.known("a number that is given to Python"))

    def __iter__(self) -> Any:
        raise TileTypeError(f"{describe(self)} cannot be iterated over or unpacked")

    def __repr__(self) -> str:
        return f"<tile[{self.dtype}, {self.shape}]>"


def shortest(value: Number, dtype: ElementType) -> Number:
    """The float with the fewest digits that rounds to `value`."""
    if isinstance(value, float):
        for digits in range(1, 10):
            near = float(f"{value:.{digits}g}")
            if dtype.convert(near) == value and abs(near) <= dtype.largest:
                return near
    return value


@dataclass(eq=False)
class Memory:
    """What is done with an array parameter, or with a variable that holds one of several."""

    blank: Node  # an array of its type and rank
    candidates: list["Memory"] = field(default_factory=list)
    is_written: bool = False
    # The extents that are read as 32 bits, each with its axis.
    narrowed: set[tuple[int, Node]] = field(default_factory=set)

    def settle(self) -> None:
        """Passes that on to the parameters."""
        for each in self.candidates:
            if self.is_written > each.is_written or not self.narrowed <= each.narrowed:
                each.is_written |= self.is_written
                each.narrowed |= self.narrowed
                each.settle()

    def write(self) -> None:
        self.is_written = True
        self.settle()

    def narrow(self, axis: int, extent: Node) -> None:
        self.narrowed.add((axis, extent))
        self.settle()

    def may_be(self, other: "Memory") -> None:
        self.candidates.append(other)
        self.settle()


class ArrayValue(Value):
    """An array parameter, or a view of one."""

    def __init__(self, node: Node, dtype: Any, rank: int, memory: Memory) -> None:
        self.node = node
        self.dtype = dtype
        self.rank = rank
        self.memory = memory

    def kind(self) -> Hashable:
        return "array", self.dtype, self.rank

    def blank(self) -> Node:
        return self.memory.blank

    def merged(self, node: Node, others: Sequence[Self]) -> Self:
        value = super().merged(node, ())
        value.memory = Memory(self.memory.blank)
        value.may_be([self, *others])
        return value

    def may_be(self, others: Sequence[Self]) -> None:
        for other in others:
            self.memory.may_be(other.memory)


@dataclass(frozen=True)
class Undefined:
    """Stands in a variable that has no value on some path, and is an error only if that is read."""

    error: TileError


class Compound:
    """A language's own object that holds values. Its other attributes are constants."""

    holds: tuple[str, ...] = ()  # the names of the attributes that may hold values

    def call_it(self, name: str) -> None:
        """Names what stands for it in the generated code, if anything does."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def is_record(value: object) -> bool:
    """Whether it is an instance of one of the user's dataclasses."""
    return dataclasses.is_dataclass(type(value)) and not type(value).__module__.startswith("tilec.")


def check_record(record_type: Any) -> None:
    if (
        "__dataclass_params__" not in vars(record_type)
        or not record_type.__dataclass_params__.frozen
    ):
        raise TileTypeError(f"`{record_type.__name__}` must be a `@dataclass(frozen=True)` here")


def take_apart(value: Any) -> tuple[object, Sequence[Any]] | None:
    """For a value that holds others: what two must share to be merged, and those others."""
    if isinstance(value, tuple):
        return (type(value), len(value)), value
    if isinstance(value, dict):
        return (dict, *value), list(value.values())
    if isinstance(value, Compound):
        fixed = [item for item in vars(value).items() if item[0] not in value.holds]
        return (type(value), *fixed), [getattr(value, name) for name in value.holds]
    if is_record(value):
        return type(value), [getattr(value, each.name) for each in dataclasses.fields(value)]
    return None


def put_together(like: Any, items: Sequence[Any]) -> Any:
    if isinstance(like, tuple):
        return tuple.__new__(type(like), items)
    if isinstance(like, dict):
        return dict(zip(like, items, strict=True))
    if isinstance(like, Compound):
        made = copy.copy(like)
        vars(made).update(zip(like.holds, items, strict=True))
        return made
    return make_record(type(like), items)


def make_record(record_type: Any, items: Sequence[Any]) -> Any:
    made = object.__new__(record_type)
    for each, item in zip(dataclasses.fields(record_type), items, strict=True):
        object.__setattr__(made, each.name, item)
    return made


def describe(value: object) -> str:
    """For messages."""
    if isinstance(value, TileValue):
        article = "an" if str(value.dtype)[0] == "i" else "a"
        if value.shape:
            return f"{article} {value.dtype} tile of shape {value.shape}"
        if value.constant is not None:
            return f"the {value.dtype} constant {value.constant}"
        return f"{article} {value.dtype} scalar that is known only at run time"
    if isinstance(value, ArrayValue):
        return (
            f"an array of {value.dtype} with {value.rank} {'axis' if value.rank == 1 else 'axes'}"
        )
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if isinstance(value, ElementType):
        return f"the type {value}"
    if (
        value is None
        or isinstance(value, Number | str)
        or "__repr__" in vars(type(value))
        and isinstance(value, Compound)
    ):
        return repr(value)
    if name := getattr(value, "__name__", None):
        return f"`{name}`"
    return f"a `{type(value).__name__}`"

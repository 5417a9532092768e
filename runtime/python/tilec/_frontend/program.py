"""The Tile program that a kernel becomes, before it is text.

Every value is a `Node`, which is computed once and never changes. Where paths meet, a `Variable`
takes the value from the `Exit` of the path that was taken. writer.py chooses what to name.
"""

import contextlib
import enum
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tilec._frontend.dtypes import ElementType, Number

# Tile's operators, loosest first.
LEVELS = ("||", "&&", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / %", "as", "prefix", "")
BINDING = {sign: level for level, signs in enumerate(LEVELS) for sign in signs.split(" ")}
TIGHTEST = BINDING[""]

WATCHED = "watched__"

serials = itertools.count(1)


class Effect(enum.IntEnum):
    NONE = 0
    READS = 1
    WRITES = 2


class Origin(NamedTuple):
    """The Python that a statement came from."""

    file: str
    line: int
    statement: int  # the same for all that one run of one Python statement makes


class Use(NamedTuple):
    """An operand, which needs parentheses if it binds less tightly than `binding`."""

    node: "Node"
    binding: int = 0


Part = str | Use


@dataclass(eq=False)
class Node:
    """An expression. One with no parts is a name: a parameter, a counter or one of some results."""

    parts: Sequence[Part] = ()
    binding: int = TIGHTEST
    name: str = ""  # what Python called it
    effect: Effect = Effect.NONE
    # It is in no block, and is written out at each use: a literal, or a cheap view of one operand.
    is_repeated: bool = False
    declaration: str = ""  # which the file must have
    is_scalar: bool = False
    form: tuple[str, ...] = ()  # such as `flush`, which must not reach into its operands
    role: str = ""  # "product" or "sum" of floats, which Tile fuses if they are written together
    results: Sequence["Node"] | None = None  # if it has several
    function: "Function | None" = None  # which it calls, or passes to what it calls
    serial: int = field(default_factory=serials.__next__)  # the order in which nodes were made

    def operands(self) -> list["Node"]:
        return [part.node for part in self.parts if isinstance(part, Use)]

    def predates(self, serial: int) -> bool:
        """Whether it can be used outside of whatever was begun after that serial number."""
        if self.is_repeated:
            return all(operand.predates(serial) for operand in self.operands())
        return self.serial < serial


@dataclass(eq=False)
class Variable(Node):
    initial: Node | None = None
    sources: list[Node] = field(default_factory=list)  # all that exits give it


@dataclass(eq=False)
class Statement:
    origin: Origin


Block = list[Statement]


@dataclass(eq=False)
class Compute(Statement):
    node: Node


@dataclass(eq=False)
class Declare(Statement):
    variables: list[Variable] = field(default_factory=list)


@dataclass(eq=False)
class Exit(Statement):
    """Ends a path. After "return" the pairs are a function's results; otherwise it assigns them."""

    keyword: str  # "" at the end of a branch or an iteration
    pairs: list[tuple[Variable, Node]] = field(default_factory=list)

    def give(self, variable: Variable, node: Node) -> None:
        self.pairs.append((variable, node))
        variable.sources.append(node)


@dataclass(eq=False)
class If(Statement):
    condition: Node
    then: Block = field(default_factory=list)
    otherwise: Block = field(default_factory=list)


@dataclass(eq=False)
class For(Statement):
    counter: Node
    bounds: Sequence[Node]
    body: Block = field(default_factory=list)


@dataclass(eq=False)
class While(Statement):
    head: Block = field(default_factory=list)  # computes the condition
    condition: Node | None = None  # None if only an exit ends the loop
    body: Block = field(default_factory=list)


@dataclass(eq=False)
class Function:
    """A Tile `fn`. What its body takes from outside becomes more parameters."""

    name: str
    body: Block
    parameters: Sequence[Node] = ()


FUNCTION_NAME, CAPTURES = "\0name", "\0captures"  # parts that stand for those of `Node.function`


class Builder:
    """Where operations put what they emit. One kernel is translated at a time."""

    def __init__(self) -> None:
        self.block: Block = []
        self.origin = Origin("", 0, 0)
        self.watched: list[str] | None = None  # for `inspect`: Python's names, by their numbers

    @contextlib.contextmanager
    def watching(self, names: list[str] | None) -> Iterator[None]:
        outer, self.watched = self.watched, names
        try:
            yield
        finally:
            self.watched = outer

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    def add(self, node: Node) -> Node:
        self.block.append(Compute(self.origin, node))
        return node


builder = Builder()

# A node, or what has one as its `node`; or Tile's text, a number, or a list of those.
Operand = object


def quoted(text: str) -> str:
    """A string in Tile, which has no zero byte."""
    characters = text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
    return '"' + "".join(map(escaped, characters)) + '"'


def escaped(character: str) -> str:
    if character.isprintable() and character not in '"\\':
        return character
    named = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}
    return named.get(character) or "".join(f"\\{byte:03o}" for byte in character.encode())


def literal(value: Number) -> Node:
    """An untyped constant."""
    text = str(value).lower() if isinstance(value, bool) else repr(value + 0 if value else value)
    if isinstance(value, float) and math.isnan(value):
        text = "nan"
    return Node([text], BINDING["prefix"] if text[0] == "-" else TIGHTEST, is_repeated=True)


def typed_literal(value: Number, dtype: ElementType) -> Node:
    return literal(value) if dtype.kind == "bool" else cast(literal(value), dtype, is_repeated=True)


def spell(operand: Operand, binding: int = 0) -> list[Part]:
    if isinstance(operand, str):
        return [operand]
    if isinstance(operand, list | tuple):
        return ["[", *separated([spell(item) for item in operand]), "]"]
    if isinstance(operand, ElementType):
        return [operand.tile_name]
    if isinstance(operand, Number):
        operand = literal(operand)
    return [Use(operand if isinstance(operand, Node) else operand.node, binding)]  # type: ignore[attr-defined]


def separated(items: Sequence[Sequence[Part]]) -> list[Part]:
    return [part for item in items for part in (", ", *item)][1:]


def call_parts(function: str, operands: Sequence[Operand], named: dict[str, Operand]) -> list[Part]:
    items = [spell(operand) for operand in operands]
    items += [[f"{name} = ", *spell(value)] for name, value in named.items() if value is not None]
    return [function, "(", *separated(items), ")"]


def call(function: str, /, *operands: Operand, **named: Operand) -> Node:
    """Named operands that are None are left out."""
    return builder.add(Node(call_parts(function, operands, named)))


def read(function: str, /, *operands: Operand, **named: Operand) -> Node:
    return builder.add(Node(call_parts(function, operands, named), effect=Effect.READS))


def perform(function: str, /, *operands: Operand, **named: Operand) -> Node:
    return builder.add(Node(call_parts(function, operands, named), effect=Effect.WRITES))


def watch(name: str, operand: Operand) -> None:
    """For `inspect`. The writer drops, joins and renames values, so this binds one by itself."""
    if builder.watched is not None:
        binding = f"let {WATCHED}{len(builder.watched)} = "
        builder.add(Node([binding, *spell(operand)], effect=Effect.WRITES))
        builder.watched.append(name)


def repeated_call(function: str, /, *operands: Operand) -> Node:
    return Node(call_parts(function, operands, {}), is_repeated=True)


def infix(left: Operand, sign: str, right: Operand) -> Node:
    level = BINDING[sign]
    # Comparisons do not chain, and readers do not trust the order of bit operations.
    least = level if level >= BINDING["+"] else max(level + 1, BINDING["+"] if level > 2 else 0)
    parts = [*spell(left, least), f" {sign} ", *spell(right, max(least, level + 1))]
    return builder.add(Node(parts, level))


def again(node: Node) -> Node:
    """The same expression, computed once more."""
    return builder.add(replace(node, name="", serial=next(serials)))


def prefix(sign: str, operand: Operand) -> Node:
    return builder.add(Node([sign, *spell(operand, TIGHTEST)], BINDING["prefix"]))


def cast(operand: Operand, dtype: ElementType, is_repeated: bool = False) -> Node:
    parts = [*spell(operand, BINDING["as"]), f" as {dtype.tile_name}"]
    # It is put in parentheses wherever an operator is beside it.
    node = Node(parts, 0, is_repeated=is_repeated)
    return node if is_repeated else builder.add(node)


def subscript(operand: Operand, *axes: Operand | slice) -> Node:
    """Each axis is an operand, or a slice of them."""
    items = []
    for axis in axes:
        if isinstance(axis, slice):
            low, high = ([] if end is None else spell(end) for end in (axis.start, axis.stop))
            items.append([*low, ":", *high])
        else:
            items.append(spell(axis))
    while len(items) > 1 and items[-1] == [":"]:
        items.pop()
    return builder.add(Node([*spell(operand, TIGHTEST), "[", *separated(items), "]"]))

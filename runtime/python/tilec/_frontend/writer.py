"""Writes a program as Tile source that a person could keep and edit."""

import re
from collections.abc import Iterable, Sequence

from tilec._frontend.liveness import captures, inputs_of, remove_dead, stored, users_of, walk
from tilec._frontend.names import identifier, mark, with_names
from tilec._frontend.program import (
    CAPTURES,
    FUNCTION_NAME,
    TIGHTEST,
    Block,
    Compute,
    Declare,
    Effect,
    Exit,
    For,
    Function,
    If,
    Node,
    Origin,
    Statement,
    Use,
    While,
    quoted,
)

DEEPEST_EXPRESSION = 8
INDENT = "    "

Line = tuple[Origin | None, str]


def without_places(source: str) -> str:
    return re.sub(r"(?m)^#line .*\n", "", source)


class Writer:
    def __init__(self, body: Block) -> None:
        remove_dead(body)
        self.body = body
        self.users = users_of(body)
        self.inlined: set[Node] = set()
        self.assigned: dict[Node, Node] = {}  # nodes that go straight into a variable
        self.function_count = 0
        self.lines: list[Line] = []
        self.functions: list[Line] = []

    def name(self, node: Node) -> str:
        return mark(self.assigned.get(node, node))

    # ---- Which nodes need a name ----

    def may_inline(self, statement: Compute, user: Statement) -> bool:
        node = statement.node
        if node.effect == Effect.WRITES or node.results is not None:
            return False
        if isinstance(user, Declare) and all(each.is_repeated for each in node.operands()):
            return node.effect == Effect.NONE
        if isinstance(user, Compute):
            if user.node.form not in ((), node.form):
                return False
            if (node.role, user.node.role) == ("product", "sum"):
                return True
        is_assigned = isinstance(user, Exit) and user.keyword != "return"
        return (
            not is_assigned
            and not node.name
            and user.origin.statement == statement.origin.statement
        )

    def choose_inlined(self, block: Sequence[Statement]) -> None:
        """From the last statement back, so that it is known where each user will stand."""
        writes = 0
        spots: dict[Statement, tuple[int, int, tuple[str, ...]]] = {}  # writes, depth and form
        for statement in reversed(block):
            if not isinstance(statement, Compute) or statement.node.effect == Effect.WRITES:
                writes += 1
            node = statement.node if isinstance(statement, Compute) else Node()
            spots[statement] = writes, 0, node.form
            users = self.users.get(node, ())
            if not isinstance(statement, Compute) or len(users) != 1 or users[0] not in spots:
                continue
            later_writes, depth, _ = spots[users[0]]
            crosses_a_write = node.effect == Effect.READS and later_writes != writes
            is_too_deep = depth >= DEEPEST_EXPRESSION and node.role != "product"
            if not crosses_a_write and not is_too_deep and self.may_inline(statement, users[0]):
                self.inlined.add(node)
                spots[statement] = later_writes, depth + 1, node.form

    def read_by(self, statement: Statement) -> set[Node]:
        pending = [node for each in walk([statement]) for node in inputs_of(each)]
        found = set()
        while pending:
            for node in stored(pending.pop()):
                found.add(node)
                pending += node.operands() if node in self.inlined else ()
        return found

    def choose_assigned(self, block: Block) -> None:
        """Makes `let next = f(x); x = next;` into `x = f(x);` if nothing between touches `x`."""
        end = block[-1] if block else None
        if not isinstance(end, Exit) or end.keyword == "return":
            return
        targets = {node: variable for variable, node in end.pairs}
        needed = self.read_by(end)
        for statement in reversed(block[:-1]):
            if isinstance(statement, Compute):
                if statement.node in self.inlined:
                    continue
                variable = targets.get(statement.node)
                if variable and variable not in needed and statement.node.results is None:
                    self.assigned[statement.node] = variable
            exits = [each for each in walk([statement]) if isinstance(each, Exit)]
            needed |= self.read_by(statement) | {v for each in exits for v, _ in each.pairs}

    # ---- Text ----

    def expression(self, node: Node, form: tuple[str, ...] = ()) -> tuple[str, int]:
        """Its text and how tightly that binds, within the forms that are already open."""
        text = ""
        for part in node.parts:
            if isinstance(part, Use):
                text += self.operand(part.node, part.binding, node.form)
            elif part == FUNCTION_NAME and node.function:
                text += self.function(node.function)
            elif part == CAPTURES and node.function:
                text += self.listed(captures(node.function.body))
            else:
                text += part
        if node.form in ((), form):
            return text, node.binding
        return "".join(f"{each}(" for each in node.form) + text + ")" * len(node.form), TIGHTEST

    def operand(self, node: Node, binding: int = 0, form: tuple[str, ...] = ()) -> str:
        if not node.is_repeated and node not in self.inlined:
            return self.name(node)
        text, own_binding = self.expression(node, form)
        return f"({text})" if own_binding < binding else text

    def listed(self, nodes: Iterable[Node]) -> str:
        return ", ".join(self.operand(node) for node in nodes)

    def function(self, function: Function) -> str:
        # The number keeps it from hiding a built-in function.
        self.function_count += 1
        name = f"{identifier(function.name)}_{self.function_count}"
        parameters = self.listed(function.parameters or captures(function.body))
        lines = self.defined([f"fn {name}({parameters}) {{"], None, function.body)
        self.functions += [*lines, (None, "")]
        return name

    def defined(self, header: Sequence[str], origin: Origin | None, body: Block) -> list[Line]:
        outer, self.lines = self.lines, [(origin, line) for line in header]
        self.block(body, 1)
        places, texts = zip(*self.lines, (None, "}"), strict=True)
        self.lines = outer
        return list(zip(places, with_names(texts, len(header)), strict=True))

    def write(self, origin: Origin | None, depth: int, text: str) -> None:
        self.lines.append((origin, INDENT * depth + text))

    def compute(self, node: Node) -> str:
        text, _ = self.expression(node)
        if node in self.assigned:
            return f"{self.name(node)} = {text};"
        names = self.listed(
            node.results if node.results is not None else [node] * (node in self.users)
        )
        return f"let {names} = {text};" if names else f"{text};"

    def exit(self, statement: Exit, depth: int) -> None:
        if statement.keyword == "return":
            text = f"return {self.listed(node for _, node in statement.pairs)}"
            self.write(statement.origin, depth, text.rstrip() + ";")
            return
        pairs = [(self.name(variable), self.operand(node)) for variable, node in statement.pairs]
        if changed := [pair for pair in pairs if pair[0] != pair[1]]:
            targets, values = (", ".join(side) for side in zip(*changed, strict=True))
            self.write(statement.origin, depth, f"{targets} = {values};")
        if statement.keyword:
            self.write(statement.origin, depth, f"{statement.keyword};")

    def branch(self, statement: If, depth: int) -> None:
        then, otherwise = statement.then, statement.otherwise
        condition = self.operand(statement.condition, 0 if then else TIGHTEST)
        self.write(statement.origin, depth, f"if {'' if then else '!'}{condition} {{")
        self.block(then or otherwise, depth + 1)
        if then and otherwise:
            self.write(None, depth, "} else {")
            self.block(otherwise, depth + 1)

    def loop(self, statement: While, depth: int) -> None:
        self.choose_inlined([*statement.head, statement])
        head = [
            s for s in statement.head if not isinstance(s, Compute) or s.node not in self.inlined
        ]
        if statement.condition and not head:
            self.write(statement.origin, depth, f"while {self.operand(statement.condition)} {{")
        else:
            self.write(statement.origin, depth, "while true {")
            self.statements(statement.head, depth + 1)
            if statement.condition:
                condition = self.operand(statement.condition, TIGHTEST)
                self.write(statement.origin, depth + 1, f"if !{condition} {{ break; }}")
        self.block(statement.body, depth + 1)

    def statements(self, block: Block, depth: int) -> None:
        for statement in block:
            origin = statement.origin
            match statement:
                case Compute() if statement.node not in self.inlined:
                    self.write(origin, depth, self.compute(statement.node))
                case Declare():
                    for variable, initial in zip(
                        statement.variables, inputs_of(statement), strict=True
                    ):
                        value = self.operand(initial)
                        self.write(origin, depth, f"let mut {self.name(variable)} = {value};")
                case Exit():
                    self.exit(statement, depth)
                case If():
                    self.branch(statement, depth)
                case For():
                    counter, bounds = self.name(statement.counter), self.listed(statement.bounds)
                    self.write(origin, depth, f"for {counter} in range({bounds}) {{")
                    self.block(statement.body, depth + 1)
                case While():
                    self.loop(statement, depth)
            if isinstance(statement, If | For | While):
                self.write(None, depth, "}")

    def block(self, block: Block, depth: int) -> None:
        self.choose_inlined(block)
        self.choose_assigned(block)
        self.statements(block, depth)

    def source(self, header: Sequence[str], origin: Origin) -> str:
        """The whole file, with a line directive wherever the count would go astray."""
        kernel = self.defined(header, origin, self.body)
        # Errors about an external function point at its declaration, so that stands for a call.
        calls = {
            each.node.declaration: each.origin
            for each in walk(self.body)
            if isinstance(each, Compute) and each.node.declaration
        }
        if calls:
            self.functions[:0] = [*((calls[line], line) for line in sorted(calls)), (None, "")]
        text, file, line = [], "", 0
        for place, content in [*self.functions, *kernel]:
            if place and (place.file, place.line) != (file, line):
                text.append(f"#line {place.line}" + f" {quoted(place.file)}" * (place.file != file))
                file, line = place.file, place.line
            text.append(content)
            line += 1
        return "\n".join(text) + "\n"

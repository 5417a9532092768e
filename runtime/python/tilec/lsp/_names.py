"""What a name means at a place, by the language's rules of scope, and how to describe it."""

import re
import textwrap
import tomllib
from collections.abc import Iterator
from importlib import resources

from tilec.lsp._query import Answer, Declaration
from tilec.lsp._source import Source, Span, Token

# By section, the documentation of each name.
REFERENCE: dict[str, dict[str, str]] = {
    section: {
        name: " ".join(text.split()) for names, text in rows.items() for name in names.split()
    }
    for section, rows in tomllib.loads(
        resources.files("tilec.lsp").joinpath("reference.toml").read_text("utf-8")
    ).items()
}
FUNCTIONS = ("function", "extern")


class Names:
    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.by_start = {each.span.start: each for each in answer.declarations if each.span.start}
        self.by_name: dict[str, list[Declaration]] = {}
        for each in self.in_order():
            self.by_name.setdefault(each.name, []).append(each)

    def in_order(self) -> Iterator[Declaration]:
        """What the main file may refer to, each before any that it hides."""
        answer = self.answer
        local = [each for each in answer.declarations if answer.main.span.holds(each.scope.start)]
        yield from sorted(local, key=lambda each: -each.scope.start)
        # The library comes after the imports, and the built-in names have no place.
        for each in sorted(answer.declarations, key=lambda each: not each.span.start):
            is_standard = answer.source_of(each.span.start) in (answer.library, None)
            is_private = is_standard and each.name.startswith("_")
            if not (each.scope.start or is_private or each.kind == "kernel"):
                yield each

    def meanings(self, name: str, offset: int) -> list[Declaration]:
        found = self.by_name.get(name, [])
        return [each for each in found if not each.scope.start or each.scope.holds(offset)]

    def is_function(self, declaration: Declaration) -> bool:
        values = self.answer.values.get(declaration.span, [])
        return declaration.kind in FUNCTIONS or any(text.startswith(" = fn ") for text in values)

    def resolve(self, token: Token) -> Declaration | None:
        main, start = self.answer.main, token.span.start
        if start in self.by_start:
            return self.by_start[start]
        if start in self.answer.callees:
            return self.parameter_named(token)
        found = self.meanings(token.text, start) if token.kind == "name" else []
        following = main.next_token(token)
        if following and following.text == "(":  # a call passes over what is not a function
            found.sort(key=lambda each: not self.is_function(each))
        return found[0] if found else None

    def callee_of(self, argument: Token) -> Declaration | None:
        start = self.answer.callees.get(argument.span.start)
        callee = self.answer.main.token_at(start) if start else None
        return self.resolve(callee) if callee else None

    def parameters_of(self, function: Declaration) -> list[Declaration]:
        every = self.answer.declarations
        inner = (
            each for each in every if function.span.start and each.scope.holds(function.span.start)
        )
        return [each for each in inner if each.kind == "parameter"]

    def parameter_named(self, argument: Token) -> Declaration | None:
        callee = self.callee_of(argument)
        parameters = self.parameters_of(callee) if callee else []
        return next((each for each in parameters if each.name == argument.text), None)

    def parameter_names(self, function: Declaration) -> list[str]:
        built_in = [name.rstrip("?=") for name in function.parameters if name != "..."]
        return built_in or [each.name for each in self.parameters_of(function)]

    def heading(self, declaration: Declaration) -> str:
        """A function or a kernel up to its body, or a name with what it has stood for."""
        name, source = declaration.name, self.answer.source_of(declaration.span.start)
        if source and declaration.kind in (*FUNCTIONS, "kernel"):
            word = {"function": "fn", "extern": "extern fn"}.get(declaration.kind, "kernel")
            return f"{word} {signature_text(source, declaration)}"
        if declaration.kind == "function":
            shown = (re.sub("=$", " = ..", each) for each in declaration.parameters)
            return f"{name}({', '.join(shown)})"
        if values := self.answer.values.get(declaration.span):
            return "\n".join(name + text for text in values)
        if source and declaration.body.start:
            return f"const {name} = {source.text(*declaration.body)}"
        return f"{name}: int" if declaration.kind == "extent" else name

    def documentation(self, declaration: Declaration) -> str:
        """As Markdown."""
        source = self.answer.source_of(declaration.span.start)
        if source in (None, self.answer.library):
            return "" if declaration.scope.start else REFERENCE["names"].get(declaration.name, "")
        if source and not declaration.scope.start:
            return escaped(comment_above(source, declaration.span))
        return ""


def signature_text(source: Source, item: Declaration) -> str:
    index = source.count_before(item.span.start)
    while index < len(source.tokens) and source.tokens[index].text not in ("{", ";"):
        index += 1
    return source.text(item.span.start, source.tokens[index - 1].span.end)


def comment_above(source: Source, name: Span) -> str:
    lines: list[str] = []
    for line in reversed(source.lines[: source.position(name.start).line]):
        text = source.text(*line).strip()
        if text.startswith("//"):
            lines.insert(0, text.lstrip("/"))
        elif not text.startswith("@"):
            break
    return textwrap.dedent("\n".join(lines))


def escaped(text: str) -> str:
    """So that Markdown shows a user's words as they are, but for their `code`."""
    return re.sub(
        r"(?<!`)`[^`\n]+`(?!`)|([\\`*_<>\[\]#|~&])", lambda m: "\\" * bool(m[1]) + m[0], text
    )


def fenced(text: str, language: str = "tile") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"

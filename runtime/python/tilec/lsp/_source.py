"""A file's text, and the way between the compiler's byte offsets and an editor's positions."""

import bisect
import re
from functools import cached_property
from typing import NamedTuple

from lsprotocol import types
from pygls.workspace import PositionCodec

# Enough of the lexer to tell what the cursor is on, even in text that does not parse.
TOKENS = re.compile(
    rb"""(?P<comment>//[^\r\n]*|/\*.*?(?:\*/|\Z))
       | (?P<string>"(?:\\[^\r\n]|[^"\r\n])*"?)
       | (?P<number>0[xXbB]\w*|(?:\d[\d_]*(?:\.(?!\.)[\d_]*)?|\.\d[\d_]*)(?:[eE][+-]?\d+)?)
       | (?P<attribute>@\w*|\#line)
       | (?P<name>\w+)
       | (?P<sign>[!-~])""",
    re.VERBOSE | re.DOTALL,
)


class Span(NamedTuple):
    start: int
    end: int

    def holds(self, offset: int) -> bool:
        return self.start <= offset <= self.end


class Token(NamedTuple):
    span: Span
    kind: str
    text: str


class Source:
    """Offsets count through all of a program's files, so this one's do not start at 0."""

    def __init__(self, name: str, uri: str, data: bytes, start: int, codec: PositionCodec) -> None:
        self.name, self.uri, self.data, self.codec = name, uri, data, codec
        self.span = Span(start, start + len(data))
        self.lines: list[Span] = []
        for line in (data + b" ").splitlines(keepends=True):
            self.lines.append(Span(start, min(start + len(line.rstrip(b"\r\n")), self.span.end)))
            start += len(line)

    def text(self, start: int, end: int) -> str:
        first = self.span.start
        return self.data[start - first : max(start, end) - first].decode(errors="replace")

    def position(self, offset: int) -> types.Position:
        line = max(bisect.bisect(self.lines, offset, key=lambda span: span.start) - 1, 0)
        start, end = self.lines[line]
        return types.Position(line, self.codec.client_num_units(self.text(start, min(offset, end))))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.start), self.position(span.end))

    def location(self, span: Span) -> types.Location:
        return types.Location(self.uri, self.range(span))

    def offset(self, position: types.Position) -> int:
        if position.line >= len(self.lines):
            return self.span.end
        offset, units = self.lines[position.line].start, 0
        for character in self.text(*self.lines[position.line]):
            if units >= position.character:
                break
            units += self.codec.client_num_units(character)
            offset += len(character.encode())
        return offset

    def code_of_line(self, number: int) -> Span:
        """Without its indentation. Lines count from 1 here, as the compiler prints them."""
        start, end = self.lines[min(max(number, 1), len(self.lines)) - 1]
        return Span(
            end - len(self.data[start - self.span.start : end - self.span.start].lstrip()), end
        )

    @cached_property
    def tokens(self) -> list[Token]:
        first = self.span.start
        return [
            Token(
                Span(first + match.start(), first + match.end()),
                match.lastgroup or "",
                match[0].decode(errors="replace"),
            )
            for match in TOKENS.finditer(self.data)
        ]

    def count_before(self, offset: int) -> int:
        """How many tokens start before the offset."""
        return bisect.bisect_left(self.tokens, offset, key=lambda token: token.span.start)

    def token_at(self, offset: int) -> Token | None:
        """A cursor just after a name is still on it, unless another word starts there."""
        count = self.count_before(offset + 1)
        touched = [
            each for each in self.tokens[max(count - 2, 0) : count] if each.span.holds(offset)
        ]
        return max(reversed(touched), key=lambda each: each.kind != "sign", default=None)

    def next_token(self, token: Token) -> Token | None:
        index = self.count_before(token.span.end)
        return self.tokens[index] if index < len(self.tokens) else None

    def group_end(self, opening: Token) -> int:
        """Where the parenthesis that this token opens is closed."""
        depth = 0
        for index in range(self.count_before(opening.span.start), len(self.tokens)):
            token = self.tokens[index]
            depth += (token.text == "(") - (token.text == ")")
            if depth == 0:
                return token.span.end
        return self.span.end

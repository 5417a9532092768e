"""Asks the compiler about a file. compiler/query/query.h defines the request and the answer.

Each query is a process, so that a stale one can be ended, and a crash costs only one answer.
"""

import asyncio
import contextlib
import json
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pygls.workspace import PositionCodec

from tilec.__main__ import command
from tilec.lsp._source import Source, Span

BYTE_ORDER_MARK = "\ufeff".encode()

Record = dict[str, Any]


@dataclass(frozen=True)
class Document:
    """A file as the editor has it."""

    uri: str
    path: str
    text: str


@dataclass(frozen=True)
class Declaration:
    name: str
    kind: str
    span: Span = Span(0, 0)
    scope: Span = Span(0, 0)
    body: Span = Span(0, 0)
    parameters: tuple[str, ...] = ()  # of a built-in function


@dataclass
class Answer:
    sources: list[Source] = field(default_factory=list)  # the file asked about comes first
    library: Source | None = None
    imports: dict[Span, int] = field(default_factory=dict)  # where the file of each starts
    declarations: list[Declaration] = field(default_factory=list)
    callees: dict[int, int] = field(default_factory=dict)  # by the start of a named argument
    own_values: dict[Span, list[str]] = field(default_factory=dict)
    values: dict[Span, list[str]] = field(default_factory=dict)  # with the borrowed ones
    messages: list[Record] = field(default_factory=list)
    statistics: dict[Span, str] = field(default_factory=dict)  # by the name of their kernel
    failure: str = ""  # of the query itself

    @property
    def main(self) -> Source:
        return self.sources[0]

    def source_of(self, offset: int) -> Source | None:
        return next((source for source in self.sources if source.span.holds(offset)), None)

    def borrow_values(self, others: list["Answer"]) -> None:
        """A function has types only where it is called, which may be in a file that imports it."""
        self.values = dict(self.own_values)
        for other in others:
            for source in other.sources[1:]:
                if (source.uri, source.data) != (self.main.uri, self.main.data):
                    continue
                shift = self.main.span.start - source.span.start
                for span, texts in other.own_values.items():
                    if source.span.holds(span.start):
                        self.values.setdefault(Span(span.start + shift, span.end + shift), texts)

    def add_file(self, record: Record, documents: list[Document], codec: PositionCodec) -> None:
        name, start = record["name"], record["span"][0]
        data = record["text"].encode(errors="surrogateescape")
        path = os.path.realpath(name)
        uri = next((each.uri for each in documents if os.path.realpath(each.path) == path), None)
        source = Source(name, uri or Path(os.path.abspath(name)).as_uri(), data, start, codec)
        if not uri and data.startswith(BYTE_ORDER_MARK):  # which an editor would not show
            source.lines[0] = source.lines[0]._replace(start=start + len(BYTE_ORDER_MARK))
        self.sources.append(source)
        if record["is_library"]:
            self.library = source

    def add(self, record: Record) -> None:
        span = Span(*record["span"])
        match record["record"]:
            case "declaration":
                spans = span, Span(*record["scope"]), Span(*record["body"])
                self.declarations.append(Declaration(record["name"], record["kind"], *spans))
            case "predefined":
                parameters = tuple(record["parameters"])
                self.declarations.append(
                    Declaration(record["name"], record["kind"], parameters=parameters)
                )
            case "import":
                self.imports[span] = record["file"][0]
            case "argument":
                self.callees[span.start] = record["callee"][0]
            case "value":
                self.own_values[span] = self.values[span] = record["texts"]
            case "message":
                self.messages.append(record)
            case "statistics":
                self.statistics[span] = record["text"]


def field_of(text: str) -> bytes:
    # A zero would end the field. Its stand-in is as long, and is an error too.
    return text.replace("\0", "\1").encode(errors="replace") + b"\0"


async def run(request: bytes, scratch: str) -> tuple[bytes, str]:
    """Gives what the compiler printed, and why it failed, if it did."""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        *(command(), "--query"),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=os.environ | {"TMPDIR": scratch},
        start_new_session=True,
    )
    try:
        printed, complaint = await child.communicate(request)
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)  # with the ptxas that it may be running
        await child.communicate()
        raise
    failure = complaint.decode(errors="replace").strip() or f"status {child.returncode}"
    return printed, f"the compiler could not finish: {failure}" if child.returncode else ""


async def ask(
    documents: list[Document], options: list[str], codec: PositionCodec, scratch: str
) -> Answer:
    """About the first of the documents. The others stand in for the files that it may import."""
    texts = [word for each in documents for word in ("text", each.path, each.text)]
    answer = Answer()
    printed, answer.failure = await run(b"".join(map(field_of, texts + options)), scratch)
    for line in printed.decode(errors="surrogateescape").split("\n")[:-1]:
        record = json.loads(line)
        if record["record"] == "file":
            answer.add_file(record, documents, codec)
        else:
            answer.add(record)
    if not answer.sources or answer.main.uri != documents[0].uri:  # as when it is too long
        answer.sources.insert(0, Source(documents[0].path, documents[0].uri, b"", -1, codec))
    return answer

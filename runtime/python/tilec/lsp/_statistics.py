"""Sorts the lines of `--stats` by what they tell."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tilec.lsp._query import Answer
from tilec.lsp._source import Source, Span

PLACED = re.compile(r"(?:line |(?P<file>.+?):)(?P<line>\d+): (?P<text>.*)")
PATH = re.compile(r"(dot to|\w+ \w+) \w+(\[[\d, ]*\])?: ")


class Remark(NamedTuple):
    kernel: Span
    kind: str  # "summary", "path" or "finding"
    text: str
    source: Source | None = None
    line: int = 0


def remarks(answer: Answer) -> Iterator[Remark]:
    files = {None: answer.main} | {source.name: source for source in answer.sources}
    for kernel, report in answer.statistics.items():
        usual_entry = report.partition("\n\n")[0]
        for line in map(str.strip, usual_entry.strip().split("\n")):
            placed = PLACED.fullmatch(line)
            if not placed:
                yield Remark(kernel, "summary", line)
                if "may avoid that" in line:  # spills, and the like
                    yield Remark(kernel, "finding", line)
                continue
            kind = "path" if PATH.match(placed["text"]) else "finding"
            source = files.get(placed["file"])  # `#line` may have named another
            yield Remark(
                kernel, kind, placed["text"] if source else line, source, int(placed["line"])
            )

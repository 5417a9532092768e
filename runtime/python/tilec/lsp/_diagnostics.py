"""The compiler's messages, and the findings of `--stats`, at their places in the main file."""

from lsprotocol import types

from tilec.lsp._query import Answer, Record
from tilec.lsp._source import Span
from tilec.lsp._statistics import Remark, remarks

Severity = types.DiagnosticSeverity
TOP = types.Range(types.Position(0, 0), types.Position(0, 0))


def related(answer: Answer, span: Span, text: str) -> list[types.DiagnosticRelatedInformation]:
    source = answer.source_of(span.start)
    return [types.DiagnosticRelatedInformation(source.location(span), text)] if source else []


def import_leading_to(answer: Answer, offset: int) -> Span | None:
    """Files are read depth first, so it is the last import whose own file starts before that."""
    ours = (
        (start, span)
        for span, start in answer.imports.items()
        if answer.main.span.holds(span.start)
    )
    earlier = [each for each in ours if each[0] <= offset]
    return max(earlier)[1] if earlier else None


def from_message(answer: Answer, message: Record) -> types.Diagnostic:
    span, text = Span(*message["span"]), message["text"]
    notes = [(Span(*note["span"]), note) for note in message["notes"]]
    others, shown = [], span
    if not answer.main.span.holds(span.start):
        # It is shown at the call that led there, or else at the import.
        others = related(answer, span, text)
        calls = (place for place, _ in notes if answer.main.span.holds(place.start))
        shown = next(calls, None) or import_leading_to(answer, span.start) or Span(0, 0)
        if source := answer.source_of(span.start):
            text = f"{source.name}:{source.position(span.start).line + 1}: {text}"
    for place, note in notes:
        elsewhere = related(answer, place, note["text"])
        others += elsewhere
        if not elsewhere:
            text += f"\n{'help' if note['is_help'] else 'note'}: {note['text']}"
    lesser = Severity.Information if message["is_remark"] else Severity.Warning
    return types.Diagnostic(
        answer.main.range(shown) if shown.start else TOP,
        text,
        Severity.Error if message["is_error"] else lesser,
        source="tilec",
        related_information=others or None,
    )


def from_finding(answer: Answer, finding: Remark) -> types.Diagnostic:
    line = finding.source.code_of_line(finding.line) if finding.source else Span(0, 0)
    is_here = finding.source is answer.main
    return types.Diagnostic(
        answer.main.range(line if is_here else finding.kernel),
        finding.text,
        Severity.Information,
        source="tilec --stats",
        related_information=None if is_here else related(answer, line, finding.text) or None,
    )


def diagnostics(answer: Answer) -> list[types.Diagnostic]:
    found = [from_message(answer, message) for message in answer.messages]
    found += [from_finding(answer, each) for each in remarks(answer) if each.kind == "finding"]
    if answer.failure:
        found.append(types.Diagnostic(TOP, answer.failure, Severity.Error, source="tilec"))
    # Kernels that share a function may each report the same of it.
    return [each for index, each in enumerate(found) if each not in found[:index]]

"""What is shown for the name or the expression under the cursor."""

from lsprotocol import types

from tilec.lsp._names import FUNCTIONS, REFERENCE, Names, fenced
from tilec.lsp._query import Answer, Declaration
from tilec.lsp._source import Span, Token
from tilec.lsp._statistics import remarks

LONGEST_EXCERPT = 48


def expression(answer: Answer, span: Span) -> str:
    text = " ".join(answer.main.text(*span).split())
    if len(text) > LONGEST_EXCERPT:
        text = f"{text[: LONGEST_EXCERPT // 2]} ... {text[-LONGEST_EXCERPT // 3 :]}"
    values = answer.values.get(span)
    return fenced("\n".join(text + value for value in values)) if values else ""


def call_made_by(answer: Answer, token: Token) -> list[str]:
    """Its result, and for a load, a store or a dot, the paths that were taken on its line."""
    main = answer.main
    opening = main.next_token(token)
    if not opening or opening.text != "(":
        return []
    place = main, main.position(token.span.start).line + 1
    paths = [
        each.text
        for each in remarks(answer)
        if (each.kind, each.source, each.line) == ("path", *place)
    ]
    has_path = token.text.startswith(("load", "store", "gather", "scatter", "atomic_", "dot"))
    result = expression(answer, Span(token.span.start, main.group_end(opening)))
    return [result, fenced("\n".join(dict.fromkeys(paths)), "text") if paths and has_path else ""]


def declared(names: Names, token: Token, declaration: Declaration) -> list[str]:
    answer = names.answer
    # Here a name may have fewer meanings than at its declaration.
    here = "" if declaration.kind in (*FUNCTIONS, "type") else expression(answer, token.span)
    parts = [here or fenced(names.heading(declaration)), names.documentation(declaration)]
    if declaration.kind == "kernel":
        ours = (each for each in remarks(answer) if each.kernel == declaration.span)
        summary = "\n".join(each.text for each in ours if each.kind == "summary")
        return [*parts, summary and fenced(summary, "text")]
    return parts + call_made_by(answer, token)


def describe(names: Names, token: Token) -> tuple[Span, list[str]]:
    answer = names.answer
    declaration = names.resolve(token) or names.callee_of(token)
    if declaration:
        return token.span, declared(names, token, declaration)
    if text := (REFERENCE["clauses"] | REFERENCE["attributes"]).get(token.text):
        return token.span, [text]
    around = [span for span in answer.values if span.start <= token.span.start < span.end]
    if not around or token.kind in ("comment", "string", "number"):
        return token.span, []
    smallest = min(around, key=lambda span: span.end - span.start)
    return smallest, [expression(answer, smallest)]


def hover(names: Names, offset: int) -> types.Hover | None:
    main = names.answer.main
    count = main.count_before(offset + 1)
    token = main.tokens[count - 1] if count else None
    if not token or offset >= token.span.end:
        return None
    span, parts = describe(names, token)
    text = "\n\n".join(filter(None, parts))
    content = types.MarkupContent(types.MarkupKind.Markdown, text)
    return types.Hover(content, main.range(span)) if text else None

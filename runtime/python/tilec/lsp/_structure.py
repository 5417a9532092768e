"""Definitions, a file's outline, and its colours."""

from lsprotocol import types

from tilec.lsp._names import REFERENCE, Names
from tilec.lsp._query import Answer, Declaration
from tilec.lsp._source import Span, Token

SYMBOLS = {
    "kernel": types.SymbolKind.Function,
    "function": types.SymbolKind.Function,
    "extern": types.SymbolKind.Function,
    "constant": types.SymbolKind.Constant,
}
# By the kind of a token or a declaration, the protocol's type of token.
COLOURS = {
    "comment": "comment",
    "string": "string",
    "number": "number",
    "attribute": "decorator",
    "keyword": "keyword",
    "type": "type",
    "kernel": "function",
    "function": "function",
    "extern": "function",
    "constant": "enumMember",
    "extent": "parameter",
    "parameter": "parameter",
    "variable": "variable",
}
LEGEND = types.SemanticTokensLegend(sorted(set(COLOURS.values())), [])


def name_span(declaration: Declaration) -> Span:
    return Span(declaration.span.start, declaration.span.start + len(declaration.name))


def definition(names: Names, offset: int) -> types.Location | None:
    answer = names.answer
    token = answer.main.token_at(offset)
    if token and (start := answer.imports.get(token.span)):
        span = Span(start, start)
    else:
        found = names.resolve(token) if token else None
        span = name_span(found) if found else Span(0, 0)
    source = answer.source_of(span.start)
    return source.location(span) if source else None


def symbols(answer: Answer) -> list[types.DocumentSymbol]:
    main = answer.main
    return [
        types.DocumentSymbol(
            each.name,
            SYMBOLS[each.kind],
            main.range(Span(each.span.start, max(each.span.end, each.body.end))),
            main.range(name_span(each)),
            detail=each.kind,
        )
        for each in answer.declarations
        if each.kind in SYMBOLS and main.span.holds(each.span.start) and not each.scope.start
    ]


def kind_of(names: Names, token: Token) -> str:
    if token.kind != "name":
        return token.kind
    if declaration := names.resolve(token):
        return declaration.kind
    is_keyword = token.text in REFERENCE["keywords"] or token.text in REFERENCE["clauses"]
    return "keyword" if is_keyword else ""


def colours(names: Names) -> types.SemanticTokens:
    """For editors that read no TextMate grammar. Each place is given from the one before."""
    main = names.answer.main
    data: list[int] = []
    last = types.Position(0, 0)
    for token in main.tokens:
        colour = COLOURS.get(kind_of(names, token))
        if not colour:
            continue
        whole = main.range(token.span)
        for start, end in main.lines[whole.start.line : whole.end.line + 1]:
            part = main.range(Span(max(start, token.span.start), min(end, token.span.end)))
            lines = part.start.line - last.line
            column = part.start.character - (0 if lines else last.character)
            if length := part.end.character - part.start.character:
                data += [lines, column, length, LEGEND.token_types.index(colour), 0]
                last = part.start
    return types.SemanticTokens(data)

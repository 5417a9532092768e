"""What may be typed at the cursor: names, and the arguments of the call around it."""

import re
from typing import NamedTuple

from lsprotocol import types

from tilec.lsp._names import REFERENCE, Names
from tilec.lsp._query import Declaration
from tilec.lsp._source import Token

Kind = types.CompletionItemKind
KINDS = {
    "function": Kind.Function,
    "extern": Kind.Function,
    "constant": Kind.Constant,
    "type": Kind.TypeParameter,
}


class Call(NamedTuple):
    function: Declaration
    arguments: list[list[Token]]  # so far, without what they have in brackets


def markdown(text: str) -> types.MarkupContent | None:
    return types.MarkupContent(types.MarkupKind.Markdown, text) if text else None


def call_around(names: Names, offset: int) -> Call | None:
    """Goes by the tokens, since a call that is being typed does not parse."""
    main = names.answer.main
    before = [each for each in main.tokens[: main.count_before(offset)] if each.kind != "comment"]
    arguments: list[list[Token]] = [[]]
    depth = 0
    while before and before[-1].text not in (";", "{", "}"):
        token = before.pop()
        depth += (token.text in (")", "]")) - (token.text in ("(", "["))
        if depth < 0:
            callee = names.resolve(before[-1]) if before and token.text == "(" else None
            if callee and names.is_function(callee) and callee.span != before[-1].span:
                return Call(callee, arguments)
            depth, arguments = 0, [[token]]
        elif depth == 0 and token.text == ",":
            arguments.insert(0, [])
        elif depth == 0:
            arguments[0].insert(0, token)
    return None


def name_given(argument: list[Token]) -> str | None:
    texts = [token.text for token in argument[:3]]
    return texts[0] if texts[1:2] == ["="] and texts[2:] != ["="] else None


def argument_names(names: Names, offset: int) -> list[str]:
    """Those that are still to be given, if an argument starts here."""
    call = call_around(names, offset)
    if not call or [token.kind for token in call.arguments[-1]] not in ([], ["name"]):
        return []
    given = [name_given(argument) for argument in call.arguments[:-1]]
    left = names.parameter_names(call.function)[given.count(None) :]
    return [name for name in left if name not in given]


def completions(names: Names, offset: int) -> list[types.CompletionItem]:
    main = names.answer.main
    count = main.count_before(offset)
    token = main.tokens[count - 1] if count else None
    if token and token.span.holds(offset) and token.kind in ("comment", "string", "number"):
        return []
    if token and token.span.holds(offset) and token.text.startswith("@"):
        return [
            types.CompletionItem(name[1:], kind=Kind.Keyword, documentation=markdown(text))
            for name, text in REFERENCE["attributes"].items()
        ]
    found = [each[0] for name in names.by_name if (each := names.meanings(name, offset))]
    items = [
        types.CompletionItem(
            each.name,
            kind=KINDS.get(each.kind, Kind.Variable),
            detail=" ".join(names.heading(each).split()),
            documentation=markdown(names.documentation(each)),
            sort_text=("0" if each.scope.start else "2") + each.name,
        )
        for each in found
    ]
    items += [
        types.CompletionItem(f"{name} = ", kind=Kind.Field, filter_text=name, sort_text="1" + name)
        for name in argument_names(names, offset)
    ]
    return items + [
        types.CompletionItem(
            word, kind=Kind.Keyword, documentation=markdown(text), sort_text="2" + word
        )
        for word, text in (REFERENCE["keywords"] | REFERENCE["clauses"]).items()
    ]


def signature_help(names: Names, offset: int) -> types.SignatureHelp | None:
    call = call_around(names, offset)
    if not call:
        return None
    label = " ".join(names.heading(call.function).split())
    every = names.parameter_names(call.function)
    units, parameters, end = names.answer.main.codec.client_num_units, [], label.find("(")
    for name in every:
        if found := re.compile(rf"[(,] ?({name})\b").search(label, end):
            start, end = found.span(1)
            parameters.append(
                types.ParameterInformation((units(label[:start]), units(label[:end])))
            )
    named = name_given(call.arguments[-1])
    signature = types.SignatureInformation(
        label, markdown(names.documentation(call.function)), parameters
    )
    active = every.index(named) if named in every else len(call.arguments) - 1
    return types.SignatureHelp([signature], 0, active)

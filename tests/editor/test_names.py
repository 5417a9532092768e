"""Hover, definitions, completion, the outline and colours."""

import re
from pathlib import Path

import pytest
from language.test_docs import source_text

from harness import EXAMPLES

PROGRAM = """\
const WIDTH = 4 * 8;

// Scales *all* of `t`.
fn scaled(t, by = 2) {
    return t * by;
}

@tune(ROWS = [2, 4])
kernel rows<T = f16, ROWS = 2>(x: T[M, N], at: i32[M + 1], xs: [f32[_, N]]) -> (y: f32[M] = 0)
    grid(cdiv(M, ROWS))
{
    let t = load(x, [bid(0), 0], [ROWS, WIDTH]);
    let sum = sum(scaled(t, by = 3), axis = 1);
    for step in range(4) {
        let t = scaled(arange(ROWS)) < step;
        store(y, [0], sum + sum(t as i32));
    }
    let flipped, item = transpose(x[1:]), xs[0];
    store(y, [1], softmax(t)[0]);
}
"""


def test_hover(editor):
    editor.type(PROGRAM)
    for marked, expected in {
        "let $t = load": ["t: f16[2, 32]"],
        "sum($t as": ["t: bool[2]"],
        "softmax($t)": ["t: f16[2, 32]"],
        "$sum + sum": ["sum: f32[2]"],
        "sum $+ sum": ["sum + sum(t as i32): f32[2]"],
        "load($x": ["x: array f16[M, N]"],
        "$at:": ["at: array i32[M + 1]"],
        "$flipped": ["flipped: array f16[N, _]"],
        "$xs[0]": ["xs: list of f32[_, N]"],
        "$item": ["item: array f32[_, N]"],
        "[ROWS, $WIDTH]": ["WIDTH = 32"],
        "const $WIDTH": ["const WIDTH = 4 * 8"],
        "x: $T": ["T = f16"],
        "cdiv($M": ["M: i64"],
        "return $t": ["t: f16[2, 32]", "t: i64[2]"],
        "$scaled(t, by = 3": [
            "fn scaled(t, by = 2)",
            r"Scales \*all\* of `t`.",
            "scaled(t, by = 3): f16[2, 32]",
        ],
        "// $Scales": [],
        "\n$\n@tune": [],
    }.items():
        assert editor.hover(marked) == expected, marked
    signature, meaning, result = editor.hover("+ $sum(")
    assert (signature, result) == ("sum(t, axis = .., keepdims = ..)", "sum(t as i32): i32")
    assert meaning.startswith("The sum over an axis")
    assert editor.hover("$softmax")[0] == "fn softmax(t, axis = -1)"
    assert "candidate" in editor.hover("@$tune")[0]


def test_the_rest_is_known_while_one_statement_is_broken(editor):
    editor.type(PROGRAM.replace("let flipped,", "let flipped +"))
    assert len(editor.diagnostics()) == 1
    assert editor.hover("softmax($t)") == ["t: f16[2, 32]"]


def test_a_function_has_the_types_that_an_open_file_calls_it_with(editor, tmp_path):
    (tmp_path / "lib.tile").touch()
    editor.type("fn twice(v) { return v + v; }", "lib.tile")
    assert editor.hover("return $v", "lib.tile") == ["v"]
    editor.type('import "lib.tile";\nkernel k() grid(1) { let t = twice(ones([3], u8)); }')
    assert editor.diagnostics() == []
    assert editor.hover("return $v", "lib.tile") == ["v: u8[3]"]
    editor.close("main.tile")
    assert editor.hover("return $v", "lib.tile") == ["v"]


def test_definitions(editor):
    editor.type(PROGRAM)
    for use, declaration in {
        "softmax($t)": "$t = load",
        "sum($t as": "$t = scaled",
        "sum$ + sum": "$sum = sum",
        "< $step": "$step in",
        "$scaled(arange": "$scaled(t, by = 2",
        "$by = 3": "$by = 2",
        "[ROWS, $WIDTH]": "$WIDTH = 4",
        "f32[$M]": "$M, N]",
        "@tune($ROWS": "$ROWS = 2",
    }.items():
        assert editor.request("definition", use).range.start == editor.place(declaration), use
    assert editor.request("definition", "+ $sum(") is None


def test_definitions_in_other_files(editor, tmp_path):
    (tmp_path / "deep.tile").write_bytes(b"\xef\xbb\xbffn relu(v) { return v; }\r\n")
    (tmp_path / "near.tile").write_text('import "deep.tile";\n')
    editor.type('import "gone.tile";\nimport "near.tile";\nfn f(v) { return relu(gelu(v)); }')
    assert editor.request("definition", '"$near').uri == editor.uri("near.tile")
    assert editor.request("definition", '"$gone') is None
    found = editor.request("definition", "$relu")
    assert (found.uri, str(found.range)) == (editor.uri("deep.tile"), "0:3-0:7")

    found = editor.request("definition", "$gelu")
    library = Path(found.uri.removeprefix("file://")).read_text()
    assert library.split("\n")[found.range.start.line].startswith("fn gelu(")
    editor.type(library, found.uri)
    assert editor.diagnostics(found.uri) == []


def test_completion_offers_what_is_in_scope(editor):
    editor.type(PROGRAM.replace("        store(y, [0]", "        let z = st\n        store(y, [0]"))
    items = editor.completions("z = st$")
    assert {"step", "store", "scaled", "WIDTH", "M", "ROWS", "gelu", "bf16", "let"} <= set(items)
    assert not {"flipped", "by", "rows", "_philox", "z"} & set(items)
    assert items["t"].detail == "t: bool[2]"
    assert items["step"].sort_text < items["stack"].sort_text
    assert "step" not in editor.completions("$softmax")
    assert editor.completions("// Scal$") == {}
    assert {"tune", "unroll"} <= set(editor.completions("@$tune"))


def test_help_within_a_call_that_is_unfinished(editor):
    for call, offered, active in [
        ("load(x, [0, (1)], [2, $", [], "shape"),
        ("load(x, [0, 0], [2, 2], p$", ["pad = "], "pad"),
        ("sum(cat([t, t]), keepdims = true, $", ["axis = "], None),
        ("scaled(t, $", ["by = "], "by"),
        ("sort(t, descending = $", [], "descending"),
    ]:
        editor.type(PROGRAM.replace("softmax(t)[0]);", call.replace("$", "")))
        marked = "[1], " + call
        assert [name for name in editor.completions(marked) if "=" in name] == offered
        helped = editor.request("signatureHelp", marked)
        (signature,) = helped.signatures
        assert call.split("(")[0] + "(" in signature.label
        if active:
            assert (
                signature.label[slice(*signature.parameters[helped.active_parameter].label)]
                == active
            )


def test_every_built_in_name_has_documentation(editor):
    editor.type("@\nconst C = ;")
    items = editor.completions("= $;")
    keywords = re.findall(r'^"([a-z]+)" ', source_text("lang/lexer.l"), re.M)
    assert len(items) > 150
    assert {name for name, item in items.items() if not item.documentation} == set(keywords)
    known = re.search(r"known\[\] = \{(.*)\}", source_text("compiler/check/attribute.c"))
    assert set(editor.completions("@$")) == {"unroll", *re.findall(r"\w+", known[1])}


def test_the_outline(editor):
    editor.type(PROGRAM)
    found = [(each.name, each.range.end.line) for each in editor.request("documentSymbol")]
    assert found == [("WIDTH", 0), ("scaled", 5), ("rows", 19)]


def coloured(editor, text):
    editor.type(text)
    data = editor.request("semanticTokens/full").data
    kinds = editor.capabilities.semantic_tokens_provider.legend.token_types
    line = column = 0
    for lines, columns, length, kind, _ in zip(*[iter(data)] * 5, strict=True):
        line, column = line + lines, columns + (0 if lines else column)
        yield text.split("\n")[line][column : column + length], kinds[kind]


def test_colours(editor):
    text = '/* a\n b */ fn f(sum) { print("{}", sum(sum) as f16, 1.5e3); }'
    assert list(coloured(editor, text)) == [
        ("/* a", "comment"), (" b */", "comment"), ("fn", "keyword"), ("f", "function"),
        ("sum", "parameter"), ("print", "function"), ('"{}"', "string"), ("sum", "function"),
        ("sum", "parameter"), ("as", "keyword"), ("f16", "type"), ("1.5e3", "number"),
    ]  # fmt: skip


@pytest.mark.parametrize("folder", [".", "neural"])
def test_every_name_in_the_examples_is_understood(editor, folder):
    for path in (EXAMPLES / folder).glob("*.tile"):
        text = re.sub(r'import "', f'import "{path.parent}/', path.read_text())
        plain = re.sub(r'//.*|"[^"\n]*"|@\w+|\b\d[\w.]*(?<=e)[+-]\d+|\b\d[\w.]*', "", text)
        # Left over are `_`, and the names of the arguments of built-in functions.
        names = set(re.findall(r"\b[A-Za-z]\w*\b(?! = )", plain))
        assert names <= {word for word, _ in coloured(editor, text)}, path
        assert editor.diagnostics() == [], path

"""Errors as you type, the findings of --stats, and the settings that bear on them."""

import re

import pytest

from harness import EXAMPLES, run_tilec
from harness.paths import TESTS

ERROR, WARNING, INFORMATION = 1, 2, 3


def kernel(body, head="kernel k(x: f32[N]) -> (y: f32[N] = 0) grid(1)"):
    return f"{head} {{\n    {body}\n}}\n"


def test_errors_come_and_go_with_the_text(editor):
    editor.type(kernel("let t = laod(x, [0], [8]);"))
    (error,) = editor.diagnostics()
    assert (error.range.start, error.range.end) == (editor.place("$laod"), editor.place("laod$"))
    assert error.severity == ERROR
    assert re.fullmatch(r".*`laod`.*\nhelp: .*`load`.*", error.message)
    editor.type(kernel("let t = load(x, [0], [8])"))
    assert ["`;`" in each.message for each in editor.diagnostics()] == [True]
    editor.type(kernel("y[0] = x[-1];"))
    assert [each.severity for each in editor.diagnostics()] == [WARNING]
    editor.type(kernel("static_print(x);"))
    assert [(x.severity, x.message) for x in editor.diagnostics()] == [(INFORMATION, "x: f32[_]")]
    editor.type(kernel("y[0] = x[0];"))
    assert editor.diagnostics() == []


def test_fast_typing_ends_with_the_last_text(start):
    editor = start()
    text = kernel("store(y, [0], load(x, [0], [8]) + wrong);")
    for length in range(len(text) + 1):
        editor.type(text[:length])
    assert ["`wrong`" in each.message for each in editor.diagnostics()] == [True]
    versions = [each.version for each in editor.published[editor.uri("main.tile")]]
    assert versions == sorted(versions) and versions[-1] == len(text) + 1
    editor.close("main.tile")
    assert editor.diagnostics() == []


def test_it_finds_what_the_command_finds(editor):
    for path in sorted(TESTS.glob("language/errors/*.tile")):
        printed = run_tilec("check", path).stderr
        expected = re.findall(
            r"^\S+?errors/\w+\.tile:(\d+):\d+: (?:error|warning): (.*)", printed, re.M
        )
        editor.type(path.read_text(), path.as_uri())
        found = editor.diagnostics(path.as_uri())
        got = [(str(each.range.start.line + 1), each.message.split("\n")[0]) for each in found]
        # The editor takes a sample in the place of a type that arrays would give.
        assert expected and set(expected) - set(got) <= {("1", "`T` has no value")}, path


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8"])
def test_places_in_any_script_and_with_any_line_ends(start, encoding):
    editor = start(encoding=encoding, stats=False)
    text = kernel('/* é\u2028\f */\n    print("😀 é"); let v = 1 as u8; let w = v + oops;')
    for variant in text, "\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", "\r"):
        editor.type(variant)
        assert [each.range.start for each in editor.diagnostics()] == [editor.place("$oops")]
        assert editor.hover("$v + oops") == ["v: u8 = 1"]


def test_text_that_is_no_program(editor):
    for text, place in ("kernel \0", 7), ("// \ud800\n\\", 0), ("/* open", 0):
        editor.type(text)
        assert editor.diagnostics()[0].range.start.character == place
        assert editor.request("semanticTokens/full") is not None
    editor.type(" " * (5 << 20))
    assert "4 MiB" in editor.diagnostics()[0].message
    editor.type("")
    assert editor.diagnostics() == []


def test_imports_are_read_as_the_editor_has_them(editor, tmp_path):
    (tmp_path / "my lib.tile").write_text("fn twice(v) { return 2 * v; }\n")
    (tmp_path / "other.tile").write_text("const C = 1;\n")
    editor.type('import "other.tile";\nimport "my lib.tile";\n' + kernel("y[0] = twice(x[0]);"))
    assert editor.diagnostics() == []

    editor.type("fn twice(v) { return 2 * w; }\n", "my lib.tile")
    (error,) = editor.diagnostics()
    assert error.range.start == editor.place("$twice(x") and "my lib.tile:1: " in error.message
    cause = error.related_information[0].location
    assert (cause.uri, cause.range.start) == (
        editor.uri("my lib.tile"),
        editor.place("$w;", "my lib.tile"),
    )

    editor.type("fn twice(v) { return 2 * ; }\n", "my lib.tile")
    assert [each.range.start for each in editor.diagnostics()] == [editor.place('$"my lib')]
    editor.close("my lib.tile")
    assert editor.diagnostics() == []


def test_settings(editor, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/sizes.tile").write_text("const HALF = 4;\n")
    head = 'import "sizes.tile";\nkernel k<T, W, ON = false>(x: T[N]) grid(1)'
    editor.type(kernel("let t = load(x, [0], [W * HALF]); static_assert(ON);", head), "untitled:1")
    assert "cannot find" in editor.diagnostics("untitled:1")[0].message

    editor.configure(stats=False, includeDirs=["include"])
    lacking = editor.diagnostics("untitled:1")[0]
    assert lacking.severity == WARNING and "`T` is f32, `W` is unknown" in lacking.message

    editor.configure(stats=False, includeDirs=["include"], defines={"T": "f16", "W": 8, "ON": True})
    assert editor.diagnostics("untitled:1") == []
    assert editor.hover("$t = load", "untitled:1") == ["t: f16[32]"]

    editor.configure(includeDirs="include")
    editor.configure(include=["include"])
    assert editor.diagnostics("untitled:1") == []
    assert "has no setting `include`" in editor.shown.pop()
    assert "must be a list" in editor.shown.pop()


def test_findings_stand_at_their_lines(start, tmp_path):
    editor = start(arch="sm_90a")
    text = "@stages(3)\n" + kernel(
        """let i = arange(1024);
        store(y, [0], gather(x, [i * i]));
        store(y, [1], load_at(x, [1], [1024]));""",
        "kernel k(x: f32[N]) -> (y: f32[N]) grid(1)",
    )
    (tmp_path / "main.tile").write_text(text)
    printed = run_tilec(
        "main.tile", "--stats", "--arch", "sm_90a", "--entries", "usual", cwd=tmp_path
    ).stdout
    expected = re.findall(r"^  main.tile:(\d+): (.*)", printed.split("any arrays")[0], re.M)
    assert len({line for line, _ in expected}) > 1

    editor.type(text)
    found = editor.findings()
    assert [(str(each.range.start.line + 1), each.message) for each in found] == expected
    assert {each.severity for each in found} == {INFORMATION}


def test_hover_shows_paths_and_resources_once_compiled(start):
    editor = start(arch="sm_90a")
    editor.type((EXAMPLES / "matmul.tile").read_text())
    assert editor.findings() == []
    assert any("wgmma" in line for line in editor.hover("$dot("))
    assert any(line.startswith("load a bf16[128, 64]: TMA") for line in editor.hover("$load(a"))
    assert any("bytes of shared memory" in line for line in editor.hover("$matmul<"))


def test_what_stops_a_compile(start):
    editor = start(arch="sm_80")
    editor.type("extern fn f(v: f32) -> f32;\n" + kernel("y[0] = f(x[0]);"))
    assert [(each.severity, "`f`" in each.message) for each in editor.findings()] == [
        (WARNING, True)
    ]
    editor.type(kernel("store(y, [0], sort(load(x, [0], [1 << 20])));"))
    assert [each.severity for each in editor.findings()] == [WARNING]
    editor.configure(arch="sm_1")
    editor.type(kernel("y[0] = x[0];"))
    assert ["sm_1" in each.message for each in editor.findings()] == [True]

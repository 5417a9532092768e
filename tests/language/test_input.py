"""Source as people save it, imports, definitions, and the form of messages."""

import os
import pty
import subprocess

import pytest

from harness import TILEC, environment, run_tilec

SOURCE = """\
/* Größe, 大小, размер
   and 🙂. */
kernel k<TILE = 32>(x: f32[N + 1]) -> (y: f32[N // the same
        * 1])
    grid(cdiv(N, TILE))
    require(N > 0 &&
        N < 1000)
{
    assert(N != 7);
    print("é {} \\"%s\\n", N);  // مرحبا
    store(y, [bid(0)], load(x, [bid(0)], [TILE]));
}
"""


def compile_bytes(folder, data, *arguments):
    (folder / "k.tile").write_bytes(data)
    return run_tilec("k.tile", "--arch", "sm_80", "-o", "-", *arguments, cwd=folder)


def check_files(folder, files, *arguments):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return run_tilec("check", "main.tile", *arguments, cwd=folder)


def test_every_way_of_saving_gives_the_same_ptx(tmp_path):
    plain = compile_bytes(tmp_path, SOURCE.encode())
    assert plain.returncode == 0, plain.stderr
    for text in [
        "\ufeff" + SOURCE,
        SOURCE.replace("\n", "\r\n"),
        SOURCE.replace("\n", "\r"),
        SOURCE.replace("    ", "\t"),
        SOURCE.replace("\n", " \t\n"),
        SOURCE.rstrip(),
        SOURCE + "// no line break",
    ]:
        assert compile_bytes(tmp_path, text.encode()).stdout == plain.stdout


@pytest.mark.parametrize(
    "encoding, message",
    [
        ("utf-16", "k.tile is encoded as UTF-16"),
        ("utf-16-be", "k.tile is encoded as UTF-16"),
        ("utf-16-le", "k.tile is encoded as UTF-16"),
        ("utf-32", "k.tile is encoded as UTF-32"),
        ("latin-1", "k.tile:10:12: error: this string is not valid UTF-8"),
    ],
)
def test_other_encodings_are_named(tmp_path, encoding, message):
    result = compile_bytes(tmp_path, SOURCE.encode(encoding, "replace"))
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_message_shows_its_line_and_place(tmp_path, newline):
    lines = ["\ufeffkernel k() {", '\tprint("大{}", missing);', "}"]
    result = compile_bytes(tmp_path, newline.join(lines).encode())
    assert result.stderr.splitlines() == [
        "k.tile:2:15: error: unknown name `missing`",
        '    2 |     print("大{}", missing);',
        "      |                   ^~~~~~~",
    ]


def test_a_message_is_short_and_cannot_command_the_terminal():
    source = f"kernel k() {{ /* {'x' * 5000} \x1b[2J */ missing(); /* {'y' * 5000} */ }}"
    result = run_tilec("check", "-", input=source)
    assert "missing();" in result.stderr and "\x1b" not in result.stderr
    assert len(result.stderr) < 500


def test_a_comment_that_never_ends():
    result = run_tilec("check", "-", input="kernel k() {\n  /* /* */ /* }")
    assert result.stderr.count("error") == 1
    assert ":2:12: error: this comment never ends" in result.stderr


def test_colour_on_a_terminal(tmp_path):
    (tmp_path / "k.tile").write_text("kernel k() { missing(); }")
    reader, terminal = pty.openpty()
    env = environment(TERM="xterm")
    env.pop("NO_COLOR", None)
    subprocess.run([TILEC, "check", tmp_path / "k.tile"], stderr=terminal, env=env, check=False)
    assert b"\x1b[1;31merror" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)


def test_the_syntax_tree():
    source = "fn f(a, b = 1.5) { let mut x = a * 2 + -b[1:] as f16; }"
    result = run_tilec("-", "--emit", "ast", "-o", "-", input=source)
    assert [line.strip() for line in result.stdout.splitlines()[1:]] == [
        "fn f",
        "parameters",
        "named a",
        "named b",
        "float 1.5",
        "block",
        "let",
        "name x (mut)",
        "values",
        "chain",
        "name a",
        "link *",
        "integer 2",
        "link +",
        "cast",
        "unary -",
        "subscript",
        "name b",
        "slice",
        "low",
        "integer 1",
        "name f16",
    ]


def test_imports_are_found_in_order_and_read_once(tmp_path):
    files = {
        "main.tile": """
            import "sub/a.tile"; import "near.tile"; import "far.tile"; import "./sub/../near.tile";
            fn hidden() { return 1; }
            kernel k(x: f32[ROWS]) require(ROWS > 0) {
                static_assert(NEAR == 1 && FAR == 2 && DEEP == 3 && hidden() == 1 && own() == 2);
                let last = x[ROWS - 9];  // no warning: an imported constant is no extent
            }""",
        "near.tile": "const NEAR = 1; kernel imported() { }",
        "first/near.tile": "const NEAR = 0;",
        "first/far.tile": "const FAR = 2; const ROWS = 8;",
        "second/far.tile": "const FAR = 0;",
        "sub/a.tile": 'import "b.tile"; fn hidden() { return 2; } fn own() { return hidden(); }',
        "sub/b.tile": 'import "../near.tile"; const DEEP = NEAR + 2;',
    }
    result = check_files(tmp_path, files, "-I", "first", "-I", "second")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "files, message",
    [
        ({"main.tile": 'import "main.tile";'}, "main.tile:1:8: error: import cycle"),
        (
            {"main.tile": 'import "a.tile";', "a.tile": '\nimport "main.tile";'},
            "a.tile:2:8: error: import cycle: main.tile imports itself",
        ),
        ({"main.tile": 'import "no.tile";'}, 'main.tile:1:8: error: cannot find "no.tile"'),
        ({"main.tile": 'import ".";'}, 'cannot find "."'),
        ({"main.tile": 'import "a.tile";', "a.tile": "fn"}, "a.tile:1:3: error: expected a name"),
        (
            {
                "main.tile": 'import "a.tile"; import "b.tile"; const C = X;',
                "a.tile": "const X = 1;",
                "b.tile": "const X = 2;",
            },
            "`X` is defined in two imported files",
        ),
        (
            {"main.tile": 'import "a.tile"; const X = 1;', "a.tile": "const Y = X;"},
            "it is defined in main.tile, which this file does not import",
        ),
    ],
)
def test_wrong_imports(tmp_path, files, message):
    result = check_files(tmp_path, files)
    assert result.returncode == 1
    assert message in result.stderr


GENERIC = """
kernel k<T = f32, D = 8, HALF = D / 2, S = 1.0, C = false>(x: T[N]) {
    static_assert(false);
}"""


@pytest.mark.parametrize(
    "definition, message",
    [
        ("T=bf16", "with T = bf16, D = 8, HALF = 4, S = 1.0, C = false"),
        ("D=4*16", "D = 64, HALF = 32,"),
        ("S=2", "S = 2.0,"),
        ("S=-1e-5", "S = -1e-05,"),
        ("C=1", "C = true"),
        ("C=2", "`C` takes `true` or `false`, not the integer 2"),
        ("D=1.5", "`D` takes an integer, not the float 1.5"),
        ("T=4", "`T` takes a type, not the integer 4"),
        ("T=float16", "the 16-bit floats are `f16` and `bf16`"),
        ("D=4 4", "<value of D>:1:3: error: expected an operator, found `4`"),
        ("HALV=1", "`HALV` is not a compile-time parameter"),
    ],
)
def test_definitions(definition, message):
    result = run_tilec("check", "-", "-D", definition, input=GENERIC)
    assert result.returncode == 1
    assert message in result.stderr

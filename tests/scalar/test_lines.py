"""With -g, each instruction is attributed to its line, and the code stays as it was."""

import re
import subprocess

import pytest

from harness import PTXAS, run_tilec

HELPER = 'my "é" helper.tile'


@pytest.fixture
def compile_with(tmp_path):
    (tmp_path / HELPER).write_text("\n\n\n\nfn root(x) { return sqrt(x); }")
    (tmp_path / "main.tile").write_text(r"""import "my \"é\" helper.tile";
        kernel k(x: mut f32[N]) grid(1) {
            let t = root(load(x, [0], [128]));
            store(x, [0], exp(t));
        }""")

    def compile_to_ptx(*options):
        result = run_tilec("main.tile", "--arch", "sm_90a", "-o", "-", *options, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return compile_to_ptx


def places_of(ptx, opcode):
    files = dict(re.findall(r'\.file\s+(\d+) "(.*)"', ptx))
    before = [ptx[: found.start()] for found in re.finditer(re.escape(opcode), ptx)]
    latest = [re.findall(r"\.loc\s+(\d+) (\d+)", text)[-1] for text in before]
    return {(re.search(r"\w+\.tile$", files[file])[0], int(line)) for file, line in latest}


def test_instructions_have_their_lines(compile_with):
    ptx = compile_with("-g")
    assert places_of(ptx, "ex2.approx") == {("main.tile", 4)}
    assert places_of(ptx, "sqrt.rn") == {("helper.tile", 5)}


def test_the_code_is_unchanged(compile_with):
    def opcodes(ptx):
        return re.findall(r"^\s+(?:@\S+ )?([a-z][\w.]*)\s.*;$", ptx, re.MULTILINE)

    plain, with_lines = compile_with(), compile_with("-g")
    assert ".loc\t" not in plain
    assert "\n.target sm_90a\n" in with_lines
    assert opcodes(with_lines) == opcodes(plain) != []


@pytest.mark.skipif(not PTXAS, reason="needs ptxas")
def test_ptxas_accepts_any_file_name(compile_with, tmp_path):
    (tmp_path / "out.ptx").write_text(compile_with("-g"))
    subprocess.run([PTXAS, "-arch", "sm_90a", "out.ptx"], cwd=tmp_path, check=True)

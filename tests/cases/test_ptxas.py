"""What ptxas makes of the examples at their default parameters, and what compiling costs."""

import functools
import importlib.metadata
import re
import subprocess
import sys

import pytest
from cases.test_fuzzed import HIGH_HALVES, KEPT_LEFT, KEPT_LEFT_SHAPES, REPEATED_ROWS

from harness import EXAMPLES, PTXAS, TILEC, run_tilec
from harness.paths import SANITIZER_RUNTIME

pytestmark = pytest.mark.skipif(bool(SANITIZER_RUNTIME), reason="these are for the plain build")
needs_ptxas = pytest.mark.skipif(not PTXAS, reason="needs ptxas")

ARCHITECTURES = ["sm_80", "sm_90a"]
FAMILIES = ["sm_89", "sm_90", "sm_100a", "sm_110a", "sm_120a"]
OTHERS = ["sm_86", "sm_87", "sm_89", "sm_90"] + [
    f"sm_{number}{suffix}" for number in (100, 103, 110, 120, 121) for suffix in ("", "f", "a")
]
MAIN = ["add", "softmax", "layernorm", "matmul", "attention"]
INSTANCES = {"linear": ("--instances", "TILE=16032,128128")}
# Those that need the user's device code have tests of their own.
SOURCES = [
    path
    for path in sorted(EXAMPLES.rglob("*.tile"))
    if re.search(r"^kernel ", path.read_text(), re.MULTILINE)
    and "extern fn" not in path.read_text()
]


@functools.cache
def ptxas_help():
    return subprocess.run([PTXAS, "--help"], capture_output=True, text=True, check=True).stdout


def assemble(source, arch, folder, *options):
    if f"'{arch}'" not in ptxas_help():
        pytest.skip(f"this ptxas is older than {arch}")
    ptx = folder / "kernel.ptx"
    options += INSTANCES.get(source.stem, ())
    compiled = run_tilec(source, "--arch", arch, "-o", ptx, "--entries", "usual", *options)
    assert compiled.returncode == 0 and not compiled.stderr, compiled.stderr
    command = [PTXAS, "-v", f"-arch={arch}", ptx, "-o", folder / "kernel.cubin"]
    assembled = subprocess.run(command, capture_output=True, text=True, check=False)
    assert assembled.returncode == 0, assembled.stderr
    return assembled.stdout + assembled.stderr


@needs_ptxas
@pytest.mark.parametrize(
    ("source", "arch"),
    [(source, arch) for source in SOURCES for arch in ARCHITECTURES]
    + [(EXAMPLES / f"{name}.tile", arch) for name in MAIN for arch in FAMILIES],
    ids=lambda value: getattr(value, "stem", value),
)
def test_examples_assemble_cleanly(source, arch, tmp_path):
    report = assemble(source, arch, tmp_path)
    entries = re.findall(r"properties for (\S+)\n.* (\d+) bytes spill stores", report)
    assert entries, report
    assert {name: spill for name, spill in entries if spill != "0"} == {}
    assert not re.search("Performance Loss|is injected|warning", report), report


@needs_ptxas
@pytest.mark.parametrize("arch", ["sm_80", "sm_86"])
def test_a_load_of_whole_lines_raises_the_version_of_ptx(arch, tmp_path):
    assemble(EXAMPLES / "basics/transpose.tile", arch, tmp_path, "-DT=f16", "-DTILE=32")
    assert "L2::128B" in (tmp_path / "kernel.ptx").read_text()


@needs_ptxas
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_examples_assemble_for_the_other_gpus(source, tmp_path, pytestconfig):
    """Each takes the next of them, or with --thorough all."""
    in_turn = [OTHERS[SOURCES.index(source) % len(OTHERS)]]
    for arch in OTHERS if pytestconfig.getoption("thorough") else in_turn:
        report = assemble(source, arch, tmp_path)
        assert f"for '{arch}'" in report and not re.search("Performance Loss|warning", report), (
            report
        )


@needs_ptxas
def test_the_default_entries_assemble_together(tmp_path):
    report = assemble(EXAMPLES / "softmax.tile", "sm_90a", tmp_path, "--entries", "default")
    assert report.count("Compiling entry function") > 6


@needs_ptxas
@pytest.mark.parametrize("rows", [64, 192])
def test_a_wgmma_fits_the_registers_at_entry(rows, tmp_path):
    report = assemble(EXAMPLES / "matmul.tile", "sm_90a", tmp_path, f"-DBM={rows}", "-DBK=32")
    assert "Used 128 registers" in report


def test_integer_extremes_get_no_operand_that_may_be_negated(tmp_path):
    """Fused by ptxas, they would lose a negation."""
    source = tmp_path / "k.tile"
    source.write_text("""kernel k(x: i32[N]) -> (y: i32[]) grid(1) {
        let t = -load(x, [0], [256]);
        y[] = min(t) + max(maximum(t, 0)) + min(t as u32) as i32;
    }""")
    ptx = run_tilec(source, "--arch", "sm_90a", "-o", "-").stdout
    negated = set(re.findall(r"neg\.s32\s+(%r\d+)", ptx.split(".entry")[1]))
    extremes = re.findall(
        r"(?:min|max)(?:\.relu)?\.[su]32\s+\S+ (\S+), (\S+);", ptx.split(".entry")[1]
    )
    assert len(negated) == 8 and len(extremes) > 21
    assert not negated & {operand for pair in extremes for operand in pair}


@pytest.mark.parametrize("arch", ["sm_80", *FAMILIES, "sm_90a"])
def test_a_high_half_is_taken_by_a_shift(arch, tmp_path):
    """If it is unpacked, ptxas moves a later factor into the product."""
    (tmp_path / "k.tile").write_text(HIGH_HALVES)
    ptx = run_tilec(tmp_path / "k.tile", "--arch", arch, "-o", "-").stdout
    assert "shr.u64 shifted" in ptx and not re.search(r"mov\.b64\s+\{", ptx)


def disassemble(cubin):
    for wheel in importlib.metadata.distributions(name="nvidia-cuda-nvdisasm"):
        (program,) = (file.locate() for file in wheel.files if file.name == "nvdisasm")
        return subprocess.check_output([program, "--print-code", cubin], text=True)
    return pytest.skip("needs nvidia-cuda-nvdisasm")


@needs_ptxas
@pytest.mark.parametrize(("hint", "m", "d"), KEPT_LEFT_SHAPES)
def test_ptxas_keeps_a_left_operand_for_the_next_iteration(hint, m, d, tmp_path):
    (tmp_path / "k.tile").write_text(KEPT_LEFT.format(hint=hint, m=m, d=d))
    assemble(tmp_path / "k.tile", "sm_90a", tmp_path)
    code = disassemble(tmp_path / "kernel.cubin")
    lefts = re.findall(r"HGMMA\S+ R\d+, (R\d+),", code)[: 2 * d // 16]
    assert len(set(lefts)) == 2 * d // 16, "the second dot's operand overwrites the first's"


@needs_ptxas
def test_a_product_that_two_warpgroups_repeat_has_its_registers(tmp_path):
    (tmp_path / "k.tile").write_text(REPEATED_ROWS)
    assert "Performance Loss" not in assemble(tmp_path / "k.tile", "sm_90a", tmp_path)


@pytest.mark.parametrize(
    "name, arch, instructions",
    [
        ("add", "sm_80", [r"ld\.global\S*\.(v4\.[bfu]32|v2\.[bu]64)"]),
        ("softmax", "sm_80", [r"shfl\.sync"]),
        ("matmul", "sm_80", [r"\bmma\.sync", "ldmatrix", r"cp\.async\.c[ag]"]),
        ("matmul", "sm_90a", [r"wgmma\.mma_async", r"cp\.async\.bulk\.tensor", "setmaxnreg"]),
        ("attention", "sm_90a", [r"wgmma\.mma_async", r"cp\.async\.bulk\.tensor"]),
    ],
)
def test_the_tuned_paths_are_taken(name, arch, instructions):
    ptx = run_tilec(EXAMPLES / f"{name}.tile", "--arch", arch, "-o", "-").stdout
    assert [pattern for pattern in instructions if not re.search(pattern, ptx)] == []


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("name", MAIN)
def test_compiling_takes_under_200_mb(name, arch):
    # A process inherits its parent's peak, so the command is started from a small one.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [TILEC, EXAMPLES / f"{name}.tile", "--arch", arch, "-o", "-"]
    output = subprocess.check_output([sys.executable, "-S", "-c", measure, *command], text=True)
    assert int(output.split()[-1]) * 1024 < 200e6

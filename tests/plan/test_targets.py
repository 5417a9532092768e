"""What each GPU gets: its instructions, its limits, and the suffix that was asked for."""

import re

import pytest
from python.support import python

from harness import EXAMPLES, ROOT, environment, run_tilec

MATMUL, ATTENTION = EXAMPLES / "matmul.tile", EXAMPLES / "attention.tile"
VARIANTS = ROOT / "tests/bench/kernels/matmul_variants.tile"
BLACKWELL = [f"sm_{n}{suffix}" for n in (100, 103, 110, 120, 121) for suffix in ("", "f", "a")]


def compiled(source, arch, *options):
    result = run_tilec(source, "--arch", arch, "--entries", "usual", "-o", "-", *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("source", "arch"),
    [(MATMUL, arch) for arch in ["sm_90", *BLACKWELL]]
    + [(ATTENTION, arch) for arch in ["sm_90", "sm_100a", "sm_120"]],
    ids=lambda value: getattr(value, "stem", value),
)
def test_dots_get_tma_a_producer_and_mma_sync(source, arch):
    ptx = compiled(source, arch)
    assert f"\n.target {arch}\n" in ptx
    assert re.search(r"cp\.async\.bulk\.tensor\S*mbarrier", ptx) and "mma.sync" in ptx
    assert not re.search("wgmma|tcgen05|multicast", ptx)
    has_suffix = arch[-1] in "af"
    assert ("setmaxnreg" in ptx) == has_suffix
    assert f'usual" threads {384 if has_suffix else 288} ' in ptx


@pytest.mark.parametrize(
    ("arch", "kib"),
    [("sm_80", 99), ("sm_86", 99), ("sm_87", 163), ("sm_89", 99), ("sm_90", 227)]
    + [(arch, 99 if arch.startswith("sm_12") else 227) for arch in BLACKWELL[::2]],
)
def test_the_stages_fill_the_shared_memory(arch, kib):
    shared = int(re.search(r'usual" threads \d+ shared (\d+)', compiled(MATMUL, arch))[1])
    assert 0 <= kib * 1024 - shared < 48 * 1024  # the size of one more stage


@pytest.mark.parametrize(("arch", "produces"), [("sm_100", False), ("sm_100f", True)])
def test_a_producer_does_not_take_registers_that_the_tiles_need(arch, produces):
    report = run_tilec(
        ATTENTION, "-DBN=176", "--arch", arch, "--entries=usual", "--stats", "-o", "/dev/null"
    )
    assert ("of them produce" in report.stdout) == produces
    assert ("would leave the tiles too few registers" in report.stdout) != produces


@pytest.mark.parametrize(
    ("arch", "is_native"), [("sm_86", False), ("sm_89", True), ("sm_100a", True), ("sm_120", True)]
)
def test_f8_dots_have_their_own_instruction_from_ada_on(arch, is_native):
    ptx = compiled(VARIANTS, arch, "--kernel=converted", "-DA=f8e4m3", "-DBN=64")
    assert set(re.findall(r"mma\.sync\S*f32\.(\w+)\.", ptx)) == {"e4m3" if is_native else "f16"}


@pytest.mark.parametrize("arch", ["sm_80a", "sm_89f", "sm_90f", "sm_100af", "sm_120b", "sm_130"])
def test_a_suffix_that_does_not_exist_is_refused(arch):
    result = run_tilec(MATMUL, "--arch", arch, "-o", "-")
    assert result.returncode and f"`{arch}` is not a known architecture" in result.stderr


@pytest.mark.parametrize(
    ("gpu", "target"), [("sm_87", "sm_87"), ("sm_103", "sm_103a"), ("sm_120", "sm_120a")]
)
def test_the_default_is_the_best_for_the_gpu(gpu, target):
    ptx = run_tilec(EXAMPLES / "add.tile", "-o", "-", env=environment(gpu)).stdout
    assert f"\n.target {target}\n" in ptx


@pytest.mark.parametrize(
    ("arch", "gpu", "refusal"),
    [
        ("sm_80", "sm_121", None),
        ("sm_90", "sm_110", None),
        ("sm_100f", "sm_103", None),
        ("sm_120f", "sm_121", None),
        ("sm_90", "sm_120", "bytes of shared memory"),
        ("sm_100a", "sm_103", "compiled for sm_100a"),
        ("sm_100f", "sm_110", "compiled for sm_100f"),
        ("sm_103f", "sm_100", "compiled for sm_103f"),
    ],
)
def test_a_file_runs_where_its_target_does(arch, gpu, refusal, tmp_path):
    (tmp_path / "k.ptx").write_text(compiled(MATMUL, arch))
    script = """import sys, ml_dtypes, numpy, tilec
a = tilec.to_device(numpy.ones((64, 64), ml_dtypes.bfloat16))
try:
    print(numpy.unique(numpy.asarray(tilec.load(sys.argv[1]).matmul(a, a))))
except tilec.Error as error:
    print(error)"""
    assert (refusal or "[64]") in python("-c", script, tmp_path / "k.ptx", simulate=gpu)

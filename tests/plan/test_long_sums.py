"""That the kernels of cases/test_long_sums.py take the paths that they are there to test."""

import re
import subprocess
import sys

import pytest
from cases import test_long_sums as cases
from plan.test_overlaps import written

from harness import environment, run_tilec

SHOW = """
import sys, tilec
(kernel,) = tilec.compile(sys.argv[1])
def S(dtype, *shape): return tilec.ArraySpec(shape, dtype)
print(eval(f"kernel.emit(sys.argv[3], {sys.argv[2]})"))
"""


def statistics(source, arguments, arch="sm_90", stage="stats", **more):
    """For a launch on a GPU with 132 multiprocessors."""
    variables = environment(arch, python=True, TILE_SIM_SMS=132, **more)
    command = [sys.executable, "-c", SHOW, source, arguments, stage]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout


def product(m, k):
    return f"S('f16', {m}, {k}), S('f16', {k}, 64), S('f32', 64), S('i32'), BM=64, BN=64"


def members(text):
    found = re.search(r"a cluster of (\d) that shares the loop", text)
    return int(found[1]) if found else 1


@pytest.mark.parametrize(
    ("blocks", "k", "expected"),
    [(1, 32768, 8), (16, 32768, 6), (32, 32768, 3), (66, 32768, 2), (67, 32768, 1), (1, 2048, 1)],
)
def test_members_fill_the_gpu(blocks, k, expected):
    assert members(statistics(cases.PRODUCT, product(64 * blocks, k))) == expected


def test_members_keep_the_producer():
    text = statistics(cases.PRODUCT, product(64, 8192))
    assert members(text) > 1 and text.count("TMA into a ring") == 2


def test_a_gpu_without_clusters_does_not_split():
    assert members(statistics(cases.PRODUCT, product(64, 32768), "sm_80")) == 1


def test_splitting_can_be_switched_off():
    assert members(statistics(cases.PRODUCT, product(64, 32768), TILE_SPLIT=0)) == 1


def test_a_stream_in_few_blocks_loads_further_ahead():
    def stages(blocks):
        source = cases.COLUMNS.format(step="acc * 2 + sum(tile, axis = 0)")
        arrays = f"S('f32', 16384, {32 * blocks}), S('f32', {32 * blocks}), BM=128, BN=32"
        return int(re.search(r"stages (\d+)", statistics(source, arrays))[1])

    assert stages(132) > stages(133)


def test_sums_without_dots_are_shared():
    assert members(statistics(cases.MOMENTS, "S('f32', 2, 1 << 20), 1")) == 8


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("acc += dot", "atomic_add(calls, [], 1); acc += dot", "comes before its end"),
        ("acc += dot", "acc = acc * 0.5 + dot", "more than add to totals"),
        ("relu(acc)", "dot(acc as f16, load(b, [0, 0], [BN, BN]))", "a dot after it"),
    ],
)
def test_what_members_could_not_share(old, new, reason):
    source = cases.PRODUCT.replace(old, new)
    text = statistics(source, product(64, 32768))
    assert members(text) == 1 and re.search(f":5: most of the GPU is idle.*{reason}", text)
    assert "idle" not in statistics(source, product(64 * 132, 32768))
    assert "idle" not in statistics(source, product(64, 1024))


def test_members_would_repeat_an_earlier_effect():
    source = cases.PRODUCT.replace("let mut acc", "atomic_add(calls, [], 1); let mut acc")
    assert members(statistics(source, product(64, 32768))) == 1


def test_a_sparse_launch_has_deeper_rings():
    calls = (product(16 * blocks, 1024).replace("BM=64", "BM=16") for blocks in (132, 133))
    few, many = (statistics(cases.PRODUCT, call) for call in calls)
    stages = [int(re.search(r"stages (\d+)", text)[1]) for text in (few, many)]
    assert stages[0] > stages[1]


def meetings_in_loops(source, folder, *options):
    """The reductions within loops whose results more threads hold than their operands."""
    path, defines = written(folder, source), [f"-D{each}" for each in options]
    plan = run_tilec(path, "--arch", "sm_90a", "--after", "defer-reductions", "-o", "-", *defines)
    results = re.findall(r"^    +%.* = reduce .* lanes ([^>]*)>", plan.stdout, re.MULTILINE)
    assert results, plan.stderr
    return sum("-" in threads for threads in results)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("acc + sum(tile, axis = 0)", 0),
        ("maximum(acc, max(tile, axis = 0))", 0),
        ("(acc + sum(tile, axis = 0)) * 3 + 1", 0),
        ("acc + max(tile, axis = 0)", 1),
    ],
)
def test_threads_meet_after_the_loop(step, expected, tmp_path):
    source = cases.COLUMNS.format(step=step)
    assert meetings_in_loops(source, tmp_path, "T=i32", "BM=64", "BN=64") == expected


def test_threads_meet_after_a_nest(tmp_path):
    assert meetings_in_loops(cases.NESTED, tmp_path) == 0


def test_only_a_finite_factor_scales_partial_sums(tmp_path):
    assert meetings_in_loops(cases.ONLINE, tmp_path) == 1  # for the maximum
    assert meetings_in_loops(cases.SCALED, tmp_path) == 1
    assert meetings_in_loops("@fast " + cases.SCALED, tmp_path) == 0

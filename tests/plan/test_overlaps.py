"""That the kernels of cases/test_overlaps.py take the paths that they are there to test."""

import re

import pytest
from cases import test_overlaps as cases
from plan.test_flat_paths import plan_for
from plan.test_paths import count

from harness import EXAMPLES, run_tilec

PATHS = {
    "ROW_SUMS": "prefetch x f16[512]: into the L2 cache",
    "ODD_PLANES": "prefetch x f16[4, 256]: into the L2 cache",
    "IN_TURN": "prefetch x f16[256]: into the L2 cache",
    "WEIGHTED": "load g f32[64]: 4-byte cp.async into a ring",
    "SUMMED": "atomic c f32[64, 64]: TMA",
    "FEW_ROWS": "load x f16[4, 512]: 16-byte cp.async into a ring",
}


def written(folder, source):
    (folder / "k.tile").write_text(source)
    return folder / "k.tile"


def statistics(path, *options):
    arguments = "--arch", "sm_90a", "--stats", "--entries", "usual", "-o", "/dev/null"
    return run_tilec(path, *arguments, *options).stdout.split("\n\n")[0]


def test_a_block_that_only_sums_up_prefetches_nothing():
    found = statistics(EXAMPLES / "basics/sum.tile")
    assert "load x" in found and "prefetch" not in found


@pytest.mark.parametrize("name", PATHS)
def test_paths(name, tmp_path):
    assert PATHS[name] in statistics(written(tmp_path, getattr(cases, name)))


def test_a_scalar_beside_a_dot_is_loaded_ahead(tmp_path):
    text = statistics(written(tmp_path, cases.WEIGHTED))
    assert "load g f32: 4-byte accesses, one iteration ahead" in text


def test_a_block_that_loads_much_at_once_gets_more_warps(tmp_path):
    source = """kernel k(x: bf16[N], y: bf16[N]) -> (z: bf16[N]) grid(cdiv(N, 16384)) {
        store(z, [bid(0)], load(x, [bid(0)], [16384]) * load(y, [bid(0)], [16384]));
    }"""
    assert "512 threads" in statistics(written(tmp_path, source))


@pytest.mark.parametrize("sizes", ["D=64,BM=128,BN=64", "D=128,BM=64,BN=64"])
def test_two_blocks_of_light_attention_share_a_multiprocessor(sizes):
    options = [part for size in sizes.split(",") for part in ("-D", size)]
    text = statistics(EXAMPLES / "attention.tile", *options)
    assert int(re.search(r"(\d+) bytes of shared memory", text)[1]) <= 115712
    assert not re.search(r"[1-9]\d* bytes spilled", text)


@pytest.mark.devices("sim90")
@pytest.mark.parametrize("length, rings", [(1024, 0), (3072, 0), (3080, 2)])
def test_only_long_rows_that_are_read_twice_get_rings(device, length, rings):
    assert count(plan_for(device, cases.TWO_PASSES, "k", (2, length)), "ring_wait") == rings

"""That the kernels of cases/test_rows.py take the paths that they are there to test."""

import re

import pytest
from cases import test_rows as cases
from plan.test_flat_paths import plan_for
from plan.test_long_sums import statistics

pytestmark = pytest.mark.devices("sim90")

NORM = """kernel k<N>(x: bf16[M, N], z: bf16[M, N], w: bf16[N]) -> (y: bf16[M, N]) grid(M) {{
    let row = load(x[bid(0)], [0], [N]) as f32{more};
    let centred = row - mean(row);
    let scaled = centred * rsqrt(mean(centred * centred));
    store(y[bid(0)], [0], scaled * (load(w, [0], [N]) as f32 + 1) + row);
}}"""


def test_registers_that_only_hold_padding_are_not_loaded(device):
    source = cases.PADDED.replace("f32[_]", "bf16[_]")
    rows = [(64 * 1152,)] * 2
    ptx = plan_for(device, source, "k", *rows, 0, 64, stage="ptx", D=1152, TILE=2048, warps=1)
    assert len(re.findall(r"ld\.global", ptx)) == len(re.findall(r"st\.global", ptx)) == 5


def test_a_small_tile_is_loaded_for_each_layout_and_after_what_does_not_need_its_index():
    arrays = "S('bf16', 8, 32, 64), S('bf16', 8, 4, 64), S('f32', 5, 64), S('i64', 8)"
    text = statistics(cases.SCALED_HEADS, arrays, stage="gpu-ir")
    assert "to_shared" not in text
    assert re.findall(r"= load (\w+)", text)[:4] == ["at", "q", "table", "table"]


@pytest.mark.parametrize(("more", "threads"), [("", 64), (" + load(z[bid(0)], [0], [N])", 128)])
def test_a_lone_row_takes_fewer_warps(device, more, threads):
    rows = [(64, 2048)] * 2
    text = plan_for(device, NORM.format(more=more), "k", *rows, (2048,), stage="stats")
    assert f"  {threads} threads," in text


@pytest.mark.parametrize(("width", "block"), [(24576, "512 threads,"), (32000, "cluster of 2")])
def test_a_long_row_takes_two_small_blocks(device, width, block):
    assert block in plan_for(device, cases.CENTRED, "k", (64, width), stage="stats")


@pytest.mark.parametrize(("tile", "block"), [(8192, "256 threads,"), (16384, "cluster of 2")])
def test_an_update_of_long_rows_is_spread_and_has_no_barrier(device, tile, block):
    rows = [(64, tile)] * 3
    assert block in plan_for(device, cases.GRADIENTS, "k", *rows, stage="stats", TILE=tile)
    assert "barrier" not in plan_for(device, cases.GRADIENTS, "k", *rows, TILE=tile)


def test_a_matrix_keeps_its_block_and_the_wide_loads_of_a_transposed_operand():
    source = """kernel k(a: f32[M, N], b: f32[N, M]) -> (c: f32[M, N]) grid(M / 128, N / 128) {
        let i, j = bid(0), bid(1);
        store(c, [i, j], load(a, [i, j], [128, 128]) + load(transpose(b), [i, j], [128, 128]));
    }"""
    text = statistics(source, "S('f32', 1024, 1024), S('f32', 1024, 1024)")
    assert "cluster" not in text and text.count("16-byte accesses") == 3


def test_a_loop_over_all_pairs_gives_each_thread_more_of_them():
    source = """kernel k(x: f32[N]) -> (y: f32[N]) grid(cdiv(N, 32)) {
        let own = load(x, [bid(0)], [32]);
        let mut total = zeros([32], f32);
        for j in range(cdiv(N, 128)) {
            let apart = own[:, none] - load(x, [j], [128]);
            total += sum(apart * rsqrt(apart * apart + 1), axis = 1);
        }
        store(y, [bid(0)], total);
    }"""
    assert "  128 threads," in statistics(source, "S('f32', 65536)")

"""That the kernels of cases/test_neighbours.py take the paths that they are there to test."""

import pytest
from cases import test_neighbours as cases
from plan.test_long_sums import statistics

CROSSING = """kernel k(x: f16[_], y: mut f16[_], rows: i32, columns: i32) grid(4, 4) {
    let r, c = bid(0) * 32 + arange(32)[:, none], bid(1) * 32 + arange(32)[none, :];
    let inside = r < rows && c < columns;
    scatter(y, [r * columns + c], gather(x, [r + c / 3 * 320], mask = inside), mask = inside);
}"""
TAPS = """kernel k(x: f16[M, 128], w: f16[512]) -> (y: f16[M, 128]) grid(cdiv(M, 32)) {
    store(y, [bid(0), 0], load(x, [bid(0), 0], [32, 128]) * gather(w, [arange(128) * 4 + 1]));
}"""


def test_a_gather_that_shares_a_division_leaves_the_layout_to_the_store():
    arguments = "S('f16', 4096), S('f16', 7), 24, -1, 0"
    text = statistics(cases.FLIPPED, arguments)
    assert "store y f16[1024]: 16-byte" in text and "  64 threads," in text
    # One for each run of eight, and the same for the remainders.
    assert statistics(cases.FLIPPED, arguments, stage="llvm").count(" urem ") <= 6


def test_a_divisor_that_keeps_vectors_whole_is_assumed():
    source = cases.FLIPPED.replace("row * width + column * step", "i % 8 + row * 64")
    text = statistics(source, "S('f16', 4096), S('f16', 7), 24, 1, 0")
    assert "width is a multiple of 8" in text and "load x f16[1024]: 16-byte" in text


def test_an_odd_end_of_one_axis_leaves_the_vectors_along_the_other():
    text = statistics(CROSSING, "S('f16', 65536), S('f16', 65536), 128, 101")
    assert "load x f16[32, 32]: 16-byte" in text


def test_a_strided_vector_that_every_warp_needs_is_loaded_once():
    assert "to_shared" in statistics(TAPS, "S('f16', 64, 128), S('f16', 512)", stage="gpu-ir")


def test_a_sum_of_the_whole_tile_leaves_a_transpose_in_registers():
    assert "to_shared" not in statistics(cases.MEASURED, "S('f16', 256, 256)", stage="gpu-ir")


@pytest.mark.parametrize(("columns", "takes_lines"), [(32, True), (128, False)])
def test_a_transpose_of_short_rows_takes_whole_lines(columns, takes_lines):
    source = f"""kernel k(x: f16[M, N]) -> (y: f16[N, M]) grid(M / 32, N / {columns}) {{
        store(y, [bid(1), bid(0)], transpose(load(x, [bid(0), bid(1)], [32, {columns}])));
    }}"""
    assert ("L2::128B" in statistics(source, "S('f16', 256, 256)", stage="ptx")) == takes_lines

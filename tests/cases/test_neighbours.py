"""Elements and blocks that lie side by side: shared lookups, transposes and the order of blocks."""

import numpy as np
import pytest

from harness import assert_equal, integers, wide

LOOKUP = """kernel k<COUNT>(table: f32[K], x: f32[N], shift: i32) -> (y: f32[N])
    grid(cdiv(N, COUNT)) {{
    let i = bid(0) as i32 * COUNT + arange(COUNT, i32);
    let found = gather(table, [{index}], mask = {mask}, pad = -1);
    store(y, [bid(0)], found * load(x, [bid(0)], [COUNT]));
}}"""
INDICES = {
    "i / 2": lambda i, shift: i // 2,
    "i >> 3": lambda i, shift: i // 8,
    "i / 6": lambda i, shift: i // 6,
    "(i + shift) / 4": lambda i, shift: (i + shift) // 4,
    "quot(i - 64, 8) + 8": lambda i, shift: np.trunc((i - 64) / 8).astype(int) + 8,
    "quot(i - shift, 4)": lambda i, shift: np.trunc((i - shift) / 4).astype(int),
}
MASKS = {
    "i >= 0": lambda i, shift: i >= 0,
    "i < shift * 8": lambda i, shift: i < shift * 8,
    "i <= shift * 8": lambda i, shift: i <= shift * 8,
}


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize(
    ("mask", "count", "shift"),
    [("i >= 0", 1024, 3), ("i < shift * 8", 1024, 160), ("i <= shift * 8", 768, 97)],
)
def test_neighbours_that_look_up_one_element(device, index, mask, count, shift):
    table, x, i = integers(300, "f32"), integers(2000, "f32"), np.arange(2000)
    at = INDICES[index](i, shift)
    found = np.where(MASKS[mask](i, shift) & (at >= 0) & (at < 300), table[at % 300], -1)
    y = device.run(LOOKUP.format(index=index, mask=mask), table, x, shift, COUNT=count)
    assert_equal(y, wide(x) * found)


FLIPPED = """kernel k<T = f16>(x: T[N], bias: T[_], width: i32, step: i32, first: i32) -> (y: T[N])
    grid(cdiv(N, 1024)) {
    let i = bid(0) as i32 * 1024 + arange(1024, i32) + first * 16;
    let row, column = i / width, i % width;
    store(y, [bid(0)], gather(x, [row * width + column * step], pad = 0) + gather(bias, [row % 7]));
}"""


@pytest.mark.parametrize("width", [8, 24, 20, 1000, 37])
@pytest.mark.parametrize(("step", "first"), [(1, 0), (-1, 0), (2, -3)])
def test_neighbours_that_share_a_division_by_an_argument(device, width, step, first):
    x, bias = integers(3000, "f16"), integers(7, "f16")
    row, column = np.divmod(np.arange(3000) + 16 * first, width)
    at = row * width + column * step
    expected = np.where((at >= 0) & (at < 3000), x[at % 3000], 0) + bias[row % 7]
    assert_equal(device.run(FLIPPED, x, bias, width, step, first), expected)


TRANSPOSE = """kernel k<T, U, BM, BN>(x: T[M, N]) -> (y: U[N, M], same: U[M, N])
    grid(cdiv(M, BM), cdiv(N, BN)) {
    let tile = load(x, [bid(0), bid(1)], [BM, BN]) as U;
    store(y, [bid(1), bid(0)], transpose(tile));
    store(same, [bid(0), bid(1)], tile);
}"""


@pytest.mark.parametrize(("rows", "columns"), [(64, 64), (128, 128), (32, 256), (96, 80)])
@pytest.mark.parametrize(
    ("source", "result"), [("f16", "f16"), ("i8", "i8"), ("f32", "f16"), ("i16", "i8")]
)
def test_narrow_transposes(device, rows, columns, source, result):
    x = integers((208, 272), source, -100, 100)
    y, same = device.run(TRANSPOSE, x, U=result, BM=rows, BN=columns)
    assert_equal(y, wide(x).T)
    assert_equal(same, wide(x))


MEASURED = """kernel k(x: f16[M, N]) -> (y: i8[N, M], sums: f32[cdiv(M, 128), cdiv(N, 128)])
    grid(cdiv(M, 128), cdiv(N, 128)) {
    let tile = load(x, [bid(0), bid(1)], [128, 128], pad = 0);
    store(y, [bid(1), bid(0)], transpose(tile as i8));
    sums[bid(0), bid(1)] = sum(tile as f32);
}"""


def test_a_narrow_transpose_that_is_also_summed(device):
    x = integers((144, 128), "f16")
    y, sums = device.run(MEASURED, x)
    assert_equal(y, x.T)
    assert_equal(sums, [[wide(x[:128]).sum()], [wide(x[128:]).sum()]])


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (2, 1, 0), (1, 0, 2)])
def test_each_block_runs_once_whichever_axis_leads_along_rows(device, axes):
    counts = dict(zip(axes, (3, 2, 5), strict=True))
    place = [f"bid({axis})" for axis in axes]
    source = f"""kernel k(x: mut i32[3, 16, 160]) grid({counts[0]}, {counts[1]}, {counts[2]}) {{
        let place = [{", ".join(place)}];
        let number = 100 * {place[0]} + 10 * {place[1]} + {place[2]};
        store(x, place, load(x, place, [1, 8, 32]) + number as i32);
    }}"""
    x = integers((3, 16, 160), "i32")
    a, b, c = np.indices(x.shape)
    expected = x + 100 * a + 10 * (b // 8) + c // 32
    device.run(source, x)
    assert_equal(x, expected)

"""Offsets past 32 bits. The arrays are made on the device, and only windows of them come back."""

import numpy as np
import pytest

from harness import EXAMPLES, assert_equal, integers, wide

WINDOW = 4096


def on_a_gpu(test):
    return pytest.mark.gpu(pytest.mark.devices("gpu", "gpu80", "gpu-file")(test))


def cleared(target, size):
    memory = target.allocate(size)
    memory.clear()
    return memory


def add_windows(target, length, shift, windows):
    a, c = cleared(target, length + shift), cleared(target, length + shift)
    for start, values in windows.items():
        a.write(shift + start, values)
    x, y = (target.array(memory.address + shift, "u8", [length]) for memory in (a, c))
    target.launch(target.kernel(EXAMPLES / "add.tile"), x, x, y, TILE=8192)
    return {start: c.read(shift + start, WINDOW) for start in windows}


@on_a_gpu
@pytest.mark.parametrize("shift", [0, 1])
def test_huge_axis(device, shift):
    length = 2**32 + 2**20
    starts = [0, 2**31 - WINDOW // 2, 2**32 - WINDOW // 2, length - WINDOW]
    windows = {start: integers(WINDOW, "u8", 1, 100) for start in starts}
    for start, values in device.call(add_windows, length, shift, windows).items():
        assert_equal(values, windows[start] * 2)


FAR_ACCESSES = """
kernel k(x: mut i32[_, _], rows: i32[2], column: int) -> (y: i32[3, 64]) grid(1) {
    let last = shape(x, 0) - 1;
    let columns = (column + arange(64))[none, :];
    store(y, [0, 0], gather(x, [load(rows, [0], [2])[:, none], columns]));
    store(y[2], [0], load_at(x[last, column:], [0], [64]) + x[last, column]);
    atomic_add(x, [last, columns], 1);
    scatter(x, [0, columns], 7);
}"""


def far_accesses(target, shape, column, first, last):
    x, rows, y = cleared(target, shape[0] * shape[1] * 4), target.allocate(8), target.allocate(768)
    offsets = [4 * column, 4 * ((shape[0] - 1) * shape[1] + column)]
    x.write(offsets[0], first)
    x.write(offsets[1], last)
    rows.write(0, np.int32([shape[0] - 1, 0]))
    arrays = [
        target.array(memory.address, "i32", extents)
        for memory, extents in [(x, shape), (rows, [2]), (y, [3, 64])]
    ]
    target.launch(target.kernel(FAR_ACCESSES), *arrays[:2], column, arrays[2])
    return [data.view(np.int32) for data in (y.read(0, 768), *(x.read(at, 256) for at in offsets))]


@on_a_gpu
def test_huge_offsets_of_gathers_views_and_atomics(device):
    first, last = integers(64, "i32", 1, 999), integers(64, "i32", 1, 999)
    y, new_first, new_last = device.call(far_accesses, (33_000, 66_000), 65_900, first, last)
    assert_equal(y.reshape(3, 64), [last, first, last + last[0]])
    assert_equal(new_first, np.full(64, 7))
    assert_equal(new_last, last + 1)


def tall_matmul(target, m, rows, b):
    a, c, right = cleared(target, m * 128), cleared(target, m * 128), target.allocate(b.nbytes)
    right.write(0, b)
    for start, values in rows.items():
        a.write(start * 128, values)
    arrays = [target.array(x.address, "f16", [n, 64]) for x, n in [(a, m), (right, 64), (c, m)]]
    target.launch(target.kernel(EXAMPLES / "matmul.tile"), *arrays, BN=64)
    return {start: c.read(start * 128, 200 * 128).view(np.float16) for start in rows}


@on_a_gpu
def test_huge_matmul(device):
    m, b = 2**25 + 1000, integers((64, 64), "f16")
    rows = {start: integers((200, 64), "f16") for start in (0, 2**24 - 100, 2**25 - 100, m - 200)}
    for start, values in device.call(tall_matmul, m, rows, b).items():
        assert_equal(values.reshape(200, 64), wide(rows[start]) @ wide(b))


def test_a_broadcast_axis_of_over_32_bits(device):
    source = """
    kernel k(x: f32[N, 8], at: int) -> (y: f32[4, 8], extent: int[1]) grid(1) {
        store(y, [0, 0], load_at(x, [at, 0], [4, 8], pad = -1));
        extent[0] = N;
    }"""
    row, length = integers(8, "f32", 1, 99), 2**33 + 2
    for at, inside in [(2**31, 4), (2**32 - 2, 4), (2**33, 2)]:
        y, extent = device.run(source, np.broadcast_to(row, (length, 8)), at)
        assert_equal(y, [row] * inside + [np.full(8, -1)] * (4 - inside))
        assert_equal(extent, [length])

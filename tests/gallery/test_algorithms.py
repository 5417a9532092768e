import collections

import numpy as np
import pytest
from gallery.programs import Kernels, call_host

from harness import assert_close, assert_equal, integers, random, wide


def scaled(device, small, large):
    """A GPU gets enough blocks that they really do wait for each other."""
    return large if device.kind == "gpu" else small


@pytest.mark.parametrize("dtype, size, tile", [("i32", 5000, 64), ("f32", 9000, 8192)])
def test_prefix_sum(device, dtype, size, tile):
    x = integers(scaled(device, size, 300 * size), dtype)
    y, _, _ = Kernels(device, "algorithms/prefix_sum.tile").prefix_sum(x, TILE=tile)
    assert_equal(y, np.cumsum(wide(x)))


@pytest.mark.parametrize("dtype, size", [("f32", 700), ("i32", 257), ("f32", 5), ("f32", 0)])
def test_merge_sort(device, dtype, size):
    x = integers(scaled(device, size, 301 * size), dtype, -200, 200)
    x[::50] = np.iinfo(np.int32).max if dtype == "i32" else np.nan
    x[1::70] = np.iinfo(np.int32).min if dtype == "i32" else np.inf
    tile = scaled(device, 64, 2048)
    y = device.call(call_host, "algorithms/merge_sort.py", "merge_sort", [x, tile])
    assert_equal(y, np.sort(x))


@pytest.mark.parametrize(
    "lengths", [[0, 3, 0, 0, 700, 1, 0, 63, 1, 0], [5] * 60, [256, 256], [0, 0], [1]]
)
def test_spmv(device, lengths):
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    columns, values, x = integers(offsets[-1], "i32", 0, 50), random(offsets[-1]), random(50)
    y = Kernels(device, "algorithms/spmv.tile").spmv(offsets, columns, values, x, TILE=256)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    assert_close(y, np.bincount(rows, wide(values) * wide(x)[columns], len(lengths)))


def test_breadth_first_search(device):
    vertices = scaled(device, 150, 50_000)
    degrees = integers(vertices, "i32", 0, 4)
    degrees[7] = 40
    offsets = np.cumsum([0, *degrees], dtype=np.int32)
    targets = integers(offsets[-1], "i32", 0, vertices)

    expected = np.full(vertices, -1)
    expected[7] = 0
    queue = collections.deque([7])
    while queue:
        vertex = queue.popleft()
        for target in targets[offsets[vertex] : offsets[vertex + 1]]:
            if expected[target] < 0:
                expected[target] = expected[vertex] + 1
                queue.append(target)

    assert expected.max() > 2 and expected.min() == -1
    depths = device.call(call_host, "algorithms/bfs.py", "depths", [offsets, targets, 7])
    assert_equal(depths, expected)

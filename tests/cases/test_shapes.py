"""Making tiles, and moving their elements, on any extents."""

import numpy as np
import pytest
from cases.expressions import check

from harness import integers, random


def shapes(names, values):
    return pytest.mark.parametrize(names, values, ids=str)


def test_making_tiles(device):
    expectations = {
        "zeros([3, 7], f16)": np.zeros((3, 7), np.float16),
        "ones([100], bool)": np.ones(100, bool),
        "full([2, 1, 5], n, i16)": np.full((2, 1, 5), -9, np.int16),
        "arange(1)": np.arange(1),
        "arange(1000) * n": np.arange(1000) * -9,
        "arange(48, f32)": np.arange(48, dtype=np.float32),
        "arange(5)[:, none] * 10 + arange(9)": np.arange(5)[:, None] * 10 + np.arange(9),
    }
    check(device, expectations, n=-9)


@shapes(
    "before, after",
    [
        ((64,), (8, 8)),
        ((32, 64), (2048,)),
        ((16, 32), (4, 2, -1)),
        ((3, 7), (7, 3)),
        ((6, 16), (96,)),
        ((48, 10), (5, 96)),
        ((5120,), (5, 1024)),
        ((2, 3, 5), (1, 30, 1)),
        ((1,), (1, 1, 1)),
    ],
)
def test_reshape(device, before, after):
    x = random(before)
    y = random(x.reshape(after).shape)
    check(device, {f"reshape(x, {list(after)}) + y": x.reshape(after) + y}, x=x, y=y)


@shapes(
    "shape, dtype",
    [((1, 9), "f32"), ((3, 7), "i8"), ((32, 32), "f64"), ((48, 100), "bf16"), ((3, 5, 40), "bool")],
)
def test_transpose(device, shape, dtype):
    x = random(shape, dtype)
    check(device, {"transpose(x)": x.swapaxes(-1, -2)}, x=x)


@pytest.mark.parametrize("n", [5, 32, 48])
def test_a_tile_meets_its_transpose(device, n):
    x = random((n, n))
    check(device, {"x - transpose(x)": x - x.T}, x=x)


@shapes(
    "shape, axes",
    [((4, 8, 16), [2, 0, 1]), ((3, 5, 7), [1, 2, 0]), ((2, 3, 4, 10), [3, 1, 0, 2])],
)
def test_permute(device, shape, axes):
    x = random(shape, "i16")
    moved = x.transpose(axes)
    check(
        device,
        {f"permute(x, {axes})": moved, f"reshape(permute(x, {axes}), [-1])": moved.ravel()},
        x=x,
    )


@shapes("m, n", [(3, 7), (64, 64), (100, 2), (2, 1000)])
def test_broadcast(device, m, n):
    column, row, x = random(m), random(n), random((m, n))
    expectations = {
        "column[:, none] - row": column[:, None] - row,
        "x * column[:, none]": x * column[:, None],
        f"broadcast(row, [2, {m}, {n}])": np.broadcast_to(row, (2, m, n)),
        "where(column[:, none] > 0, x, row)": np.where(column[:, None] > 0, x, row),
    }
    check(device, expectations, column=column, row=row, x=x)


def test_a_vector_along_both_axes(device):
    v = integers(48, "f32")
    check(device, {"v[:, none] * 3 - v[none, :]": v[:, None] * 3 - v}, v=v)


@shapes(
    "first, second, axis",
    [
        ((32,), (32,), 0),
        ((3,), (100,), 0),
        ((16, 64), (16, 64), 1),
        ((16, 64), (8, 64), 0),
        ((5, 7), (5, 2), -1),
        ((2, 3, 8), (2, 1, 8), 1),
    ],
)
def test_cat(device, first, second, axis):
    a, b = random(first, "f16"), random(second, "f16")
    expectations = {
        f"cat([a, b], axis = {axis})": np.concatenate([a, b], axis),
        f"cat([b, a, -b], axis = {axis})": np.concatenate([b, a, -b], axis),
    }
    check(device, expectations, a=a, b=b)


@shapes("shape, axis", [((64,), 0), ((64,), -1), ((3, 7), 1), ((16, 32), 2)])
def test_stack(device, shape, axis):
    a, b = random(shape), random(shape)
    expectations = {
        f"stack([a, b], axis = {axis})": np.stack([a, b], axis),
        f"stack([a, b, a], axis = {axis})": np.stack([a, b, a], axis),
    }
    check(device, expectations, a=a, b=b)


@shapes("shape", [(16, 64), (11, 45)])
def test_slices(device, shape):
    x = random(shape)
    expectations = {
        "x[:8]": x[:8],
        "x[:, 32:]": x[:, 32:],
        "x[:, 1::2]": x[:, 1::2],
        "x[2:9:3, 5:40:7]": x[2:9:3, 5:40:7],
        "x[::-1, 30:3:-4]": x[::-1, 30:3:-4],
        "x[3]": x[3],
        "x[:, none, 44]": x[:, None, 44],
        "x[10, 33]": x[10, 33],
    }
    check(device, expectations, x=x)


@shapes("shape", [(16, 64), (11, 45)])
def test_run_time_subscripts(device, shape):
    x = integers(shape, "f32", 1, 1000)
    for i in (0, 7, 10):
        check(
            device,
            {"(x + 1)[i]": x[i] + 1, "x[:, i * 4]": x[:, i * 4], "x[i, i]": x[i, i]},
            x=x,
            i=i,
        )
    for i in (-1, 16, 2**32, shape[0]):
        zeros = np.zeros_like(x)
        check(
            device,
            {"(x + 1)[i]": zeros[0], "x[:, i * 5]": zeros[:, 0], "x[i, i]": zeros[0, 0]},
            x=x,
            i=i,
        )


@shapes(
    "shape, indices, axis",
    [((32,), (32,), 0), ((100,), (7,), 0), ((8, 64), (8, 5), 1), ((11, 6), (20, 6), 0)],
)
def test_take_along(device, shape, indices, axis):
    x, at = integers(shape, "f32", 0, 1000), integers(indices, "i32", -2, shape[axis] + 3)
    inside = (at >= 0) & (at < shape[axis])
    expected = np.where(inside, np.take_along_axis(x + 1, np.where(inside, at, 0), axis), 0)
    check(device, {f"take_along(x + 1, at, axis = {axis})": expected}, x=x, at=at)


def test_interleaving_pairs(device):
    x = random((8, 96), "bf16")
    expected = np.stack([-x[:, 1::2], x[:, ::2]], -1).reshape(8, 96)
    check(device, {"reshape(stack([-x[:, 1::2], x[:, ::2]], axis = -1), [8, 96])": expected}, x=x)


@pytest.mark.parametrize("dtype", ["bool", "u8", "f8e4m3", "tf32", "i64"])
def test_each_width_of_element_moves(device, dtype):
    x = random((6, 10), dtype)
    expected = np.concatenate([x.T.reshape(6, 10), x[1:4]]).view(x.dtype)
    check(device, {"cat([reshape(transpose(x), [6, 10]), x[1:4]])": expected}, x=x)


@pytest.mark.parametrize("warps", [1, 2, 8, 32])
def test_any_number_of_warps(device, warps):
    x = integers((24, 40), "f32")
    expectations = {
        "transpose(x)": x.T,
        "x - sum(x, axis = 0)": x - x.sum(0),
        "cumsum(x, axis = 1)": x.cumsum(1),
        "reshape(x, [10, 96])": x.reshape(10, 96),
        "dot(x as f16, transpose(x) as f16)": x @ x.T,
    }
    check(device, expectations, warps=warps, x=x)

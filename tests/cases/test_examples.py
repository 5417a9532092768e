"""The first example files, unchanged, on every float type, awkward sizes and awkward layouts."""

import numpy as np
import pytest
from cases import references

from harness import (
    DTYPES,
    EXAMPLES,
    FLOATS,
    LAYOUTS,
    arrange,
    assert_close,
    assert_equal,
    integers,
    poisoned,
    random,
    wide,
)

ADD, SOFTMAX, LAYERNORM, MATMUL, RELU_SQUARE = (
    EXAMPLES / f"{name}.tile" for name in ("add", "softmax", "layernorm", "matmul", "relu_square")
)
SMALL_TILES = {"BM": 64, "BN": 64, "BK": 16}
every_float = pytest.mark.parametrize("dtype", FLOATS)
every_layout = pytest.mark.parametrize("layout", LAYOUTS[1:])


@every_float
def test_add(device, dtype):
    for n in (0, 1, 7, 1023, 1024, 1032, 5001):
        a, b = random(n, dtype), random(n, dtype)
        assert_equal(device.run(ADD, a, b), a + b)


@pytest.mark.parametrize("layout", ["sliced", "strided", "misaligned", "reversed"])
@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_add_layouts(device, dtype, layout):
    a, b, c = random(2500, dtype), random(2500, dtype), arrange(poisoned(2500, dtype), layout)
    device.run(ADD, arrange(a, layout), b, c)
    assert_equal(c, a + b)


@pytest.mark.parametrize("tile", [1, 3, 48, 100, 5120])
def test_add_tile_sizes(device, tile):
    a, b = random(2 * tile + 8), random(2 * tile + 8)
    assert_equal(device.run(ADD, a, b, TILE=tile), a + b)


@pytest.mark.parametrize("dtype", ["i8", "u16", "i32", "u64"])
def test_add_integers(device, dtype):
    a, b = random(1200, dtype), random(1200, dtype)
    assert_equal(device.run(ADD, a, b), a + b)


def test_add_in_place(device):
    a, b = random(3000), random(3000)
    expected = a + b
    device.run(ADD, a, b, a)
    assert_equal(a, expected)


def test_add_broadcast(device):
    a, b = random(3000), np.broadcast_to(random(1), 3000)
    assert_equal(device.run(ADD, a, b), a + b)


@every_float
def test_relu_square(device, dtype):
    for n in (0, 1, 1025, 2048):
        x = random(n, dtype)
        y = device.run(RELU_SQUARE, device.run(RELU_SQUARE, x, kernel="rectify"), kernel="square")
        assert_equal(y, np.maximum(x, 0).astype(x.dtype) ** 2)


@every_float
@pytest.mark.parametrize("shape", [(1, 1), (5, 37), (4, 1024), (2, 5120)], ids=str)
def test_softmax(device, dtype, shape):
    x = random(shape, dtype)
    assert_close(device.run(SOFTMAX, x, kernel="softmax"), references.softmax(x))


@pytest.mark.parametrize("n", [48, 256, 1000, 4096, 32768, 50257, 131072])
@pytest.mark.devices("interp", "sim90", "sim90-early", "gpu", "gpu-file")
def test_softmax_row_lengths(device, n):
    x = random((2, n), "bf16")
    assert_close(device.run(SOFTMAX, x, kernel="softmax"), references.softmax(x))


def test_softmax_of_no_rows(device):
    assert device.run(SOFTMAX, random((0, 1024)), kernel="softmax").shape == (0, 1024)


def test_softmax_of_extremes(device):
    x = np.array([[-1000, -1001, -1002], [1000, 0, -1000], [-np.inf, 0, 0]], np.float32)
    assert_close(device.run(SOFTMAX, x, kernel="softmax"), references.softmax(x))


@every_layout
def test_softmax_layouts(device, layout):
    x, y = random((5, 200), "f16"), arrange(poisoned((5, 200), "f16"), layout)
    device.run(SOFTMAX, arrange(x, layout), y, kernel="softmax")
    assert_close(y, references.softmax(x))


@every_float
def test_softmax_strided(device, dtype):
    for shape in [(0, 8), (3, 0), (1, 1), (7, 333), (7, 1024)]:
        x = random(shape, dtype)
        for launch in ({}, {"grid": 3}):
            y = device.run(SOFTMAX, x, kernel="softmax_strided", **launch)
            assert_close(y, references.softmax(x))


def check_layernorm(device, kernel, shape, dtype, layout="dense"):
    x = (random(shape) + 1).astype(DTYPES[dtype])
    w, b = random(shape[1], dtype), random(shape[1], dtype)
    y = arrange(poisoned(shape, dtype), layout)
    inputs = (arrange(each, layout) for each in (x, w, b))
    mean, rstd = device.run(LAYERNORM, *inputs, y=y, eps=0.125, kernel=kernel)
    mu, scale = wide(x).mean(1), 1 / np.sqrt(wide(x).var(1) + 0.125)
    assert_close(y, (wide(x) - mu[:, None]) * scale[:, None] * wide(w) + wide(b))
    assert_close(mean, mu)
    assert_close(rstd, scale)


@every_float
@pytest.mark.parametrize("shape", [(1, 1), (5, 37), (4, 1024), (2, 5120)], ids=str)
def test_layernorm(device, dtype, shape):
    check_layernorm(device, "layernorm", shape, dtype)


@pytest.mark.parametrize("n", [256, 32768, 50257, 131072])
@pytest.mark.devices("interp", "sim90", "sim90-early", "gpu", "gpu-file")
def test_layernorm_row_lengths(device, n):
    check_layernorm(device, "layernorm", (2, n), "bf16")


@every_float
def test_layernorm_looped(device, dtype):
    for shape in [(0, 8), (1, 1), (3, 1025), (3, 2504)]:
        check_layernorm(device, "layernorm_looped", shape, dtype)


@every_layout
@pytest.mark.parametrize("kernel", ["layernorm", "layernorm_looped"])
def test_layernorm_layouts(device, kernel, layout):
    check_layernorm(device, kernel, (5, 200), "bf16", layout)


def test_layernorm_default_epsilon(device):
    x, w, b = np.ones((2, 64), np.float32), random(64), random(64)
    y, _, rstd = device.run(LAYERNORM, x, w, b, kernel="layernorm")
    assert_equal(y, [b, b])
    assert_close(rstd, [1e-5**-0.5] * 2)


@every_float
@pytest.mark.parametrize(
    "m, n, k", [(1, 1, 1), (37, 41, 43), (128, 256, 64), (136, 264, 200)], ids=str
)
def test_matmul(device, dtype, m, n, k):
    a, b = random((m, k), dtype), random((k, n), dtype)
    tiles = SMALL_TILES if dtype == "f64" else {}
    assert_close(device.run(MATMUL, a, b, **tiles), wide(a) @ wide(b))


@every_float
def test_matmul_of_empty_arrays(device, dtype):
    for m, n, k in [(128, 128, 0), (0, 128, 64), (128, 0, 64)]:
        c = device.run(MATMUL, random((m, k), dtype), random((k, n), dtype), **SMALL_TILES)
        assert_equal(c, np.zeros((m, n)))


@every_layout
@pytest.mark.parametrize("which", ["a", "b", "c", "abc"])
def test_matmul_layouts(device, which, layout):
    shapes = {"a": (72, 136), "b": (136, 80), "c": (72, 80)}
    a, b, c = (
        arrange(integers(shape, "bf16"), layout if name in which else "dense")
        for name, shape in shapes.items()
    )
    device.run(MATMUL, a, b, c, BM=64, BN=64)
    assert_equal(c, wide(a) @ wide(b))


def test_matmul_of_odd_extents_in_aligned_rows(device):
    a, b, c = (arrange(integers(s, "f16"), "padded") for s in [(67, 75), (75, 69), (67, 69)])
    device.run(MATMUL, a, b, c, BM=64, BN=64)
    assert_equal(c, wide(a) @ wide(b))


def test_matmul_of_broadcast_operands(device):
    a = np.broadcast_to(integers((1, 96), "bf16"), (70, 96))
    b = np.broadcast_to(integers((96, 1), "bf16"), (96, 72))
    assert_equal(device.run(MATMUL, a, b, BM=64, BN=64), wide(a) @ wide(b))


@pytest.mark.thorough
def test_matmul_with_more_tiles_than_multiprocessors(device):
    a, b = integers((264, 136), "bf16"), integers((136, 520), "bf16")
    assert_equal(device.run(MATMUL, a, b), wide(a) @ wide(b))


@pytest.mark.parametrize(
    "bm, bn, bk",
    [
        (64, 128, 64),
        (64, 192, 64),
        (64, 256, 32),
        (128, 64, 128),
        (128, 128, 64),
        (128, 176, 64),
        (128, 192, 64),
        (192, 128, 64),
        (256, 128, 64),
        (16, 64, 128),
        (32, 32, 16),
        (48, 40, 24),
        (3, 7, 5),
    ],
)
def test_matmul_tile_sizes(device, bm, bn, bk):
    a, b = integers((bm + 8, 2 * bk + 8), "bf16"), integers((2 * bk + 8, bn + 8), "bf16")
    assert_equal(device.run(MATMUL, a, b, BM=bm, BN=bn, BK=bk), wide(a) @ wide(b))


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["dense", "transposed"])
@pytest.mark.parametrize("m, n, k", [(4096, 2304, 1024), (2001, 2003, 1005), (16, 4096, 2048)])
def test_matmul_that_fills_a_gpu(device, m, n, k, layout):
    a, b = integers((m, k), "f16", -2, 3), arrange(integers((k, n), "f16", -2, 3), layout)
    assert_equal(device.run(MATMUL, a, b), a.astype(np.float32) @ b.astype(np.float32))

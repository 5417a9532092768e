import numpy as np
import pytest
from gallery.programs import Kernels

from harness import assert_close, assert_equal, integers, random, wide


def test_saxpy(device):
    x, y = random(2500), random(2500)
    expected = 1.5 * wide(x) + wide(y)
    Kernels(device, "basics/saxpy.tile").saxpy(1.5, x, y)
    assert_close(y, expected)


def test_matrix_add(device):
    a, b = random((19, 300)), random((19, 300))
    assert_equal(Kernels(device, "basics/matrix_add.tile").matrix_add(a, b), a + b)


@pytest.mark.parametrize("dtype, shape", [("f32", (70, 131)), ("bf16", (72, 136))])
def test_transpose(device, dtype, shape):
    x = random(shape, dtype)
    assert_equal(Kernels(device, "basics/transpose.tile").transpose(x), x.T)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_matvec(device, dtype):
    a, x = random((9, 1100), dtype), random(1100, dtype)
    assert_close(Kernels(device, "basics/matvec.tile").matvec(a, x), wide(a) @ wide(x))


@pytest.mark.parametrize("dtype, size", [("f32", 20000), ("i8", 9001), ("f32", 0)])
def test_sum(device, dtype, size):
    x = integers(size, dtype, 0, 100)
    assert_equal(Kernels(device, "basics/sum.tile").sum(x), wide(x).sum())


@pytest.mark.parametrize("size, width", [(2100, 7), (3, 4)])
def test_convolve1d(device, size, width):
    x, weights = random(size), random(width)
    padded = np.pad(wide(x), (width // 2, (width - 1) // 2))
    y = Kernels(device, "basics/convolution.tile").convolve1d(x, weights)
    assert_close(y, np.correlate(padded, wide(weights)))


def test_convolve2d(device):
    x, weights = random((21, 140)), random((3, 5))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(wide(x), [(1, 1), (2, 2)]), (3, 5))
    y = Kernels(device, "basics/convolution.tile").convolve2d(x, weights)
    assert_close(y, np.einsum("ijrc,rc->ij", windows, wide(weights)))


@pytest.mark.parametrize("dtype", ["i32", "u8"])
@pytest.mark.parametrize("kernel, bins", [("histogram", 10), ("histogram_atomic", 100)])
def test_histogram(device, kernel, bins, dtype):
    x = integers(2500, dtype, -3, bins + 3)
    counts = getattr(Kernels(device, "basics/histogram.tile"), kernel)(x, BINS=bins)
    assert_equal(counts, np.bincount(x[(x >= 0) & (x < bins)], minlength=bins))

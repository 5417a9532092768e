"""Runs a Tile, a cuTile and a Triton kernel on an installed tilec: on the GPU, given "gpu"."""

import sys

import numpy as np

import tilec
import tilec.cutile as ct
import tilec.triton as triton
import tilec.triton.language as tl


@ct.kernel
def add(a, b, c, tile: ct.Constant[int]):
    i = ct.bid(0)
    ct.store(c, (i,), ct.load(a, (i,), (tile,)) + ct.load(b, (i,), (tile,)))


@triton.jit
def sine(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + offsets, tl.sin(tl.load(x_ptr + offsets, mask=offsets < n)), mask=offsets < n)


on_gpu = sys.argv[1:] == ["gpu"]
place = tilec.to_device if on_gpu else np.array
fetch = tilec.DeviceArray.to_numpy if on_gpu else np.asarray

a = np.arange(70 * 40).reshape(70, 40).astype(np.float16) % 5
b = a.T.copy()
c = tilec.load("matmul.tile").matmul(place(a), place(b), BM=64, BN=64)
np.testing.assert_array_equal(fetch(c), a @ b)

x = np.linspace(0, 9, 300, dtype=np.float32)
y = place(np.zeros_like(x))
ct.launch(None, (3,), add, (place(x), place(x), y, 128))
np.testing.assert_array_equal(fetch(y), 2 * x)

sine[(3,)](place(x), y, x.size, BLOCK=128)
np.testing.assert_allclose(fetch(y), np.sin(x), atol=1e-6)

with open("/proc/self/maps") as maps:
    print(*sorted({line.split(None, 5)[-1] for line in maps if "/libtile" in line}), sep="", end="")

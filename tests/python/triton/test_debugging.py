"""What a kernel in Triton shows of itself."""

import contextlib
import io

import numpy as np
import pytest
from python.kit import run_triton, tl, triton
from python.support import everywhere, on_host, tilec


@on_host
def test_tiles_by_their_python_names(target):
    @triton.jit
    def add(a, b):
        total = a + b
        return total

    @triton.autotune([triton.Config({"BLOCK": 4})], key=[])
    @triton.jit
    def kernel(X, Y, n, BLOCK: tl.constexpr):
        offsets = tl.program_id(0) * n + tl.arange(0, BLOCK)
        acc = tl.zeros([BLOCK], tl.float32)
        for start in range(0, n, BLOCK):
            größe = tl.load(X + offsets + start)
            acc = add(acc, größe)
        unused = acc * 2  # noqa: F841
        same = acc
        tl.store(Y + tl.program_id(0), tl.reduce(same, 0, add))

    x, y = np.arange(24, dtype=np.float32).reshape(3, 8), np.zeros(3, np.float32)
    seen = kernel.inspect(1, x, y, 8, grid=lambda meta: (3,))
    assert np.array_equal(y, x.sum(1))
    assert set(seen) == {
        *["n", "offsets", "acc", "start", "größe", "unused", "same", "add.a", "add.b", "add.total"]
    }
    assert np.array_equal(seen.history("größe"), x[1].reshape(2, 4))
    assert seen.history("start") == [0, 4] and len(seen.history("acc")) == 3
    assert seen["unused"].tolist() == [40, 44, 48, 52] and seen["offsets"].dtype == np.int32
    lines = {each.name: each.line for each in seen.bindings}
    assert lines["same"] == lines["unused"] + 1 == lines["offsets"] + 6
    assert {each.file for each in seen.bindings} == {__file__}


@everywhere
def test_an_assertion_shows_its_values(target):
    @triton.jit(debug=True)
    def kernel(X, limit):
        x = tl.load(X + tl.arange(0, 4))
        tl.static_print("x is", x)
        tl.device_assert(x < limit, "too large")

    shown = r"too large \(9 < 5, at element \[2\]\)"
    with (
        pytest.raises(tilec.KernelAssertionError, match=shown),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        run_triton(target, kernel, np.array([1, 2, 9, 3], np.int32), 5)
    assert printed.getvalue() == "x is int32[4]\n"


@on_host
def test_a_float_prints_its_bits_in_hex(target):
    def kernel(X):
        tl.device_print("x", tl.load(X), hex=True)

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        run_triton(target, kernel, np.array([-1.5], np.float32))
    assert printed.getvalue() == "pid (0, 0, 0) x: 0xbfc00000\n"


@on_host
def test_emit_takes_the_grid(target):
    @triton.jit
    def kernel(X):
        tl.store(X + tl.program_id(0), 1.0)

    x = np.zeros(8, np.float32)
    shown = kernel.emit("ptx", x, grid=(8,), arch="sm_90a")
    assert shown == kernel.warmup(x, grid=(8,)).emit("ptx", "sm_90a") and "st.global" in shown

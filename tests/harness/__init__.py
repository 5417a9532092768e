"""Runs one case on the interpreter, the simulator and a GPU.

    from harness import assert_close, random, wide

    def test_double(device):
        x = random(100, "f16")
        y = device.run('''
            kernel k<T>(x: T[N]) -> (y: T[N]) grid(cdiv(N, 64)) {
                store(y, [bid(0)], load(x, [bid(0)], [64]) * 2);
            }''', x)
        assert_close(y, wide(x) * 2)

A test that takes `device` is run once for each device; devices.py lists them, and conftest.py
says how they are chosen.
"""

from .devices import DEVICES, Device, WorkerError
from .messages import TileError
from .paths import BUILD, EXAMPLES, PTXAS, ROOT, TILEC, environment, has_gpu, run_tilec
from .values import (
    DTYPES,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    arrange,
    assert_close,
    assert_equal,
    integers,
    permutation,
    poisoned,
    random,
    wide,
)

__all__ = [
    "BUILD",
    "DEVICES",
    "DTYPES",
    "EXAMPLES",
    "FLOATS",
    "INTEGERS",
    "LAYOUTS",
    "PTXAS",
    "ROOT",
    "TILEC",
    "Device",
    "TileError",
    "WorkerError",
    "arrange",
    "assert_close",
    "assert_equal",
    "environment",
    "has_gpu",
    "integers",
    "permutation",
    "poisoned",
    "random",
    "run_tilec",
    "wide",
]

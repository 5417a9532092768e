"""Adds two CuPy vectors in f64. The kernel's type comes from the arrays."""

from pathlib import Path

import cupy

import tilec

kernels = tilec.load(Path(__file__).resolve().parent.parent / "add.tile")

a = cupy.linspace(0, 1, 1_000_000, dtype=cupy.float64)
b = cupy.sqrt(a)
c = kernels.add(a, b)
print(c.dtype, "equal to CuPy's sum:", bool((c == a + b).all()))

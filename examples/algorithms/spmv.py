"""Multiplies a sparse matrix, whose rows have very different lengths, by a vector."""

from pathlib import Path
from typing import Any

import numpy as np

import tilec

spmv = tilec.load(Path(__file__).with_suffix(".tile")).spmv

random = np.random.default_rng(0)
density = random.uniform(size=(200, 1)) ** 8
matrix = random.standard_normal((200, 500)) * (random.uniform(size=(200, 500)) < density)
x = random.standard_normal(500)

rows, columns = np.nonzero(matrix)
offsets = np.searchsorted(rows, np.arange(len(matrix) + 1))
place: Any = tilec.to_device if tilec.devices() else np.asarray
y = spmv(place(offsets), place(columns), place(matrix[rows, columns]), place(x))
print(f"rows have {min(np.diff(offsets))} to {max(np.diff(offsets))} nonzeros")
print("close to the dense product:", np.allclose(y, matrix @ x))

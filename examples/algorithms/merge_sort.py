"""Sorts a whole array with the kernels of merge_sort.tile."""

from pathlib import Path
from typing import Any

import numpy as np

import tilec

KERNELS = tilec.load(Path(__file__).with_suffix(".tile"))


def merge_sort(x: Any, tile: int = 2048, kernels: Any = KERNELS) -> Any:
    runs = kernels.sort_tiles(x, TILE=tile)
    run = tile
    while run < x.shape[0]:
        splits = kernels.partition(runs, run, TILE=tile)
        runs = kernels.merge(runs, run, splits, TILE=tile)
        run *= 2
    return runs


if __name__ == "__main__":
    values = np.random.default_rng(0).standard_normal(5000, np.float32)
    result = np.asarray(merge_sort(tilec.to_device(values) if tilec.devices() else values))
    print(result)
    print("equal to NumPy's sort:", np.array_equal(result, np.sort(values)))

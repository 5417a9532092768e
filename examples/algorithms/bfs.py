"""Breadth-first search with the kernels of bfs.tile."""

from pathlib import Path
from typing import Any

import numpy as np

import tilec

KERNELS = tilec.load(Path(__file__).with_suffix(".tile"))


def depths(offsets: Any, targets: Any, source: int, kernels: Any = KERNELS) -> Any:
    """The number of edges from `source` to each vertex, or -1 where there is no path."""
    depth, frontier = kernels.start(offsets, source)
    size, level = 1, 1
    while size > 0:
        frontier, next_size = kernels.expand(offsets, targets, frontier, size, level, depth)
        size, level = next_size.item(), level + 1
    return depth


if __name__ == "__main__":
    random = np.random.default_rng(0)
    vertices = 1000
    offsets = np.cumsum([0, *random.integers(1, 6, vertices)], dtype=np.int32)
    graph: list[Any] = [offsets, random.integers(0, vertices, offsets[-1], np.int32)]
    if tilec.devices():
        graph = [tilec.to_device(array) for array in graph]
    unreached, *levels = np.bincount(np.asarray(depths(graph[0], graph[1], source=0)) + 1)
    print("vertices at each depth:", *levels)
    print("not reached:", unreached)

"""A filled result is refused exactly when NumPy finds that it shares memory with an input."""

import numpy as np
import pytest
from python.support import kernel, on_host, tilec

SOURCE = "kernel k<T, U>(x: T[_, _, _]) -> (y: U[_, _] = 0) grid(0) {}"


def random_view(rng: np.random.Generator, memory: np.ndarray, rank: int) -> np.ndarray:
    """It starts near the middle of `memory`, and may have any strides."""
    elements = memory.view(rng.choice(["u1", "u2", "u8"]))
    start = elements.size // 2 + rng.integers(-20, 20)
    strides = rng.integers(-30, 30, rank) * elements.itemsize
    return np.lib.stride_tricks.as_strided(elements[start:], rng.integers(1, 5, rank), strides)


@on_host
def test_random_views(target: object) -> None:
    fill = kernel(SOURCE)
    rng = np.random.default_rng(0)
    memory = np.zeros(1 << 14, np.uint8)
    shared = interleaved = 0
    for _ in range(3000):
        x, y = random_view(rng, memory, 3), random_view(rng, memory, 2)
        if np.unique(np.tensordot(y.strides, np.indices(y.shape), 1)).size < y.size:
            continue
        if np.shares_memory(x, y):
            shared += 1
            with pytest.raises(tilec.ArgumentError, match="y: it overlaps x"):
                fill(x, y)
        else:
            interleaved += np.may_share_memory(x, y)
            fill(x, y)
    assert min(shared, interleaved) > 300


@on_host
def test_long_views(target: object) -> None:
    fill = kernel(SOURCE)
    memory = np.zeros((1, 1, 1 << 20), np.uint8)
    fill(memory[:, :, ::2], memory[0, :, 1::4])
    with pytest.raises(tilec.ArgumentError, match="y: it overlaps x"):
        fill(memory[:, :, ::6], memory[0, :, 1::5])

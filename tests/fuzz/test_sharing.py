"""A launch in place runs only if the kernel's twin in Python finds that it is safe."""

import collections

import numpy as np
import pytest

from fuzz.sharing import LENGTH, generate, is_safe, launches


def try_launches(target, seed):
    import tilec

    kernel, x = target.kernel(generate(seed)[0]), np.zeros(LENGTH, np.int32)
    ran = []
    for grid, numbers in launches(seed, 40):
        try:
            kernel(x, *numbers, x, grid=grid)
            ran.append((grid, numbers))
        except tilec.ArgumentError as error:
            assert "y: it overlaps x" in str(error)
    return ran


@pytest.mark.devices("interp")
def test_only_safe_launches_run(device):
    grids = collections.Counter()
    for seed in range(400):
        source, touches = generate(seed)
        for grid, numbers in device.call(try_launches, seed):
            assert is_safe(touches, grid, numbers), f"{source}\n{grid} {numbers}"
            grids[grid] += 1
    assert grids[3, 1] > 1000 and grids[2, 2] > 50

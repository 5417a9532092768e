"""What Python pays on the host: for a warm launch, and from `import` to a first result."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch

from . import triton_peers
from .contest import EXAMPLES, Result, Row, load, randn

CALLS = 200  # few enough that the GPU's queue never fills
ROUNDS = 41

# PyTorch and its context are there before the clock starts, for both sides.
FIRST_RESULT = """
import time, torch
a, b, c = torch.ones(3, 4096, device="cuda")
torch.cuda.synchronize()
start = time.perf_counter()
{statements}
torch.cuda.synchronize()
elapsed = time.perf_counter() - start
assert torch.equal(c, a + b)
print(elapsed * 1e3)
"""
STARTS = {
    "ours": f"import tilec; tilec.load({str(EXAMPLES / 'add.tile')!r}).add(a, b, c)",
    "Triton": "import triton_peers; triton_peers.add(a, b, c)",
}


def host_milliseconds(run):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        run()
    return (time.perf_counter() - start) * 1e3 / CALLS


def launch(allocates):
    a, b, c = (randn(1024, dtype=torch.float32) for _ in range(3))
    add, triton_add = load(EXAMPLES / "add.tile").add, triton_peers.add_kernel
    if allocates:
        runs = {"ours": lambda: add(a, b), "PyTorch": lambda: torch.add(a, b)}
    else:
        runs = {
            "ours": lambda: add(a, b, c),
            "PyTorch": lambda: torch.add(a, b, out=c),
            "Triton": lambda: triton_add[(1,)](a, b, c, 1024, TILE=1024),
        }
    for run in runs.values():
        c.zero_()
        result = run()
        assert torch.equal(result if allocates else c, a + b)
    rounds = [[host_milliseconds(run) for run in runs.values()] for _ in range(ROUNDS)]
    times = dict(zip(runs, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    return Result(times, ", ".join(f"{name} {1e3 * each:.2f} us" for name, each in times.items()))


def start_milliseconds(statements):
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["TILE_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"], folder)
        path = os.pathsep.join([*map(os.path.abspath, sys.path), str(Path(__file__).parent)])
        env = os.environ | caches | {"PYTHONPATH": path}
        command = [sys.executable, "-c", FIRST_RESULT.format(statements=statements)]
        return float(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def first_result():
    times = {name: start_milliseconds(statements) for name, statements in STARTS.items()}
    return Result(times, ", ".join(f"{name} {each:.0f} ms" for name, each in times.items()))


# An environment keeps these rows out of the parallel warm-up.
ALONE = {"OMP_NUM_THREADS": "1"}
ROWS = [
    Row("python/launch", partial(launch, False), {"Triton": 1 / 0.35, "PyTorch": 1}, ALONE),
    Row("python/launch-allocating", partial(launch, True), {}, ALONE),
    Row("python/first-result", first_result, {"Triton": 1 / 0.2}, ALONE),
]

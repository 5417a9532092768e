"""What Python pays on the host: for a warm launch, and from `import` to a first result."""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch

import tilec.cutile

from . import triton_peers
from .contest import EXAMPLES, Result, Row, load, randn
from .launches import has_cutile, imported_twice, twin_of

CALLS = 200  # few enough that the GPU's queue never fills
ROUNDS = 41
CACHES = "TILE_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_TILE_CACHE_DIR", "CUDA_CACHE_PATH"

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
CUTILE_START = "import cutile_peers; cutile_peers.add(torch.cuda.current_stream(), a, b, c)"


def host_milliseconds(run):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        run()
    return (time.perf_counter() - start) * 1e3 / CALLS


def race_launches(runs, a, b, c):
    """A launch writes the sum to `c`, or gives it."""
    for run in runs.values():
        c.zero_()
        result = run()
        assert torch.equal(result if isinstance(result, torch.Tensor) else c, a + b)
    rounds = [[host_milliseconds(run) for run in runs.values()] for _ in range(ROUNDS)]
    times = dict(zip(runs, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    return Result(times, ", ".join(f"{name} {1e3 * each:.2f} us" for name, each in times.items()))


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
    return race_launches(runs, a, b, c)


def triton_launch():
    a, b, c = (randn(1024, dtype=torch.float32) for _ in range(3))
    kernels = {"ours": twin_of(triton_peers.add_kernel.fn), "Triton": triton_peers.add_kernel}
    runs = {name: lambda k=k: k[(1,)](a, b, c, 1024, TILE=1024) for name, k in kernels.items()}
    return race_launches(runs, a, b, c)


def cutile_launch():
    a, b, c = (randn(1024, dtype=torch.float32) for _ in range(3))
    stream, name = torch.cuda.current_stream(), "bench.cutile_peers"
    if has_cutile():
        modules = dict(zip(("cuTile", "ours"), imported_twice(name), strict=True))
    else:
        tilec.cutile.install()
        modules = {"ours": importlib.import_module(name)}
    runs = {
        name: partial(each.ct.launch, stream, (1,), each.add_kernel, (a, b, c, 1024))
        for name, each in modules.items()
    }
    return race_launches(runs, a, b, c)


def start_milliseconds(statements):
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(CACHES, folder)
        path = os.pathsep.join([*map(os.path.abspath, sys.path), str(Path(__file__).parent)])
        env = os.environ | caches | {"PYTHONPATH": path}
        command = [sys.executable, "-c", FIRST_RESULT.format(statements=statements)]
        return float(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def first_result(starts):
    times = {name: start_milliseconds(statements) for name, statements in starts.items()}
    return Result(times, ", ".join(f"{name} {each:.0f} ms" for name, each in times.items()))


def cutile_first_result():
    ours = f"import tilec.cutile; tilec.cutile.install(); {CUTILE_START}"
    return first_result({"ours": ours} | ({"cuTile": CUTILE_START} if has_cutile() else {}))


# An environment keeps these rows out of the parallel warm-up.
ALONE = {"OMP_NUM_THREADS": "1"}
ROWS = [
    Row("python/launch", partial(launch, False), {"Triton": 1 / 0.35, "PyTorch": 1}, ALONE),
    Row("python/launch-allocating", partial(launch, True), {}, ALONE),
    Row("python/first-result", partial(first_result, STARTS), {"Triton": 1 / 0.2}, ALONE),
    Row("python/triton-launch", triton_launch, {"Triton": 2}, ALONE),
    Row("python/cutile-launch", cutile_launch, {"cuTile": 1}, ALONE),
    Row("python/cutile-first-result", cutile_first_result, {"cuTile": 2}, ALONE),
]

"""Where the build is, and the environment in which its programs run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
ROOT = TESTS.parent
EXAMPLES = ROOT / "examples"
BUILD = Path(os.environ.get("TILE_BUILD") or ROOT / "build")
TILEC = BUILD / "bin" / "tilec"
PTXAS = os.environ.get("PTXAS") or shutil.which("ptxas")
# Under `make SANITIZE=1`, the sanitizer's library, which Python must load before ours.
SANITIZER_RUNTIME = os.environ.get("TILE_SANITIZER_RUNTIME")


def environment(simulate=None, python=False, **variables):
    """For a child process. `simulate` is the architecture of a simulated GPU, such as "sm_90"."""
    result = dict(os.environ)

    def prepend(name, *paths):
        result[name] = os.pathsep.join([*map(str, paths), *filter(None, [result.get(name)])])

    if simulate:
        prepend("LD_LIBRARY_PATH", BUILD / "sim")
        result["TILE_SIM_ARCH"] = simulate
    if python:
        prepend("PYTHONPATH", BUILD / "python", TESTS)
        result["OPENBLAS_NUM_THREADS"] = "1"
    if python and SANITIZER_RUNTIME:
        result["LD_PRELOAD"] = SANITIZER_RUNTIME
        result["ASAN_OPTIONS"] = "detect_leaks=0"
    return result | {name: str(value) for name, value in variables.items()}


def run_tilec(*arguments, simulate=None, **options):
    """Runs the command, with the options of subprocess.run, and captures its output as text."""
    defaults = {"env": environment(simulate), "capture_output": True, "text": True, "timeout": 300}
    return subprocess.run([TILEC, *map(str, arguments)], check=False, **defaults | options)


def has_gpu():
    """Asked in a child, so that this process may still fork, or load the simulator."""
    if "TILE_TEST_HAS_GPU" not in os.environ:  # pytest's own workers inherit the answer
        probe = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"
        child = subprocess.run([sys.executable, "-c", probe], capture_output=True, check=False)
        os.environ["TILE_TEST_HAS_GPU"] = str(child.returncode == 0)
    return os.environ["TILE_TEST_HAS_GPU"] == "True"

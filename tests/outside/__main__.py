"""python -m outside CHECKOUT [--simulate sm_90] [pytest's arguments]"""

import argparse
import os
import sys
from pathlib import Path

from harness import ROOT, environment

# By a folder that only that project has: its tests, and where its own package is.
SUITES = {
    "src/cuda/tile": (
        # The last two are of its compiler's disk cache.
        ["test", *(f"--ignore-glob=*/{x}" for x in ("bench_*", "test_cache.py", "test_cli.py"))],
        None,
    ),
    "src/tilegym": (["tests/ops", "-k", "test_op"], "src"),
    "src/liger_kernel": (
        ["test/transformers", "--ignore-glob=*cute*", "--ignore-glob=*cutile*"],
        "src",
    ),
    "fla/ops": (["tests/ops"], "."),
}

parser = argparse.ArgumentParser("outside", allow_abbrev=False)
parser.add_argument("checkout", type=Path)
parser.add_argument("--simulate", metavar="ARCH", help="run compiled code on the simulator")
options, rest = parser.parse_known_args()
checkout = options.checkout.resolve()
known = [suite for mark, suite in SUITES.items() if (checkout / mark).is_dir()]
tests, package = known[0] if known else ([], ".")
paths = [each for before, each in zip(["", *rest], rest, strict=False) if before[:2] != "--"]
if any((checkout / each.partition("::")[0]).exists() for each in paths):
    tests = tests[1:]

env = environment(options.simulate, python=True)
folders = [env["PYTHONPATH"], ROOT / "tests", *([checkout / package] if package else [])]
env["PYTHONPATH"] = os.pathsep.join(map(str, [*folders, os.environ.get("PYTHONPATH", "")]))
env["PYTHONDONTWRITEBYTECODE"] = "1"
command = ["-m", "pytest", "-q", "-p", "outside.plugin", "-p", "no:cacheprovider", "-o", "addopts="]
command += ["--continue-on-collection-errors", *["--simulated"] * bool(options.simulate)]
os.chdir(checkout)
os.execve(sys.executable, [sys.executable, *command, *tests, *rest], env)

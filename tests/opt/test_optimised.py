"""Random programs must give the same on the interpreter before and after they are optimised."""

import subprocess
import sys

from harness import environment


def test_random_programs():
    command = [sys.executable, "-m", "fuzz", "0:400", "--devices=opt", "-j1", "--shrink-time=10"]
    child = subprocess.run(command, env=environment(python=True), capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr
    assert child.stdout.startswith("400 programs")

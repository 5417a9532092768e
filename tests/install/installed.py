"""A copy of the package in a clean environment, outside the checkout."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy

from harness import BUILD, EXAMPLES

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, **options):
    child = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout


def lend(folder, *modules):
    """Puts packages of this environment in the folder, which spares downloading them."""
    folder.mkdir()
    for module in modules:
        package = Path(module.__file__).parent
        for path in package.parent.glob(f"{package.name}*"):
            (folder / path.name).symlink_to(path)
    return folder


class Installed:
    def __init__(self, folder, *requirement, env=None):
        self.folder, self.prefix = folder, folder / "an env"
        venv.create(self.prefix, symlinks=True)
        python = self.prefix / "bin/python"
        run(*PIP, "--python", python, "install", "--no-compile", *requirement, cwd=folder, env=env)
        shutil.copy(EXAMPLES / "matmul.tile", folder)
        shutil.copy(Path(__file__).with_name("three_kernels.py"), folder)
        # With only the environment on the path, there is no LLVM, toolkit or C compiler to find.
        self.env = {"PATH": str(python.parent), "TILE_CACHE": "0", "OPENBLAS_NUM_THREADS": "1"}
        self.env["PYTHONPATH"] = str(lend(folder / "lent", numpy))

    def run(self, *command, **variables):
        return run(*command, cwd=self.folder, env=self.env | variables)

    def check(self, home=None):
        """`home` is the folder that must have the libraries, if that is not the environment."""
        simulator = {"LD_LIBRARY_PATH": str(BUILD / "sim"), "TILE_SIM_ARCH": "sm_90"}
        for arguments, variables in ([], {}), (["gpu"], simulator):
            loaded = self.run("python", "three_kernels.py", *arguments, **variables).splitlines()
            assert [Path(path).is_relative_to(home or self.prefix) for path in loaded] == [True] * 2
        assert ".entry" in self.run("tilec", "matmul.tile", "--entries", "general", "-o", "-")
        assert subprocess.run(["tilec", "--no"], capture_output=True, env=self.env).returncode == 2
        server = subprocess.run(["tilec-lsp"], capture_output=True, text=True, env=self.env)
        assert server.returncode == 1 and "[lsp]" in server.stderr

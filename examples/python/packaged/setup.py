"""Compiles the package's kernels while it is built, so that it ships PTX and no source."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

import tilec


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        for source in Path("my_kernels").glob("*.tile"):
            # PTX for sm_80 runs on every later GPU, and building it needs none.
            ptx = tilec.load(source, arch="sm_80").emit("ptx")
            Path(self.build_lib, source).with_suffix(".ptx").write_text(ptx)


setup(cmdclass={"build_py": BuildWithKernels})

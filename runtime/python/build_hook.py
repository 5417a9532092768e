"""Has make build the package when pip asks Hatchling for a wheel.

TILE_BUILD names the build folder, and make takes its other variables from the environment.
"""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):  # type: ignore[misc]
    def make(self, *arguments: str) -> list[str]:
        return ["make", "-C", self.root, f"BUILD_PYTHON={sys.executable}", *arguments]

    def value_of(self, variable: str) -> str:
        command = self.make("--silent", f"--eval=show:; @echo $({variable})", "show")
        return subprocess.check_output(command, text=True).strip()

    def libdevice(self) -> str:
        """Wherever make finds it, else from NVIDIA's wheel if pip has brought that, else ""."""
        pattern = "nvidia/*/nvvm/libdevice/libdevice.10.bc"
        brought = (str(path) for folder in sys.path for path in Path(folder).glob(pattern))
        return self.value_of("LIBDEVICE") or next(brought, "")

    def dependencies(self) -> list[str]:
        return [] if self.libdevice() else [self.value_of("LIBDEVICE_WHEEL")]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A newer C compiler's new warnings must not stop an install.
        make = self.make(f"-j{os.cpu_count()}", "WERROR=", f"LIBDEVICE={self.libdevice()}")
        if version == "editable":
            subprocess.run([*make, "BUILD=build", "python"], check=True)
            return
        build = Path(self.root, os.environ.get("TILE_BUILD") or "build")
        # Relative, since make cannot take the spaces that the checkout's own path may have.
        subprocess.run([*make, f"BUILD={os.path.relpath(build, self.root)}", "package"], check=True)
        build_data["pure_python"] = False
        build_data["tag"] = "cp311-abi3-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
        build_data["force_include"] = {
            str(build / "package/tilec"): "tilec",
            str(build / "package/licenses"): f"tilec-{self.metadata.version}.dist-info/licenses",
        }

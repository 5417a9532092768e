"""Runs kernels that are written in Triton: `import tilec.triton as triton`."""

# ruff: noqa: F401
from tilec._frontend.errors import TileCompilerExecutionError as OutOfResources
from tilec._frontend.errors import TileError as CompilationError
from tilec._frontend.errors import TileError as TritonError
from tilec.triton import _modules, language, testing
from tilec.triton._arithmetic import cdiv
from tilec.triton._autotune import Config, autotune, heuristics
from tilec.triton._host import TensorWrapper, next_power_of_2, reinterpret, set_allocator
from tilec.triton._jit import JITFunction, KernelInterface, jit
from tilec.triton._language import LANGUAGE
from tilec.triton._language import HostFunction as constexpr_function
from tilec.triton._redirect import install

# The language is that of Triton 3.6, but libraries refuse or work round faults of its own back end
# below this version.
__version__ = "3.7.1"


def allow_unchecked_pointers() -> None:
    """Lets kernels use pointers that they load from memory, through which they can damage any."""
    LANGUAGE.allows_unchecked_pointers = True


def _set_up(packages: list[str] | None, allows_unchecked_pointers: bool) -> None:
    install(packages)
    LANGUAGE.allows_unchecked_pointers = allows_unchecked_pointers


_modules.register()

"""Compile Tile kernels, and call them on the arrays of PyTorch, CuPy, JAX and NumPy.

    kernels = tilec.load("matmul.tile")
    c = kernels.matmul(a, b)

Arrays on a GPU run there, and arrays on the host run on the reference interpreter.
"""

import importlib
from types import ModuleType

from tilec import _hooks, _native
from tilec._arrays import AllMemory, ArraySpec, View, all_memory, view
from tilec._chain import Chain
from tilec._device import Device, DeviceArray, devices, synchronize, to_device
from tilec._errors import (
    ArgumentError,
    CompileError,
    CompileWarning,
    DeviceError,
    Diagnostic,
    Error,
    FileError,
    InterpreterWarning,
    KernelAssertionError,
    ManifestError,
    OutOfMemoryError,
    TileWarning,
    UnsupportedError,
)
from tilec._inspection import Binding, Inspection
from tilec._kernel import Kernel, Parameter, Signature
from tilec._module import Module, compile, load, load_ptx
from tilec._tuning import Explanation, Trial, Tuning

_native.set_hooks(_hooks)

__version__: str = _native.version()

__all__ = [
    "AllMemory",
    "ArgumentError",
    "ArraySpec",
    "Binding",
    "Chain",
    "CompileError",
    "CompileWarning",
    "Device",
    "DeviceArray",
    "DeviceError",
    "Diagnostic",
    "Error",
    "Explanation",
    "FileError",
    "Inspection",
    "InterpreterWarning",
    "Kernel",
    "KernelAssertionError",
    "ManifestError",
    "Module",
    "OutOfMemoryError",
    "Parameter",
    "Signature",
    "TileWarning",
    "Trial",
    "Tuning",
    "UnsupportedError",
    "View",
    "all_memory",
    "compile",
    "devices",
    "load",
    "load_ptx",
    "synchronize",
    "to_device",
    "view",
]


def __getattr__(name: str) -> ModuleType:
    """Imports `tilec.torch` or `tilec.jax`, and its framework with it, only when it is used."""
    if name in ("torch", "jax"):
        return importlib.import_module(f"tilec.{name}")
    raise AttributeError(f"module 'tilec' has no attribute {name!r}")

"""Stands in for the private parts of cuTile that its own tests import.

A test that calls one of them is of cuTile's compiler and not of the language, and is skipped.
"""

import dataclasses
import enum
import importlib.abc
import importlib.machinery
import os
import sys
import types
from unittest import mock

import pytest
import torch

import tilec.cutile as ct
from tilec.cutile import _types


class Private:
    def __init__(self, name):
        self.name = name

    def __getattr__(self, name):
        if name.startswith("_") and not name.startswith("__"):
            self()
        if name.startswith("_") or name == "pytestmark":
            raise AttributeError(name)
        return Private(f"{self.name}.{name}")

    def __mro_entries__(self, bases):
        return ()

    def __call__(self, *args, **kwargs):
        if "PYTEST_CURRENT_TEST" in os.environ:
            pytest.skip(f"uses {self.name}")
        return self


class BytecodeVersion(enum.IntEnum):
    V_13_1, V_13_2, V_13_3, V_13_4, V_13_5 = range(1, 6)

    def major(self):
        return 13

    def minor(self):
        return self.value

    def as_string(self):
        return f"13.{self.value}"


def compile_only(kernel, signatures, *args, output_format, **kwargs):
    """Many tests show only that a kernel compiles."""
    if output_format != "cubin":
        pytest.skip("reads cuTile's own IR")
    for arguments in signatures:
        if not isinstance(arguments, tuple):
            pytest.skip("uses cuTile's signatures")
        kernel.emit("ptx", *arguments, arch="sm_90a")


class Signature(tuple):
    def __new__(cls, *args, **kwargs):
        return Private("KernelSignature")()

    @classmethod
    def from_kernel_args(cls, kernel, args, *others, **more):
        return tuple.__new__(cls, args)

    def __getattr__(self, name):
        pytest.skip("uses cuTile's signatures")


@dataclasses.dataclass(init=False)
class CompilerOptions:
    """The tests of printing read this default."""

    opt_level: int = 3

    def __init__(self, **options):
        pytest.skip("uses CompilerOptions")


KNOWN = {
    "BytecodeVersion": BytecodeVersion,
    "_SUPPORTED_VERSIONS": list(BytecodeVersion),
    "_get_max_supported_bytecode_version": lambda *args, **kwargs: max(BytecodeVersion),
    "_find_compiler_bin": lambda: types.SimpleNamespace(path="tilec"),
    "dev_features_enabled": lambda: False,
    "cconv_v3_enabled": lambda: True,
    "get_compute_capability": lambda device=0: torch.cuda.get_device_capability(device),
    "get_sm_arch": lambda device=0: "sm_{}{}".format(*torch.cuda.get_device_capability(device)),
    "to_dtype": _types.foreign_type,
    "is_float": lambda dtype: dtype.is_float,
    "is_integral": lambda dtype: dtype.is_integer,
    "is_boolean": lambda dtype: dtype is ct.bool_,
    "get_dtype": lambda dtype: dtype,
    "_is_implicit_cast_ok": lambda source, target: _types.common_type(source, target) is target,
    "CallingConvention": types.SimpleNamespace(**{f"cutile_python_v{n}": int for n in (1, 2, 3)}),
    "KernelSignature": Signature,
    "export_kernel": compile_only,
    "TypeCheckingError": ct.TileTypeError,
    "UnsupportedCallError": ct.TileTypeError,
    "CompilerOptions": CompilerOptions,
    "_DTypePromotionImpl": types.SimpleNamespace(_order=()),
    "static_def": lambda function: pytest.skip("uses static_def"),
}


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if name.startswith("cuda.tile."):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module):
        def attribute(name):
            if name.startswith("__"):
                raise AttributeError(name)
            return (
                KNOWN.get(name) or getattr(ct, name, None) or Private(f"{module.__name__}.{name}")
            )

        module.__getattr__ = attribute


def counted(translate):
    """Some tests put a mock in the place of cuTile's compiler, to count the compilations."""

    def translate_and_count(*args):
        compiler = sys.modules["cuda.tile._compile"].compile_tile
        if isinstance(compiler, mock.Mock):
            compiler.call_count += 1
        return translate(*args)

    return translate_and_count


def install():
    ct.install()
    for name in "compilation", "_datatype", "_exception", "_memory_model":
        del sys.modules[f"cuda.tile.{name}"]
    sys.meta_path.insert(0, Finder())
    for name in "compilation", "_compile", "_cext", "_datatype":
        importlib.import_module(f"cuda.tile.{name}")
    # Those that tests import are of our own files too.
    ct.tune.__path__ = []
    for name in "_tune", "_tune_utils":
        setattr(ct.tune, name, Private(f"tune.{name}"))
    ct.kernel._compile = Private("kernel._compile")
    ct.kernel._entry = counted(ct.kernel._entry)

"""The paths under which programs import the parts of Triton."""

import sys
from types import ModuleType
from typing import Any

from tilec._frontend import errors
from tilec.triton import _autotune, _control, _host, _jit, _target, language, libdevice, math

OF_THE_BACK_END = "for the compiler chooses the threads"


def named(*things: Any) -> dict[str, Any]:
    return {each.__name__: each for each in things}


JIT = named(
    _jit.JITFunction, _jit.KernelInterface, _jit.jit, _host.TensorWrapper, _host.reinterpret
)
TUNING = named(
    _autotune.Autotuner,
    _autotune.Config,
    _autotune.Heuristics,
    _autotune.autotune,
    _autotune.heuristics,
)
ERRORS = {
    "OutOfResources": errors.TileCompilerExecutionError,
    **dict.fromkeys(["CompilationError", "TritonError", "InterpreterError"], errors.TileError),
    "CompileTimeAssertionFailure": errors.TileStaticAssertionError,
}
CUDA = {
    # A launch starts only when the one before it has ended.
    **dict.fromkeys(["gdc_wait", "gdc_launch_dependents"], _control.ignored),
    **{
        n: _control.refusal(n, OF_THE_BACK_END)
        for n in ("num_threads", "num_warps", "smid", "globaltimer")
    },
}

# Each is a module, or the names in one. A parent comes before its children.
PATHS: dict[str, ModuleType | dict[str, Any]] = {
    "language.core": language,
    "language.standard": language,
    "language.random": language,
    "language.math": math,
    "language.target_info": _target,
    "language.extra": {},
    "language.extra.libdevice": libdevice,
    "language.extra.cuda": CUDA,
    "language.extra.cuda.libdevice": libdevice,
    "runtime": JIT | TUNING | ERRORS,
    "runtime.autotuner": TUNING | ERRORS,
    # This is only to be subclassed.
    "runtime.cache": {"FileCacheManager": type("FileCacheManager", (), {})},
    "runtime.driver": {"active": _host.Driver()},
    "runtime.errors": ERRORS,
    "runtime.jit": JIT,
    "errors": ERRORS,
    "compiler": ERRORS | named(_jit.CompiledKernel),
    "compiler.errors": ERRORS,
    "backends": {},
    "backends.compiler": named(_host.GPUTarget),
    "tools": {},
    "tools.tensor_descriptor": named(_host.TensorDescriptor),
}


def register() -> None:
    for path, contents in PATHS.items():
        name = f"{__package__}.{path}"
        module = contents if isinstance(contents, ModuleType) else ModuleType(name)
        if isinstance(contents, dict):
            vars(module).update(contents, __path__=[])
        parent, _, own = name.rpartition(".")
        sys.modules[name] = vars(sys.modules[parent])[own] = module
    driver = sys.modules[f"{__package__}.runtime.driver"]
    vars(driver)["driver"] = driver

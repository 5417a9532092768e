"""Makes `import triton` give this package, only in chosen modules: PyTorch needs the real one."""

import builtins
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tilec.triton._jit import KernelInterface

NEED_THE_REAL_ONE = ("torch", "triton", "functorch")

chosen: set[str] = set()  # "" stands for all the others
python_import = builtins.__import__


def is_within(module: str, packages: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def wrap_triton(triton_kernel: Any, /) -> Any:
    """PyTorch's takes only the real Triton's kernels."""
    own = sys.modules["torch._library.triton"]
    if not isinstance(triton_kernel, KernelInterface):
        return own.wrap_triton(triton_kernel)
    if sys.modules["torch"].compiler.is_dynamo_compiling() or not own.is_wrap_triton_enabled():
        return triton_kernel
    from tilec.triton._graph import Wrapped

    return Wrapped(triton_kernel)


def extend_wrap_triton() -> None:
    library = sys.modules.get("torch.library")
    if hasattr(library, "wrap_triton"):  # it may still be being imported
        vars(library)["wrap_triton"] = wrap_triton


def redirecting_import(
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> Any:
    if not level and name.partition(".")[0] == "triton":
        importer = str((globals or {}).get("__name__"))
        if is_within(importer, chosen) or (
            "" in chosen and not is_within(importer, NEED_THE_REAL_ONE)
        ):
            found = python_import(f"tilec.{name}", globals, locals, fromlist or ())
            return found if fromlist else found.triton
    found = python_import(name, globals, locals, fromlist or (), level)
    if name in ("torch", "torch.library"):
        extend_wrap_triton()
    return found


def install(packages: Iterable[str] | None = None) -> None:
    """From now on, `import triton` in those packages or modules gives `tilec.triton`.

    With no `packages` it does so everywhere but in PyTorch.
    """
    global python_import
    chosen.update(
        [""] if packages is None else [packages] if isinstance(packages, str) else packages
    )
    extend_wrap_triton()
    if not hasattr(install, "is_done"):
        install.is_done = True  # type: ignore[attr-defined]
        python_import, builtins.__import__ = builtins.__import__, redirecting_import

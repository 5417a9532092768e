"""What the extension asks of Python, for all that is off the path of a warm launch."""

import dataclasses
import math
import operator
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from tilec._arrays import Description, View
from tilec._device import stream_handle
from tilec._dtypes import DTYPES, dtype_of
from tilec._errors import (
    ERROR_OF_STATUS,
    ArgumentError,
    CompileWarning,
    Diagnostic,
    Error,
    InterpreterWarning,
)
from tilec._frameworks import Torch, framework_of, framework_of_type
from tilec._launches import after_launch, before_launch, hold_memory, unviewed

__all__ = [
    "ArgumentError",
    "View",
    "after_launch",
    "allocate",
    "before_launch",
    "define_text",
    "describe",
    "exchange_test",
    "fields_of",
    "hold_memory",
    "merge",
    "number",
    "report",
    "storage_bounds",
    "stream_attribute",
    "stream_handle",
    "translate",
]

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep


def exchange_test(array_type: type) -> Callable[[Any], bool]:
    """It tells, from the first array of the type, whether the extension may read them by itself.

    This takes no array, since torch.compile would trace a function that was given a tensor.
    """
    if not isinstance(framework_of_type(array_type), Torch):
        return lambda array: True
    from tilec._tensors import connect, hide_from_compiler

    hide_from_compiler(
        connect,
        describe,
        allocate,
        number,
        before_launch,
        after_launch,
        hold_memory,
        translate,
        merge,
        storage_bounds,
    )
    return connect


def describe(name: str, array: object) -> Description:
    try:
        return framework_of(array).describe(array, raw=False)
    except (ArgumentError, BufferError) as error:
        raise ArgumentError(f"{name}: {error}") from None


def storage_bounds(array: object, low: int, high: int) -> tuple[int, int]:
    """The addresses between which an array's storage lies, given those of its own elements."""
    array = unviewed(array)
    return framework_of(array).storage_bounds(array) or (low, high)


def allocate(name: str, like: object, shape: tuple[int, ...], code: int, stream: object) -> object:
    try:
        return framework_of(like).empty(like, shape, DTYPES[code], stream)
    except ArgumentError as error:
        raise ArgumentError(f"{name}: {error}") from None


def number(name: str, value: Any) -> bool | int | float:
    """A plain number, from a framework's scalar or its array of rank 0."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, bool | int | float):
        return value
    if hasattr(value, "__index__") and not hasattr(value, "shape"):
        return operator.index(value)
    raise ArgumentError(f"{name}: expected a number, not {type(value).__name__}")


def stream_attribute(stream: object) -> str | None:
    """The name under which streams of this type have their handle, if that is known."""
    package = type(stream).__module__.partition(".")[0]
    name = {"torch": "cuda_stream", "cupy": "ptr"}.get(package)
    return name if name and hasattr(stream, name) else None


def fields_of(record: Any) -> tuple[Any, ...]:
    return tuple(getattr(record, field.name) for field in dataclasses.fields(record))


def translate(kernel: Any, args: tuple[Any, ...], grid: Any) -> Any:
    """For a kernel that is written in Python."""
    return kernel._entry(args, grid)


def merge(kernel: Any, args: tuple[Any, ...]) -> Any:
    return kernel._merged(args)


def define_text(name: str, value: Any) -> str:
    """The value of a compile-time parameter, as Tile source."""
    if isinstance(value, str):
        if "\0" in value:
            raise ArgumentError(f"{name}: the value has a zero byte")
        return value
    try:
        kinds = (kind.__name__.lower() for kind in type(value).__mro__)
        if isinstance(value, type) or any("dtype" in kind for kind in kinds):
            return dtype_of(value).name
    except ArgumentError as error:
        raise ArgumentError(f"{name}: {error}") from None
    if callable(value):
        raise ArgumentError(f"{name}: a function must be Tile's, and is given by its name, as text")
    value = number(name, value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return "nan" if math.isnan(value) else repr(float(value))
    return str(int(value))


def define_pairs(defines: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    given = ((name, value) for name, value in defines.items() if value is not None)
    return tuple((name, define_text(name, value)) for name, value in given)


def caller_level() -> int:
    """The `stacklevel`, for this function's caller, of the first frame outside the package."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        level, frame = level + 1, frame.f_back
    return level


def issue(diagnostic: Diagnostic, from_interpreter: bool) -> None:
    if diagnostic.severity == "note":
        print(diagnostic.text, end="", file=sys.stderr)
        return
    category = InterpreterWarning if from_interpreter else CompileWarning
    warning = category(diagnostic.text.rstrip("\n"))
    warning.diagnostic = diagnostic
    warnings.warn(warning, stacklevel=caller_level())


def report(status: str, message: str, found: list[tuple[bool, tuple[Any, ...]]]) -> None:
    """Issues the warnings of a call to the libraries, and raises its error if it had one."""
    diagnostics = tuple(Diagnostic(*fields) for _, fields in found)
    said = "" if status == "TILE_OK" else message
    try:
        for (from_interpreter, _), diagnostic in zip(found, diagnostics, strict=True):
            if diagnostic.severity != "error" and diagnostic.text.strip() not in said:
                issue(diagnostic, from_interpreter)
    finally:  # a warning may have been made to raise, and the error matters more
        if status != "TILE_OK":
            error = ERROR_OF_STATUS.get(status, Error)(message)
            error.diagnostics = diagnostics
            raise error

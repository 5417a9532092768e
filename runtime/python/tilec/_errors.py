"""The exceptions and warnings of the package."""

from typing import NamedTuple


class Diagnostic(NamedTuple):
    """One error or warning about Tile source."""

    severity: str  # "error", "warning", or "note" from `static_print`
    file: str  # "" if it has no place
    line: int  # from 1; 0 if it has no place
    column: int  # likewise, and 0 after a `#line` directive
    message: str
    text: str  # all of it, as the tilec command prints it


class Error(Exception):
    """The base of all the package's exceptions."""

    diagnostics: tuple[Diagnostic, ...] = ()


class CompileError(Error):
    """An error in Tile source or in linked code. `diagnostics` has each as data."""


class ArgumentError(Error, TypeError, ValueError):
    """A call was refused before anything ran: a wrong name, type, shape or device."""


class KernelAssertionError(Error, AssertionError):
    """An `assert` failed in a kernel."""


class DeviceError(Error, RuntimeError):
    """There is no GPU, the code does not suit it, or the driver failed."""


class ManifestError(Error, ValueError):
    """PTX that tilec did not write, or that is damaged or from a later version."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class OutOfMemoryError(Error, MemoryError):
    """Host or device memory ran out."""


class UnsupportedError(Error, RuntimeError):
    """The request cannot be met here: running PTX on host arrays, say."""


class TileWarning(UserWarning):
    """The base of all the package's warnings."""

    diagnostic: Diagnostic | None = None


class CompileWarning(TileWarning):
    """Source that is legal, but nearly always a mistake."""


class InterpreterWarning(TileWarning):
    """A race between blocks, unwritten elements of a result, a stray load, or lost data."""


ERROR_OF_STATUS: dict[str, type[Error]] = {
    "TILE_ERROR_USAGE": ArgumentError,
    "TILE_ERROR_MEMORY": OutOfMemoryError,
    "TILE_ERROR_FILE": FileError,
    "TILE_ERROR_COMPILE": CompileError,
    "TILE_ERROR_MANIFEST": ManifestError,
    "TILE_ERROR_NOT_FOUND": ArgumentError,
    "TILE_ERROR_TYPE": ArgumentError,
    "TILE_ERROR_SHAPE": ArgumentError,
    "TILE_ERROR_POINTER": ArgumentError,
    "TILE_ERROR_NO_DEVICE": DeviceError,
    "TILE_ERROR_MISMATCH": DeviceError,
    "TILE_ERROR_DRIVER": DeviceError,
    "TILE_ERROR_FORKED": DeviceError,
    "TILE_ERROR_ASSERT": KernelAssertionError,
    "TILE_ERROR_UNSUPPORTED": UnsupportedError,
}

"""What a launch needs to know of an array, and reading it by the standard protocols."""

import sys
from typing import Any, NamedTuple

from tilec import _native
from tilec._dtypes import BY_NAME, BY_TYPESTR, DTYPES, DType, dtype_of, foreign_name
from tilec._errors import ArgumentError

LEGACY_STREAM = 1  # what DLPack and the CUDA array interface call the default stream
DLPACK_GPU_KINDS = (2, 13)  # device memory and managed memory
FOREIGN_BYTE_ORDERS = (">", "!") if sys.byteorder == "little" else ("<",)


class ArraySpec(NamedTuple):
    """An array with no memory, for `Kernel.resolve`, `Kernel.instantiate` and `Kernel.emit`."""

    shape: tuple[int, ...]
    dtype: str


class View(NamedTuple):
    """An array whose bits stand for another element type. `view` makes one."""

    array: Any
    dtype: str


def view(array: Any, dtype: object) -> View:
    """Marks an array as holding `dtype`, which has the size of its own type. Nothing is copied.

    This passes the types that a framework lacks: `view(x, "tf32")`, `view(bits, "bf16")`.
    """
    return View(array.array if isinstance(array, View) else array, dtype_of(dtype).name)


class AllMemory(NamedTuple):
    """All of memory, as a vector. `all_memory` makes one."""

    dtype: str


def all_memory(dtype: object) -> AllMemory:
    """A vector whose index is an address divided by the size of `dtype`.

    It serves the addresses that a kernel loads. Nothing checks them, so a wrong one can crash the
    process or corrupt its memory.
    """
    return AllMemory(dtype_of(dtype).name)


class Description(NamedTuple):
    """The extension reads these fields by position."""

    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements; None if dense and row-major
    device: int  # a GPU's number, or _native.HOST, SOME_GPU, NOWHERE or ANYWHERE
    read_only: bool = False
    stream: int | None = None  # where the array's producer works, if that is known
    wait: bool = False  # its owner cannot follow our stream, so the call must wait for the kernel
    owner: object = None  # keeps the memory alive
    is_followed: bool = False  # the launch needs what _launches.py does
    is_ours: bool = False  # a DeviceArray, which needs that too unless the stream is the default


def unknown_type(name: object) -> ArgumentError:
    return ArgumentError(f"Tile has no element type for {name}")


def element_strides(
    shape: tuple[int, ...], byte_strides: tuple[int, ...] | None, size: int
) -> tuple[int, ...] | None:
    if byte_strides is None:
        return None
    if any(step % size and extent > 1 for extent, step in zip(shape, byte_strides, strict=True)):
        raise ArgumentError(f"strides of {byte_strides} bytes are not whole elements of {size}")
    return tuple(step // size for step in byte_strides)


def interface_dtype(array: object, typestr: str, raw: bool) -> DType:
    """With `raw`, a view will give the type, and only the size matters."""
    if typestr.startswith(FOREIGN_BYTE_ORDERS):
        raise ArgumentError(f"the byte order of {typestr!r} is not this machine's")
    if typestr[1:] in BY_TYPESTR:
        return BY_TYPESTR[typestr[1:]]
    # The interfaces have no code for bf16 and the 8-bit floats, but the array's own type says.
    own_name = foreign_name(getattr(array, "dtype", typestr))
    dtype = BY_NAME.get(own_name)
    if dtype is None and raw and typestr[1] in "Vf":
        dtype = BY_TYPESTR.get("u" + typestr[2:])
    if dtype is None:
        raise unknown_type(own_name)
    return dtype


def from_interface(array: object, interface: dict[str, Any], device: int, raw: bool) -> Description:
    """Reads `__array_interface__` or `__cuda_array_interface__`."""
    if interface.get("mask") is not None:
        raise ArgumentError("a masked array cannot be passed")
    dtype = interface_dtype(array, interface["typestr"], raw)
    shape = tuple(interface["shape"])
    strides = element_strides(shape, interface.get("strides"), dtype.size)
    address, read_only = interface["data"]
    stream = interface.get("stream")
    return Description(address or 0, dtype, shape, strides, device, bool(read_only), stream)


def from_buffer(array: Any) -> Description:
    memory = memoryview(array)
    letter = memory.format.lstrip("@=<>!")
    kinds = {"?": "b", "bhilqn": "i", "BHILQN": "u", "efd": "f"}
    kind = next((kind for letters, kind in kinds.items() if letter in list(letters)), "")
    dtype = BY_TYPESTR.get(f"{kind}{memory.itemsize}")
    if dtype is None or memory.format.startswith(FOREIGN_BYTE_ORDERS):
        raise unknown_type(f"the buffer format {memory.format!r}")
    shape = memory.shape or ()
    strides = element_strides(shape, memory.strides, dtype.size)
    address = _native.buffer_address(memory)
    return Description(address, dtype, shape, strides, _native.HOST, memory.readonly, owner=memory)


def from_dlpack(array: Any) -> Description:
    """Reads `__dlpack__`, which does not tell the producer's stream: wait before and after."""
    on_gpu = array.__dlpack_device__()[0] in DLPACK_GPU_KINDS
    stream = LEGACY_STREAM if on_gpu else None
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 3), copy=False)
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    address, code, shape, strides, device, read_only = _native.read_capsule(capsule)
    if on_gpu:
        _native.synchronize(device, 0)
    return Description(
        address, DTYPES[code], shape, strides, device, read_only, wait=on_gpu, owner=capsule
    )


def from_any_protocol(array: Any, raw: bool) -> Description:
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is not None:
        device = _native.device_of(interface["data"][0] or 0)
        if device == _native.SOME_GPU and hasattr(array, "__dlpack_device__"):
            device = array.__dlpack_device__()[1]
        return from_interface(array, interface, device, raw)
    if hasattr(array, "__dlpack__"):
        return from_dlpack(array)
    interface = getattr(array, "__array_interface__", None)
    if interface is not None and isinstance(interface.get("data"), tuple):
        return from_interface(array, interface, _native.HOST, raw)
    if _native.has_buffer(array):
        return from_buffer(array)
    raise ArgumentError(f"expected an array, not {type(array).__name__}")

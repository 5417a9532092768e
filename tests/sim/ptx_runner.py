"""Runs hand-written PTX on the simulator or a GPU, through the Driver API alone."""

import contextlib
import ctypes
import functools
import importlib
import re
import struct

import numpy as np

MAX_DYNAMIC_SHARED = 8
PROGRAMMATIC_SERIALIZATION = 6

# Every kernel has these registers, and the dynamic shared memory `smem`.
PRELUDE = """
.reg .pred %p<16>; .reg .b16 %h<16>; .reg .b32 %r<256>; .reg .b64 %d<32>;
.reg .b32 %thread, %block, %smem; .reg .pred %first;
mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %smem, smem;
setp.eq.u32 %first, %thread, 0;
"""


class DriverError(Exception):
    """Its arguments are the CUDA error and a message."""


def run_test(module, name, arguments):
    getattr(importlib.import_module(f"sim.{module}"), name)(**arguments)


@functools.cache
def library():
    loaded = ctypes.CDLL("libcuda.so.1")
    assert loaded.cuInit(0) == 0
    return loaded


def is_simulated():
    return hasattr(library(), "tile_sim_last_error")


def last_error():
    library().tile_sim_last_error.restype = ctypes.c_char_p
    return library().tile_sim_last_error().decode()


def call(name, *arguments):
    status = getattr(library(), name)(*arguments)
    if status:
        raise DriverError(status, f"{name}: {last_error() if is_simulated() else ''}")


def create(name, *arguments):
    """Calls a function whose first parameter receives a handle or an address."""
    handle = ctypes.c_void_p()
    call(name, ctypes.byref(handle), *arguments)
    return handle


@contextlib.contextmanager
def context(device=0, arch="sm_90", mode="late"):
    """On the simulator, whatever is made inside is freed with the context."""
    if not is_simulated():
        call("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", device))
        yield None
        return
    call("tile_sim_set_arch", arch.encode())
    call("tile_sim_set_async", mode.encode())
    handle = create("cuCtxCreate_v2", 0, device)
    try:
        yield handle
    finally:
        call("cuCtxDestroy_v2", handle)
        call("tile_sim_set_arch", b"sm_90")
        call("tile_sim_set_async", b"late")


def upload(array):
    size = ctypes.c_size_t(array.nbytes)
    pointer = create("cuMemAlloc_v2", size)
    call("cuMemcpyHtoD_v2", pointer, array.ctypes, size)
    return pointer


def download(array, pointer):
    call("cuMemcpyDtoH_v2", array.ctypes, pointer, ctypes.c_size_t(array.nbytes))
    return array


class Tensor:
    """An array that is passed as a tensor map. The box is given in NumPy's order of axes."""

    TYPES = ("uint8", "uint16", "uint32", "int32", "uint64", "int64", "float16", "float32")

    def __init__(self, array, box, swizzle=0, extents=None, fill=0):
        self.array, self.box, self.swizzle, self.fill = array, box, swizzle, fill
        self.extents = extents or array.shape

    def encode(self, pointer):
        storage = np.zeros(192, np.uint8)
        encoded = storage[-storage.ctypes.data % 64 :][:128]
        name = self.array.dtype.name
        call(
            "cuTensorMapEncodeTiled",
            encoded.ctypes,
            self.TYPES.index(name if name in self.TYPES else f"uint{8 * self.array.itemsize}"),
            self.array.ndim,
            pointer,
            np.array(self.extents[::-1], np.uint64).ctypes,
            np.array(self.array.strides[-2::-1], np.uint64).ctypes,
            np.array(self.box[::-1], np.uint32).ctypes,
            np.ones(self.array.ndim, np.uint32).ctypes,
            0,
            (0, 32, 64, 128).index(self.swizzle),
            0,
            self.fill,
        )
        return encoded


def module_text(body, arguments=(), directives="", functions="", target="sm_90a", version="8.4"):
    """The kernel `k`, in which %a0, %a1, ... hold the addresses of the arguments."""
    parameters, loads = [], [f".reg .b64 %a<{len(arguments) + 1}>;"]
    for i, argument in enumerate(arguments):
        if isinstance(argument, Tensor):
            parameters.append(f".param .align 64 .b8 a{i}[128]")
            loads.append(f"mov.b64 %a{i}, a{i}; cvta.param.u64 %a{i}, %a{i};")
        else:
            parameters.append(f".param .u64 a{i}")
            loads.append(f"ld.param.u64 %a{i}, [a{i}];")
    return (
        f".version {version}\n.target {target}\n.address_size 64\n"
        f".extern .shared .align 1024 .b8 smem[];\n{functions}\n"
        f".visible .entry k({', '.join(parameters)})\n{directives}\n"
        f"{{{PRELUDE}{' '.join(loads)}\n{body}\nret;\n}}\n"
    )


def load(text, name="k"):
    return create("cuModuleGetFunction", create("cuModuleLoadData", text.encode()), name.encode())


def launch(kernel, values=(), grid=1, threads=32, shared=0, stream=None):
    """Each value is a NumPy array of a parameter's bytes."""
    addresses = np.array([value.ctypes.data for value in values], np.uint64)
    call(
        "cuLaunchKernel", kernel, grid, 1, 1, threads, 1, 1, shared, stream, addresses.ctypes, None
    )


def launch_early(kernel, values, grid, threads, shared):
    """As one that may start before the kernel ahead of it has ended."""
    addresses = np.array([value.ctypes.data for value in values], np.uint64)
    attribute = np.uint32([PROGRAMMATIC_SERIALIZATION, 0, 1, *[0] * 15])
    config = struct.pack("7IPPQ", grid, 1, 1, threads, 1, 1, shared, 0, attribute.ctypes.data, 1)
    call("cuLaunchKernelEx", config, kernel, addresses.ctypes, None)


def run_text(text, arguments, name="k", grid=1, threads=32, shared=4096, by=launch, **settings):
    """Arrays are copied to the device and back. NumPy scalars are passed by value."""
    with context(**settings):
        kernel = load(text, name)
        call("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED, shared)
        values, copies = [], []
        for argument in arguments:
            if isinstance(argument, np.generic):
                values.append(np.array([argument]))
                continue
            is_tensor = isinstance(argument, Tensor)
            array = argument.array if is_tensor else argument
            pointer = upload(array)
            copies.append((array, pointer))
            values.append(argument.encode(pointer) if is_tensor else np.uint64([pointer.value]))
        by(kernel, values, grid, threads, shared)
        for array, pointer in copies:
            download(array, pointer)


def run(body, *arguments, directives="", functions="", **options):
    run_text(module_text(body, arguments, directives, functions), arguments, **options)


def failure_of(body, *arguments, directives="", **options):
    """The message of a launch that must fail at the line that is marked `// here`."""
    text = module_text(body, arguments, directives)
    try:
        run_text(text, arguments, **options)
    except DriverError as error:
        message = error.args[1]
    else:
        raise AssertionError("the launch found no fault")
    line = int(re.search(r"PTX line (\d+)", message)[1])
    assert "// here" in text.splitlines()[line - 1], message
    return message

"""Streams and graphs, with a stand-in for a framework that has DLPack's exchange API."""

import contextlib
import ctypes
import gc
import struct
import types

import numpy as np
import pytest
from python.support import example, on_gpus, tilec

from harness import assert_equal

POINTER = ctypes.c_void_p
DLPACK_CUDA, DLPACK_FLOAT = 2, 2
NON_BLOCKING, RELAXED_CAPTURE = 1, 2
CAPSULE_NAME = b"dlpack_exchange_api"


def driver(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name


def created(name, *arguments):
    handle = POINTER()
    driver(name, ctypes.byref(handle), *arguments)
    return handle


def framework():
    """A class of vectors of f32 that offers nothing but the exchange API."""

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, POINTER)
    def export(vector, tensor):
        shape = ctypes.addressof(vector.shape_and_strides)
        place = vector.memory.address - 16, DLPACK_CUDA, 0
        fields = struct.pack("PiiiBBHPPQ", *place, 1, DLPACK_FLOAT, 32, 1, shape, shape + 8, 16)
        ctypes.memmove(tensor, fields, len(fields))
        return 0

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(POINTER))
    def current_stream(kind, device, stream):
        stream[0] = Vector.stream
        return 0

    functions = [ctypes.cast(each, POINTER).value for each in (export, current_stream)]
    table = ctypes.create_string_buffer(struct.pack("II6P", 1, 3, 0, 0, 0, 0, *functions))
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, POINTER, ctypes.c_char_p, POINTER)

    class Vector:
        __dlpack_c_exchange_api__ = new_capsule(("PyCapsule_New", ctypes.pythonapi))(
            table, CAPSULE_NAME, None
        )
        kept = export, current_stream, table
        stream = None

        def __init__(self, values):
            self.memory = tilec.to_device(np.float32(values))
            self.shape_and_strides = (ctypes.c_int64 * 2)(len(values), 1)

    return Vector


@contextlib.contextmanager
def new_stream():
    driver("cuCtxSetCurrent", created("cuDevicePrimaryCtxRetain", 0))
    stream = created("cuStreamCreate", NON_BLOCKING)
    yield stream
    driver("cuStreamDestroy_v2", stream)


@contextlib.contextmanager
def capture(stream):
    """What is launched on the stream runs only when the function that this gives is called."""
    graph = POINTER()

    def replay():
        ready = created("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0))
        driver("cuGraphLaunch", ready, stream)
        tilec.synchronize(stream.value)
        driver("cuGraphExecDestroy", ready)
        driver("cuGraphDestroy", graph)

    driver("cuStreamBeginCapture_v2", stream, RELAXED_CAPTURE)
    yield replay
    driver("cuStreamEndCapture", stream, ctypes.byref(graph))


@on_gpus
@pytest.mark.keeps_memory("a graph may have captured a module that ran on a stream")
def test_the_current_stream_is_read_at_each_call(target):
    vector = framework()
    x, y = vector([1, 2]), vector([0, 0])
    saxpy = example("basics/saxpy.tile").saxpy
    saxpy(1, x, y)
    with new_stream() as stream:
        tilec.synchronize()
        with capture(stream) as replay:
            vector.stream = stream.value
            saxpy(10, x, y)
            with pytest.raises(tilec.UnsupportedError, match="captured"):
                saxpy.tune(100, x, y)
        assert_equal(y.memory.to_numpy(), [1, 2])
        del saxpy
        gc.collect()
        replay()
    assert_equal(y.memory.to_numpy(), [11, 22])


@on_gpus
@pytest.mark.keeps_memory("a graph may have captured a module that ran on a stream")
def test_each_way_to_name_a_stream(target):
    saxpy = example("basics/saxpy.tile").saxpy
    x, y = (tilec.to_device(np.float32([value])) for value in (1, 0))
    with new_stream() as stream:
        handle, holder = stream.value, types.SimpleNamespace
        protocol = holder(__cuda_stream__=lambda: (0, handle))
        with capture(stream) as replay:
            for each in handle, protocol, holder(cuda_stream=handle), holder(ptr=handle):
                saxpy(1, x, y, stream=each)
            interface = x.__cuda_array_interface__ | {"stream": handle}
            saxpy(1, holder(__cuda_array_interface__=interface), y)
        assert y.item() == 0
        replay()
    assert y.item() == 5

"""The driver's limits and context rules, streams and graphs, and the simulator's settings."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sim.ptx_runner import (
    MAX_DYNAMIC_SHARED,
    DriverError,
    Tensor,
    call,
    context,
    create,
    download,
    launch,
    library,
    load,
    module_text,
    run_text,
    upload,
)

INCREMENT = module_text("@%first red.global.add.u32 [%a0], 1;", [None], target="sm_80")
GIVE_REGISTERS = "setmaxnreg.dec.sync.aligned.u32 24;"
FOUR = "{%r0, %r1, %r2, %r3}"
F8_MMA = (
    f"mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {FOUR}, {FOUR}, {{%r4, %r5}}, {FOUR};"
)


def for_gpu(name):
    return {"target": f"sm_{name}", "version": "9.0"}


def error_of(function, *arguments, **named):
    """The name of the error that a call gives, without CUDA_ERROR_."""
    with pytest.raises(DriverError) as raised:
        function(*arguments, **named)
    name = ctypes.c_char_p()
    call("cuGetErrorName", raised.value.args[0], ctypes.byref(name))
    return name.value.decode().removeprefix("CUDA_ERROR_")


class Counter:
    def __init__(self):
        self.pointer = upload(np.zeros(1, np.uint32))
        self.values = [np.uint64([self.pointer.value])]

    def read(self):
        return download(np.zeros(1, np.uint32), self.pointer)[0]


def attribute(number, device=0):
    value = ctypes.c_int()
    call("cuDeviceGetAttribute", ctypes.byref(value), number, device)
    return value.value


@pytest.mark.parametrize(
    ("arch", "shared"),
    [("sm_90", 227), ("sm_86", 99), ("sm_80", 163), ("sm_103", 227), ("sm_120", 99)],
)
def test_each_architecture_has_its_shared_memory(arch, shared):
    with context(arch=arch):
        assert f"sm_{attribute(75)}{attribute(76)}" == arch
        assert attribute(97, device=1) == shared * 1024
        kernel, counter = load(INCREMENT), Counter()
        assert error_of(launch, kernel, counter.values, shared=48 * 1024 + 1) == "INVALID_VALUE"
        opt_in = "cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED
        assert error_of(call, *opt_in, shared * 1024 + 1) == "INVALID_VALUE"
        call(*opt_in, shared * 1024)
        launch(kernel, counter.values, shared=shared * 1024)
        assert counter.read() == 1


@pytest.mark.parametrize(
    ("arch", "text", "cause"),
    [
        ("sm_80", module_text(""), "cannot run on sm_80"),
        ("sm_90", module_text("wgmma.fence.sync.aligned;", target="sm_90"), "not available"),
        ("sm_90", module_text("elect.sync _|%p1, -1;", target="sm_80"), "not available"),
        ("sm_90", module_text("fence.proxy.async;", target="sm_90", version="7.8"), "later .ver"),
        ("sm_90", module_text("", version="7.8"), "later .version"),
        ("sm_90", module_text("", version="9.9"), "later than the driver"),
        ("sm_90", module_text("")[:-2], "expected"),
        ("sm_90", "", "expected .version"),
        ("sm_100", module_text("wgmma.fence.sync.aligned;", **for_gpu("100a")), "not available"),
        ("sm_120", module_text(GIVE_REGISTERS, **for_gpu("120")), "not available"),
        ("sm_100", module_text("add.f32.f16 %r1, %h1, %r1;", **for_gpu("90")), "not available"),
        ("sm_86", module_text(F8_MMA, **for_gpu("86")), "not available"),
        ("sm_103", module_text("", **for_gpu("100a")), "cannot run on sm_103"),
        ("sm_120", module_text("", **for_gpu("100f")), "cannot run on sm_120"),
        ("sm_100", module_text("", target="sm_100f", version="8.7"), "later .version"),
        ("sm_90", module_text("", **for_gpu("90f")), "not a target"),
    ],
    ids=range(16),
)
def test_a_module_must_suit_its_target_and_the_device(arch, text, cause):
    with context(arch=arch), pytest.raises(DriverError, match=cause):
        load(text)


def test_blackwell_mixes_precisions_and_compares_three():
    body = """mov.b16 %h1, 0x4200; mov.b16 %h2, 0x4000; mov.b32 %r1, 0f3F000000;
        sub.rn.f32.f16 %r2, %h1, %r1; fma.rn.f32.bf16 %r3, %h1, %h2, 0f3F800000;
        max.f32 %r4, %r1, %r2, %r3; min.f32 %r5, %r2, %r3, %r1;
        @%first st.global.v4.f32 [%a0], {%r2, %r3, %r4, %r5};"""
    results = np.zeros(4, np.float32)
    run_text(module_text(body, [results], **for_gpu("100")), [results], arch="sm_100")
    assert list(results) == [3 - 0.5, (32 * 2) + 1, 65, 0.5]


@pytest.mark.parametrize(
    ("directives", "shape", "error"),
    [
        ("", {"threads": 1025}, "INVALID_VALUE"),
        ("", {"grid": 0}, "INVALID_VALUE"),
        (".reqntid 64", {"threads": 32}, "INVALID_VALUE"),
        (".maxntid 64", {"threads": 96}, "LAUNCH_OUT_OF_RESOURCES"),
        (".maxnreg 168", {"threads": 512}, "LAUNCH_OUT_OF_RESOURCES"),
        (".reqnctapercluster 2", {"grid": 3}, "INVALID_CLUSTER_SIZE"),
        (".reqnctapercluster 16", {"grid": 16}, "INVALID_CLUSTER_SIZE"),
    ],
)
def test_launch_limits(directives, shape, error):
    with context():
        assert error_of(launch, load(module_text("", directives=directives)), **shape) == error


@pytest.mark.parametrize(
    ("shape", "options", "offset"),
    [
        ((4, 64), {"box": (4, 64)}, 8),
        ((4, 66), {"box": (4, 64)}, 0),
        ((4, 64), {"box": (257, 64)}, 0),
        ((4, 64), {"box": (4, 6)}, 0),
        ((4, 64), {"box": (4, 64), "swizzle": 128}, 0),
        ((4, 64), {"box": (4, 64), "extents": (0, 64)}, 0),
        ((4, 64), {"box": (4, 64), "fill": 1}, 0),
        ((1, 1, 1, 1, 1, 4), {"box": (1, 1, 1, 1, 1, 4)}, 0),
    ],
)
def test_tensor_map_limits(shape, options, offset):
    with context():
        base = upload(np.zeros(1024, np.int32))
        Tensor(np.zeros((4, 64), np.int32), (4, 64)).encode(base)
        tensor = Tensor(np.zeros(shape, np.int32), **options)
        assert error_of(tensor.encode, ctypes.c_void_p(base.value + offset)) == "INVALID_VALUE"


def test_kernels_streams_and_memory_belong_to_a_context():
    with context():
        kernel, counter, stream = load(INCREMENT), Counter(), create("cuStreamCreate", 0)
        with context(device=1):
            own_kernel, own_counter = load(INCREMENT), Counter()
            assert error_of(launch, kernel, own_counter.values) == "INVALID_HANDLE"
            assert (
                error_of(launch, own_kernel, own_counter.values, stream=stream) == "INVALID_HANDLE"
            )
            assert error_of(launch, own_kernel, counter.values) == "ILLEGAL_ADDRESS"
        assert error_of(launch, own_kernel, counter.values) == "INVALID_HANDLE"
        launch(kernel, counter.values, stream=stream)
        assert counter.read() == 1


def test_each_thread_has_its_own_stack_of_contexts():
    def count(handle):
        assert error_of(Counter) == "INVALID_CONTEXT"
        call("cuCtxPushCurrent_v2", handle)
        for _ in range(50):
            launch(kernel, counter.values, grid=2)
        assert create("cuCtxPopCurrent_v2").value == handle.value

    with context() as handle, ThreadPoolExecutor(4) as pool:
        kernel, counter = load(INCREMENT), Counter()
        list(pool.map(count, [handle] * 4))
        assert counter.read() == 400


def test_releasing_a_primary_context_frees_what_it_holds():
    before = library().tile_sim_live_objects()
    call("cuCtxPushCurrent_v2", create("cuDevicePrimaryCtxRetain", 1))
    counter = Counter()
    load(INCREMENT)
    assert library().tile_sim_live_objects() == before + 2
    call("cuDevicePrimaryCtxRelease_v2", 1)
    assert library().tile_sim_live_objects() == before
    assert error_of(counter.read) == "CONTEXT_IS_DESTROYED"
    create("cuCtxPopCurrent_v2")


def test_memory_is_checked_to_the_byte_and_not_reused():
    with context():
        kernel, counter = load(INCREMENT), Counter()
        assert error_of(download, np.zeros(5, np.uint8), counter.pointer) == "INVALID_VALUE"
        call("cuMemsetD16_v2", counter.pointer, 0x102, ctypes.c_size_t(2))
        assert counter.read() == 0x1020102
        call("cuMemFree_v2", counter.pointer)
        Counter()
        assert error_of(launch, kernel, counter.values) == "ILLEGAL_ADDRESS"
        assert error_of(call, "cuMemFree_v2", counter.pointer) == "INVALID_VALUE"


def test_a_kernel_reaches_pinned_host_memory_and_no_other():
    with context():
        kernel, pinned = load(INCREMENT), create("cuMemHostAlloc", ctypes.c_size_t(4), 2)
        word = ctypes.c_uint32.from_address(pinned.value)
        word.value = 5
        launch(kernel, [np.uint64([pinned.value])])
        assert word.value == 6
        pageable = np.zeros(1, np.uint32)
        assert error_of(launch, kernel, [np.uint64([pageable.ctypes.data])]) == "ILLEGAL_ADDRESS"


def test_a_graph_replays_launches_with_their_captured_parameters():
    with context():
        kernel, counter, stream = load(INCREMENT), Counter(), create("cuStreamCreate", 0)
        graph = ctypes.c_void_p()
        call("cuStreamBeginCapture_v2", stream, 0)
        launch(kernel, counter.values, grid=3, stream=stream)
        counter.values[0][0] = 0
        call("cuStreamEndCapture", stream, ctypes.byref(graph))
        assert counter.read() == 0
        executable = create("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0))
        call("cuGraphDestroy", graph)
        for _ in range(2):
            call("cuGraphLaunch", executable, stream)
        call("cuGraphExecDestroy", executable)
        assert counter.read() == 6


@pytest.mark.parametrize("act", ["allocate", "synchronise", "use the legacy stream"])
def test_what_a_capture_cannot_record_spoils_it(act):
    with context():
        counter, stream = Counter(), create("cuStreamCreate", 0)
        call("cuStreamBeginCapture_v2", stream, 0)
        action = {"allocate": Counter, "synchronise": lambda: call("cuCtxSynchronize")}
        assert error_of(action.get(act, counter.read)).startswith("STREAM_CAPTURE")
        graph = ctypes.byref(ctypes.c_void_p())
        assert error_of(call, "cuStreamEndCapture", stream, graph) == "STREAM_CAPTURE_INVALIDATED"


def test_the_nth_call_fails_and_no_other():
    with context():
        library().tile_sim_fail_call(3)
        assert [library().cuCtxSynchronize() != 0 for _ in range(4)] == [False, False, True, False]
        assert library().tile_sim_call_count() == 4


def test_early_copies_land_at_once_and_late_ones_when_awaited():
    body = """mbarrier.init.shared.b64 [smem+128], 1;
        mbarrier.arrive.expect_tx.shared.b64 _, [smem+128], 16;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes \
            [smem], [%a0], 16, [smem+128];
        mov.u32 %r1, 0;
        WAIT: add.u32 %r1, %r1, 1; mbarrier.test_wait.parity.shared.b64 %p1, [smem+128], 0;
        @!%p1 bra WAIT;
        st.global.u32 [%a0+16], %r1;"""
    for mode, tries in ("early", 1), ("late", 2):
        with context(mode=mode):
            memory = np.zeros(5, np.uint32)
            pointer = upload(memory)
            values = [np.uint64([pointer.value])]
            launch(load(module_text(body, values)), values, threads=1, shared=256)
            assert download(memory, pointer)[4] == tries


@pytest.mark.parametrize(
    ("setting", "code", "expected"),
    [
        ("TILE_SIM_ARCH=sm_86", "library(); print(attribute(76))", "6"),
        ("TILE_SIM_ARCH=sm_12", "library()", "TILE_SIM_ARCH cannot be 'sm_12'"),
        ("TILE_SIM_DEVICES=1", "print(error_of(attribute, 76, 1))", "INVALID_DEVICE"),
        ("TILE_SIM_FAIL_CALL=2", "print(error_of(attribute, 76))", "UNKNOWN"),
        ("TILE_SIM_DRIVER=12030", "with context(): load(INCREMENT)", "later than the driver"),
        (
            "TILE_SIM_TIMEOUT=0",
            "with context(): launch(load(module_text('L: bra L;')))",
            "ran past",
        ),
        (
            "TILE_SIM_SAVE=/dev/stdout",
            "with context(): launch(load(module_text('trap;')))",
            ".entry",
        ),
        ("TILE_SIM_TRACE=1", "with context(): launch(load(module_text('')))", "-> 0 1 2 3"),
    ],
)
def test_settings_from_the_environment(setting, code, expected):
    child = subprocess.run(
        [sys.executable, "-c", f"from sim.test_driver import *\n{code}"],
        env=os.environ | dict([setting.split("=")]),
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert expected in child.stdout + child.stderr

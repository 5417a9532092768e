"""Kernels inside jax.jit, and under jax.grad."""

import ctypes
import importlib
import pickle
import re
import subprocess
import warnings

import numpy as np
import pytest
from python.support import example, import_jax, kernel, needs_jax, on_host, on_jax, python, tilec
from python.test_streams import capture, new_stream

from harness import BUILD, DTYPES, EXAMPLES, ROOT, assert_close, assert_equal, integers, random

pytestmark = needs_jax

SCALE = """kernel scale<T = f32>(x: T[M..., N], by: f32 = 2, bias: T[N] = none) -> (y: T[M..., N])
    grid(M)
{
    let mut row = load(x[bid(0)], [0], [8]) as f32 * by;
    if bias != none {
        row += load(bias, [0], [8]) as f32;
    }
    store(y[bid(0)], [0], row);
}"""


def setting(target):
    """JAX, and a function that puts a NumPy array on the target."""
    jax = import_jax()
    (where, *_) = jax.devices("cpu" if target.on_host else "gpu")
    return jax, lambda array: jax.device_put(array, where)


def layer_norm():
    backward = example("neural/layernorm_backward.tile").layernorm_backward
    return tilec.jax.function(example("layernorm.tile").layernorm, backward=backward)


@on_jax
def test_kernels_run_inside_jit(target):
    jax, put = setting(target)
    matmul = tilec.jax.function(example("matmul.tile").matmul.specialize(BM=16, BN=16, BK=16))
    model = jax.jit(lambda a, b: matmul(matmul(a, b), b=b.T) + 1)
    for dtype in "f32", "bf16":
        a, b = integers((5, 7), dtype, 0, 2), integers((7, 3), dtype, 0, 2)
        assert_equal(np.asarray(model(put(a), put(b))), (a @ b @ b.T + 1).astype(DTYPES[dtype]))
    assert "custom_call @tilec" in model.lower(a, b).as_text()
    assert_equal(np.asarray(pickle.loads(pickle.dumps(matmul))(put(a), b)), (a @ b).astype(a.dtype))

    total, x = tilec.jax.function(example("basics/sum.tile").sum), integers((3, 50), "i32")
    assert_equal(np.asarray(jax.vmap(total)(put(x))), x.sum(1, dtype=np.int32))
    assert total(put(x[0, :0])) == 0


@on_jax
def test_every_element_type(target):
    jax, put = setting(target)
    source = "kernel k<T = f32>(x: T[4]) -> (y: T[4]) grid(4) { y[3 - bid(0)] = x[bid(0)]; }"
    reverse = tilec.jax.function(kernel(source))
    with jax.enable_x64():
        for dtype in {*DTYPES.values()}:
            x = np.array([1, 0, 2, 0]).astype(dtype)
            y = np.asarray(reverse(put(x)))
            assert y.dtype == dtype and y.tobytes() == x[::-1].tobytes()


@on_jax
def test_scalars_extents_and_optional_arrays(target):
    jax, put = setting(target)
    scale, x = tilec.jax.function(kernel(SCALE)), integers((2, 3, 5), "f32", 1, 9)
    assert_equal(np.asarray(jax.jit(scale)(put(x))), 2 * x)
    assert_equal(np.asarray(scale(put(x), np.float32(3), x[0, 0])), 3 * x + x[0, 0])
    assert [np.signbit(scale(put(x), by)).all() for by in (0.0, -0.0, 0)] == [False, True, False]

    source = """kernel k(seed: u64, step: i8, up: bool) -> (y: u32[N]) grid(N) {
        y[bid(0)] = (seed >> 32) as u32 + where(up, step * bid(0), 0) as u32;
    }"""
    count = tilec.jax.function(kernel(source))
    assert count(2**64 - 1, -2, True, N=2).tolist() == [2**32 - 1, 2**32 - 3]
    assert count(2**32, -2, False, 3).tolist() == [1, 1, 1]


@on_jax
def test_a_mut_array_is_returned_and_the_callers_stays(target):
    jax, put = setting(target)
    saxpy, x = tilec.jax.function(example("basics/saxpy.tile").saxpy), integers(9, "f32")
    y = put(x)
    assert_equal(np.asarray(saxpy(2, y, y)), 3 * x)
    loop = jax.jit(lambda v: jax.lax.fori_loop(0, 3, lambda _, sofar: saxpy(1, v, sofar), v))
    assert_equal(np.asarray(loop(y)), 4 * x)
    assert_equal(np.asarray(y), x)


@on_jax
def test_gradients_match_those_of_jax(target):
    jax, put = setting(target)

    def reference(x, w, b):
        centred = x - x.mean(-1, keepdims=True)
        return (centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * w + b,)

    def gradients(norm):
        return jax.grad(lambda *values: (norm(*values)[0] ** 3).sum(), argnums=(0, 1, 2))

    ours, values = layer_norm(), [put(random(shape)) for shape in ((4, 24), 24, 24)]
    for run in gradients(ours), jax.jit(gradients(ours)), gradients(jax.checkpoint(ours)):
        for found, wanted in zip(run(*values), gradients(reference)(*values), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
    narrow = gradients(ours)(*(value.astype("bfloat16") for value in values))
    assert [each.dtype for each in narrow] == [DTYPES["bf16"]] * 3
    with pytest.raises(tilec.UnsupportedError, match="reached the result mean, but no backward"):
        jax.grad(lambda x: jax.jit(ours)(x, *values[1:])[1].sum())(values[0])
    jax.grad(lambda x: jax.jit(ours)(x, *values[1:])[0].sum())(values[0])


@on_host
def test_a_backward_pass_in_python(target):
    jax, put = setting(target)
    forward, x = kernel(SCALE), put(integers((2, 5), "f32"))
    plain = tilec.jax.function(forward)
    scale = tilec.jax.function(forward, backward=lambda dy, by: {"dx": plain(dy, by)})
    assert (jax.grad(lambda x: scale(x).sum())(x) == 2).all()
    assert (jax.jit(jax.grad(lambda x, bias: scale(x, 5, bias).sum()))(x, x[0]) == 5).all()
    with pytest.raises(tilec.ArgumentError, match="bias requires a gradient"):
        jax.grad(lambda bias: scale(x, 5, bias).sum())(x[0])
    with pytest.raises(tilec.ArgumentError, match=r"shape \[2, 5\], but its gradient has \[5\]"):
        jax.grad(lambda x: tilec.jax.function(forward, backward=lambda dy: dy[0])(x).sum())(x)


@on_host
def test_a_derivative_that_is_not_given_is_an_error(target):
    jax, put = setting(target)
    scale, norm, x = tilec.jax.function(kernel(SCALE)), layer_norm(), put(random((2, 5)))
    with pytest.raises(tilec.ArgumentError, match="scale has no derivative"):
        jax.grad(lambda x: scale(x).sum())(x)
    with pytest.raises(tilec.ArgumentError, match="has no derivative"):
        jax.hessian(lambda x: (norm(x, x[0], x[1])[0] ** 3).sum())(x)
    with pytest.raises(
        (TypeError, NotImplementedError, tilec.ArgumentError), match="forward-mode|no derivative"
    ):
        jax.jvp(lambda x: norm(x, x[0], x[1])[0], (x,), (x,))
    assert_close(np.asarray(jax.grad(lambda w: (scale(x) * w).sum())(x)), 2 * np.asarray(x))

    source = "kernel k(x: f32[5]) -> (at: i32[]) grid(1) { at[] = argmax(load(x, [0], [5])); }"
    argmax = tilec.jax.function(kernel(source))
    assert_equal(np.asarray(jax.grad(lambda v: v[argmax(v)])(x[0])), np.float32(x[0] == x[0].max()))


@on_host
def test_mistakes_are_raised_while_tracing(target):
    jax, put = setting(target)
    scale, x = tilec.jax.function(kernel(SCALE)), put(random((2, 5)))
    for call, message in (
        (lambda: jax.jit(scale)(x, 2.0), "by is traced"),
        (lambda: scale(x, 2, x[0, :3]), "bias: extent 0 is 3"),
        (lambda: scale(), "x is missing"),
        (lambda: scale("x"), "x: expected an array"),
        (lambda: scale(x.astype("complex64")), "no element type"),
        (lambda: scale(x, T="f32"), "specialize"),
        (lambda: scale(x, x=x), "given twice"),
        (lambda: scale(x, 1, None, x), "takes only x, by, bias"),
        (lambda: tilec.jax.function(kernel("kernel k() -> (y: i64[]) grid(1) {}"))(), "x64"),
        (lambda: tilec.jax.function(kernel("kernel k(x: f32[N]) grid(1) {}")), "needs a result"),
        (lambda: tilec.jax.function(kernel("kernel k(x: mut f32[N]) {}")), "needs a grid"),
    ):
        with pytest.raises(tilec.ArgumentError, match=message):
            call()
    with pytest.raises(tilec.CompileError, match="nonsense"):
        tilec.jax.function(kernel(SCALE.replace("* by", "* nonsense")))(x)


@on_host
def test_what_a_run_finds(target):
    jax, put = setting(target)
    source = 'kernel k(x: f32[1]) -> (y: f32[2]) grid(1) { assert(x[0] > 0, "low"); y[0] = 1; }'
    run = tilec.jax.function(kernel(source))
    with pytest.warns(tilec.InterpreterWarning, match="left unwritten"):
        run(put(np.ones(1, "f"))).block_until_ready()
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="assert.*low"):
        run(put(np.zeros(1, "f"))).block_until_ready()
    with warnings.catch_warnings():
        warnings.simplefilter("error", tilec.InterpreterWarning)
        with pytest.raises(jax.errors.JaxRuntimeError, match="left unwritten"):
            tilec.jax.function(kernel(source))(put(np.ones(1, "f"))).block_until_ready()


@on_host
def test_the_manuals_example(target):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/jax.md").read_text(), re.S)
    import_jax()
    exec(code.replace('"examples/', f'"{EXAMPLES}/'), names := {})
    assert (names["dw"] > 0).all()


def test_a_shared_weights_gradient_is_summed_under_shard_map():
    script = f"""if True:
        import jax, numpy as np, tilec
        forward = tilec.load({str(EXAMPLES / "layernorm.tile")!r}).layernorm
        backward = tilec.load({str(EXAMPLES / "neural/layernorm_backward.tile")!r})
        norm = tilec.jax.function(forward, backward=backward.layernorm_backward)
        mesh, P = jax.sharding.Mesh(jax.devices(), ["rows"]), jax.P
        loss = lambda w, x: (norm(x, w, w)[0] ** 2).sum()
        shared = jax.shard_map(
            lambda w, x: jax.lax.psum(loss(w, x), "rows"),
            mesh=mesh, in_specs=(P(), P("rows")), out_specs=P(),
        )
        x = np.random.default_rng(0).normal(size=(4, 8)).astype("f")
        whole, parts = (jax.value_and_grad(f)(x[0], x) for f in (loss, shared))
        for wanted, found in zip(whole, parts):
            np.testing.assert_allclose(found, wanted, rtol=1e-5)
        print(len(jax.devices()))
    """
    assert python("-c", script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=2) == "2\n"


# XLA's CUDA platform cannot run on the simulator. This stands between its CPU platform and the
# handler for GPUs: it moves the buffers to the device, and answers the question for a stream. It is
# compiled against XLA's own header, and so also checks the package's idea of the ABI.
BRIDGE = """
#include <tile/runtime.h>
#include <xla/ffi/api/c_api.h>

XLA_FFI_Handler *handler;
void *stream, *moved[3];
XLA_FFI_Handler_Traits traits;

static XLA_FFI_Error *give_stream(XLA_FFI_Stream_Get_Args *args)
{
    args->stream = args->struct_size >= XLA_FFI_Stream_Get_Args_STRUCT_SIZE ? stream : NULL;
    return NULL;
}

XLA_FFI_Error *bridge(XLA_FFI_CallFrame *frame)
{
    if (frame->extension_start) {
        XLA_FFI_Error *error = handler(frame);
        traits = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata->traits;
        return error;
    }
    XLA_FFI_Api api = *frame->api;
    api.XLA_FFI_Stream_Get = give_stream;
    XLA_FFI_Buffer buffers[3];
    void *pointers[3] = {buffers, buffers + 1, buffers + 2};
    for (int i = 0; i < 3; i++) {
        buffers[i] = *(XLA_FFI_Buffer *)(i < 2 ? frame->args.args[i] : frame->rets.rets[0]);
        if (i < 2) {
            tile_copy_to_device(moved[i], buffers[i].data, 4 * buffers[i].dims[0]);
        }
        buffers[i].data = moved[i];
    }
    XLA_FFI_CallFrame own = *frame;
    own.api = &api;
    own.args.args = pointers;
    own.rets.rets = pointers + 2;
    return handler(&own);
}
"""


@pytest.mark.devices("sim90")
@pytest.mark.keeps_memory("a kernel that XLA may call stays for good")
def test_the_handler_for_gpus_launches_on_xlas_stream_and_can_be_captured(target, tmp_path):
    jax, calls = import_jax(), importlib.import_module("tilec.jax._call")
    includes = [f"-I{jax.ffi.include_dir()}", f"-I{ROOT}/runtime/include"]
    command = ["cc", "-shared", "-fPIC", *includes, "-xc", "-", f"-L{BUILD}/lib", "-ltilert"]
    subprocess.run([*command, "-o", tmp_path / "bridge.so"], input=BRIDGE.encode(), check=True)
    bridge, pointer = ctypes.CDLL(tmp_path / "bridge.so"), ctypes.c_void_p
    opened = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, pointer)
    opened = opened(("PyCapsule_GetPointer", ctypes.pythonapi))
    pointer.in_dll(bridge, "handler").value = opened(tilec._native.xla_handlers()[1], None)
    jax.ffi.register_ffi_target("bridge", jax.ffi.pycapsule(bridge.bridge), platform="cpu")
    moved = [tilec.to_device(np.zeros(9, "f")) for _ in range(3)]
    (pointer * 3).in_dll(bridge, "moved")[:] = [each.address for each in moved]

    add, x = tilec.jax.function(example("add.tile").add), integers(9, "f32", 1, 9)
    with pytest.MonkeyPatch.context() as patch, new_stream() as stream:
        patch.setattr(calls, "TARGET", "bridge")
        pointer.in_dll(bridge, "stream").value = stream.value
        with capture(stream) as replay, jax.default_device(jax.devices("cpu")[0]):
            jax.jit(lambda x: add(x, 2 * x))(x).block_until_ready()
        assert not moved[2].to_numpy().any()
        replay()
    assert_equal(moved[2].to_numpy(), 3 * x)
    assert ctypes.c_uint32.in_dll(bridge, "traits").value == 1

"""PyTorch tensors and operators: on the host through the interpreter, and on a GPU."""

import contextlib
import importlib
import re
import sys
import warnings

import pytest
from python.support import example, kernel, needs_torch, python, setting, tilec

from harness import EXAMPLES, ROOT

pytestmark = needs_torch
both = pytest.mark.devices("interp", "gpu")
on_gpu = pytest.mark.gpu

COPY = "kernel k<T = f32>(x: T[N]) -> (y: T[N]) grid(1) { store(y, [0], load(x, [0], [8])); }"
SCALE = """
kernel scale<T = f32, SQUARE = false>(x: T[N], by: f64 = 2) -> (y: T[N]) grid(cdiv(N, 32)) {
    let t = load(x, [bid(0)], [32]);
    store(y, [bid(0)], where(SQUARE, t * t, t) * by);
}
kernel slope<T = f32, SQUARE = false>(x: T[N]) -> (s: T[N]) grid(cdiv(N, 32)) {
    store(s, [bid(0)], where(SQUARE, 2 * load(x, [bid(0)], [32]), ones([32], T)));
}
kernel chain<T = f32>(grad_y: T[N], s: T[N], by: f64) -> (dx: T[N]) grid(cdiv(N, 32)) {
    store(dx, [bid(0)], load(grad_y, [bid(0)], [32]) * load(s, [bid(0)], [32]) * by);
}
"""


def compiled(torch, device, function, **options):
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def layer_norm_example():
    sys.path.append(str(EXAMPLES / "python"))
    return importlib.import_module("layer_norm_module")


@both
def test_every_element_type(target):
    torch, device = setting(target)
    copy = kernel(COPY)
    names = (
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
    )
    for name in [*names.split(), "float8_e4m3fn", "float8_e5m2"]:
        x = torch.arange(8).to(getattr(torch, name)).to(device)
        for each in x, x[::2]:
            y = copy(each)
            assert (y.dtype, y.device) == (x.dtype, x.device)
            assert y.tolist() == each.tolist()
    x = torch.arange(8.0, device=device)
    assert torch.equal(copy(tilec.view(x, "tf32")), x)
    assert copy(tilec.view(x, "i32")).tolist() == x.view(torch.int32).tolist()
    with pytest.raises(tilec.ArgumentError, match="f32 cannot be viewed as f16"):
        copy(tilec.view(x, "f16"))
    assert copy(x, T=torch.float32).resize_(100).shape == (100,)


@both
def test_ordinary_tensors_are_launched_without_python(target):
    torch, device = setting(target)
    add, x = example("add.tile").add, torch.ones(4, device=device)
    w, y, calls = torch.nn.Parameter(x), torch.empty_like(x), []
    with torch.no_grad(), torch.device(device):
        add(w, x, y)
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        add(w, x, y)
        sys.setprofile(None)
    assert calls == [] and y._version == 2


@both
def test_strides_parameters_and_empty_tensors(target):
    torch, device = setting(target)
    add, x = example("basics/matrix_add.tile").matrix_add, torch.randn(9, 9, device=device)
    views = x.T, x[1:, 2:], x[::2, ::3], x[0].expand(9, 9), x[:0], torch.nn.Parameter(x)
    for a in views:
        assert torch.equal(add(a, a), a + a)
    add(x[:4, :5], x[:4, :5], x[4:, 5:].T)
    assert torch.equal(x[4:, 5:].T, 2 * x[:4, :5])
    total = torch.ones((), device=device)
    assert example("basics/sum.tile").sum(torch.ones(5, device=device), total).item() == 5


@both
def test_tensors_that_tile_cannot_take(target):
    torch, device = setting(target)
    copy, z = kernel(COPY), torch.ones(4, dtype=torch.complex64, device=device)
    cases = [
        (z, "no element type for torch.complex64"),
        (z.conj().imag, "lazily negated"),
        (z[:1].conj().imag.as_strided([1], [1]), "lazily negated"),
        (torch._neg_view(torch.ones(4, device=device)), "lazily negated"),
        (z.conj(), "no element type"),
        (z.real.to_sparse(), "sparse"),
        (torch.ones(4, device="meta"), "no memory"),
    ]
    for x, message in cases:
        with pytest.raises(tilec.ArgumentError, match=message):
            copy(x)
    add, column = example("basics/matrix_add.tile").matrix_add, (z * 1j).conj().imag[:, None]
    for mode in contextlib.nullcontext(), torch.device(device):
        with mode, pytest.raises(tilec.ArgumentError, match="b: .*lazily negated"):
            add(column.resolve_neg(), column)
    assert tilec.torch.operator("test::negated", add)(column, column).tolist() == [[-2]] * 4


@both
def test_tensors_that_lack_their_memory(target):
    torch, device = setting(target)
    copy, ones = kernel(COPY), torch.ones(4, device=device)
    operator = tilec.torch.operator("test::lacking", copy)

    def with_storage_of(size):
        tensor = torch.ones(1000, device=device)[500:508:2]
        tensor.untyped_storage().resize_(size)
        return tensor

    class Wrapper(torch.Tensor):
        @staticmethod
        def __new__(cls):
            return cls._make_wrapper_subclass(cls, [4], [1], storage_offset=500, device=device)

        @classmethod
        def __torch_dispatch__(cls, function, types, args, kwargs=None):
            return function(*(ones if isinstance(x, cls) else x for x in args), **kwargs or {})

    fake = torch._subclasses.FakeTensorMode().from_tensor(ones)
    cases = [
        (with_storage_of(0), "the Tensor has no memory"),
        (with_storage_of(2027), "needs 2028 bytes, but its storage has 2027"),
        (torch._efficientzerotensor(8, device=device)[4:], "no memory"),
        (Wrapper(), "the Wrapper has no memory"),
        (fake, "the FakeTensor has no memory"),
    ]
    for tensor, message in cases:
        for args in [tensor], [ones, tensor], [tilec.view(tensor, "f32")]:
            with pytest.raises(tilec.ArgumentError, match=f"[xy]: .*{message}"):
                copy(*args)
        assert copy.resolve(tensor)["y"].shape == (4,)
    with pytest.raises(tilec.ArgumentError, match="no memory"):
        operator(with_storage_of(0))
    assert copy(with_storage_of(2028)).tolist() == operator(Wrapper()).tolist() == [1] * 4

    shared = torch._lazy_clone(ones)
    assert copy(ones * 2, shared).tolist() == [2] * 4 and ones.tolist() == [1] * 4


@on_gpu
@both
def test_memory_is_not_reused_under_a_kernel_on_another_stream(target):
    torch, device = setting(target)
    add, stream = example("add.tile").add, torch.cuda.Stream()
    result = torch.zeros(1000, device=device)
    add(result, result), torch.full([1000], 1.0, device=device)
    for given in stream, stream.cuda_stream:
        x = torch.full([1000], 1.0, device=device)
        result.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000)
        add(x, x, result, stream=given)
        del x
        others = [torch.full([1000], 7.0, device=device) for _ in range(50)]
        torch.cuda.synchronize()
        assert result.tolist() == [2] * 1000 and others[0][0] == 7


@on_gpu
@both
def test_a_launch_follows_the_current_stream(target):
    torch, device = setting(target)
    add, x = example("add.tile").add, torch.zeros(1000, device=device)
    # Loading a kernel for the first time may wait for the GPU.
    x += 0
    add(x, x), add(x[::2], x[::2])
    for step, stream in enumerate([torch.cuda.Stream(), torch.cuda.Stream()], 1):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000)
            x += 1
            dense, strided = add(x, x), add(x[::2], x[::2])
        given = [add(x, x, stream=each) for each in (stream, stream.cuda_stream)]
        assert not stream.query()
        tilec.synchronize(stream)
        assert all(bool((y == 2 * step).all()) for y in (dense, strided, *given))


@on_gpu
@both
def test_cuda_graphs(target):
    torch, device = setting(target)
    x, w = torch.ones(128, 128, device=device).bfloat16(), torch.eye(128, device=device).bfloat16()
    layer = layer_norm_example().LayerNorm(128).to(device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), torch.no_grad():
        # Compiled inside the capture, and dropped before the replay.
        product = example("matmul.tile").matmul(x, w)
        total = example("basics/sum.tile").sum(product.view(-1))
        y = layer(product.float())
    for _ in range(2):
        x.copy_(torch.randint(9, (128, 128)))
        graph.replay()
        assert total.item() == x.double().sum().item()
        torch.testing.assert_close(y, torch.nn.functional.layer_norm(x.float(), [128]))


@on_gpu
@both
def test_tuning_a_real_matmul(target):
    torch, device = setting(target)
    matmul = example("matmul.tile", cache=False).matmul
    a, b = torch.randn(2, 1000, 1000, device=device).bfloat16()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        tuning = matmul.tune(a, b)
        assert [trial.problem for trial in tuning.trials] == [None] * 9
        assert torch.equal(matmul(a, b), tuning.result)
        torch.testing.assert_close(
            tuning.result, (a.double() @ b.double()).bfloat16(), rtol=2**-7, atol=1e-3
        )


@both
def test_schemas(target):
    setting(target)
    cases = {
        example("layernorm.tile").layernorm: (
            "(Tensor x, Tensor w, Tensor b, float? eps=None) -> (Tensor, Tensor, Tensor)"
        ),
        example("basics/saxpy.tile").saxpy: "(Scalar a, Tensor x, Tensor(a2!) y) -> ()",
        example("basics/histogram.tile").histogram_atomic: "(Tensor x, SymInt BINS) -> Tensor",
    }
    for each, expected in cases.items():
        assert tilec.torch.schema(each) == expected


@both
def test_opcheck(target):
    torch, device = setting(target)
    x, w = torch.randn(5, 12, device=device), torch.randn(12, device=device)
    counts = torch.randint(7, (40,), device=device)
    saxpy = tilec.torch.operator("test::saxpy", example("basics/saxpy.tile").saxpy)
    histogram = example("basics/histogram.tile").histogram_atomic
    prefix_sum = example("algorithms/prefix_sum.tile").prefix_sum.specialize(TILE=32)
    torch.library.opcheck(saxpy, (1.5, w, w.clone()))
    torch.library.opcheck(tilec.torch.operator("test::histogram", histogram), (counts, 7))
    torch.library.opcheck(tilec.torch.operator("test::prefix_sum", prefix_sum), (counts.int(),))
    leaves = [each.clone().requires_grad_() for each in (x, w, w)]
    for extra in [], [1e-3]:
        torch.library.opcheck(layer_norm_example().layer_norm, (*leaves, *extra))


@both
def test_gradcheck(target):
    torch, device = setting(target)
    layer_norm = layer_norm_example().layer_norm
    options = {"dtype": torch.float64, "device": device, "requires_grad": True}
    x, w, b = (torch.randn(shape, **options) for shape in [(3, 6), (6,), (6,)])
    assert torch.autograd.gradcheck(layer_norm, (x, w, b), nondet_tol=1e-12)
    assert [each.requires_grad for each in layer_norm(x, w, b)] == [True, False, False]

    # Two backward kernels, which get the forward one's choice of SQUARE, and its default for `by`.
    k = tilec.compile(SCALE)
    square = k.scale.specialize(SQUARE=True)
    square = tilec.torch.operator("test::square", square, backward=[k.slope, k.chain])
    assert torch.autograd.gradcheck(square, (w,)) and torch.autograd.gradcheck(square, (w, 0.3))


@both
def test_wrong_backward_kernels_are_refused(target):
    torch, device = setting(target)
    k = tilec.compile(SCALE + "kernel other(dy: f32[N]) -> (z: f32[N] = 0) grid(1) {}")
    with pytest.raises(tilec.ArgumentError, match="chain takes s, which is none of"):
        tilec.torch.operator("test::wrong", k.scale, backward=k.chain)
    with pytest.raises(tilec.ArgumentError, match="saxpy changes y in place"):
        tilec.torch.operator("test::wrong", example("basics/saxpy.tile").saxpy, backward=k.chain)
    partial = tilec.torch.operator("test::partial", k.scale, backward=k.other)
    with pytest.raises(tilec.ArgumentError, match="x requires a gradient"):
        partial(torch.ones(3, device=device, requires_grad=True)).sum().backward()


@both
def test_compiling_a_model_with_any_batch_size(target):
    torch, device = setting(target)
    ours, theirs = (
        layer_norm_example().LayerNorm(24).to(device),
        torch.nn.LayerNorm(24).to(device),
    )
    model = compiled(torch, device, lambda x: ours(x * 2).sin(), dynamic=True)
    for rows in 5, 9:
        x = torch.randn(rows, 24, device=device, requires_grad=True)
        with torch.compiler.set_stance("default" if rows == 5 else "fail_on_recompile"):
            y = model(x)
        expected = theirs(x * 2).sin()
        torch.testing.assert_close(y, expected)
        torch.testing.assert_close(
            torch.autograd.grad(y.sum(), [x, *ours.parameters()]),
            torch.autograd.grad(expected.sum(), [x, *theirs.parameters()]),
        )


@both
def test_result_shapes_stay_symbolic_where_they_can(target):
    torch, device = setting(target)
    source = """const K = 3;
        kernel known<W = 4>(x: f32[B + 1], n: int) -> (y: i8[cdiv(B, W), max(n, B) / 2] = 0)
            grid(1) {}
        kernel unknown(x: f32[N]) -> (y: i8[N << K] = 0) grid(1) {}"""
    known, unknown = (tilec.torch.operator(f"test::{k.name}", k) for k in tilec.compile(source))
    function = compiled(torch, device, lambda x: known(x, 14) + 1, dynamic=True)
    assert function(torch.ones(10, device=device)).shape == (3, 7)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert function(torch.ones(22, device=device)).shape == (6, 10)
    function = compiled(torch, device, lambda x: unknown(x) + 1, dynamic=True)
    assert [len(function(torch.ones(n, device=device))) for n in (5, 6)] == [40, 48]


EDITS = """
import concurrent.futures, pathlib, sys, torch, tilec
from torch._dynamo.utils import counters

folder, device = pathlib.Path(sys.argv[1]), sys.argv[2]
(folder / "k.tile").write_text(
    'import "size.tile"; kernel k<T = f32>(x: f32[N]) -> (y: T[N << SHIFT] = 3) grid(1) {}'
)

thread = concurrent.futures.ThreadPoolExecutor(1)  # with settings of its own
for dtype, shift in ("f32", 0), ("i32", 0), ("i32", 1), ("f32", 0):
    (folder / "size.tile").write_text(f"const SHIFT = {shift};")
    k = tilec.load(folder / "k.tile", defines={"T": dtype}).k
    tilec.torch.operator("test::k", k)
    function = torch.compile(lambda x: torch.ops.test.k(x) + 1, dynamic=False)
    y = thread.submit(function, torch.ones(1, device=device)).result()
    print(y.tolist(), counters["inductor"]["fxgraph_cache_hit"])
"""


@both
def test_compiled_graphs_follow_an_edit_of_the_kernel(device, tmp_path):
    where = "cuda" if device.kind == "gpu" else "cpu"
    cache = {"TORCHINDUCTOR_CACHE_DIR": tmp_path, "TORCHINDUCTOR_COMPILE_THREADS": 1}
    lines = python("-c", EDITS, tmp_path, where, **cache).splitlines()
    assert lines == ["[4.0] 0", "[4] 0", "[4, 4] 0", "[4.0] 1"]


@both
def test_the_cache_tag_follows_ptx_and_keeps_the_users(target):
    torch, _ = setting(target)
    source = "const K = {}; kernel k<W = 1>(x: f32[N]) -> (y: f32[N << K] = 0) grid(1) {{}}"
    tags = []
    with importlib.import_module("torch.compiler.config").patch(cache_key_tag="mine"):
        for shift in 1, 2, 1:
            k = tilec.load_ptx(kernel(source.format(shift)).emit()).k
            tilec.torch.operator("test::tagged", k.specialize(W=1))
            tags.append(torch.compiler.config.cache_key_tag)
    assert tags[0] == tags[2] != tags[1] and tags[0].startswith("mine")


@on_gpu
@both
def test_compiling_with_cuda_graphs(target):
    torch, device = setting(target)
    layer = layer_norm_example().LayerNorm(64).to(device)
    model = compiled(torch, device, lambda x: layer(x) + 1, mode="reduce-overhead")
    with torch.no_grad():
        for _ in range(4):
            x = torch.randn(7, 64, device=device)
            torch.testing.assert_close(model(x), torch.nn.functional.layer_norm(x, [64]) + 1)


@both
def test_the_layer_norm_example_trains(device):
    lines = python(EXAMPLES / "python/layer_norm_module.py").splitlines()
    losses = [float(line.split()[-1]) for line in lines]
    assert losses[-1] < losses[0] / 10


@both
def test_ranks_share_one_cache(device, tmp_path):
    def entries():
        return {path: path.stat().st_ino for path in tmp_path.rglob("*") if path.is_file()}

    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, "--nproc-per-node=3", EXAMPLES / "python/ranks.py"]
    variables = {"TILE_CACHE_DIR": tmp_path, "GLOO_SOCKET_IFNAME": "lo"}
    assert "3 ranks, total 60000\n" in python(*command, **variables)
    if device.kind == "gpu":
        first = entries()
        assert "3 ranks, total 60000\n" in python(*command, **variables)
        assert first and entries() == first


@both
def test_the_guides_examples(target):
    """One block builds on another."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    with contextlib.chdir(ROOT):
        exec("".join(blocks), {})


@both
def test_a_result_is_an_ordinary_tensor_whatever_its_size(target):
    torch, device = setting(target)
    k = kernel("kernel k(x: f32[]) -> (y: bf16[A, B, C]) grid(1) { y[0, 0, 0] = x[]; }")
    x = torch.nn.Parameter(torch.ones((), device=device), requires_grad=False)
    for a, b, c in (2, 1, 3), (4, 0, 2), (3, 1 << 11, 1 << 11):
        with warnings.catch_warnings(action="ignore", category=tilec.InterpreterWarning):
            y = k(x, A=a, B=b, C=c)
        like = torch.empty(a, b, c, dtype=torch.bfloat16, device=device)
        facts = [(type(t), t.shape, t.stride(), t.dtype, t.device) for t in (y, like)]
        assert facts[0] == facts[1] and y._use_count() == like._use_count()
        assert not b or y[0, 0, 0] == 1
        y.resize_(100)

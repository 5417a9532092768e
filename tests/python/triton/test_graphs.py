"""Launches under torch.compile, and in CUDA graphs."""

import importlib

import pytest
from python.kit import tl, triton
from python.support import needs_torch, python, setting, tilec
from python.test_torch import compiled

pytestmark = [needs_torch, pytest.mark.devices("interp", "gpu")]

SWAPS = False


def tuned():
    return importlib.import_module("python.triton.tuned")


def test_a_tuned_launch_is_one_graph_for_any_sizes_and_floats(target):
    torch, device = setting(target)
    affine = tuned()

    def model(x, gain, bias):
        return affine.apply(affine.apply(x + 1, gain, bias), 1, F=affine.negated) + 1

    function = compiled(torch, device, model, dynamic=True)
    for index, (size, gain) in enumerate([(5, 0.5), (19, 1.5), (30, -2.0)]):
        x, bias = torch.randn(size, device=device), torch.randn((), device=device)
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            torch.testing.assert_close(function(x, gain, bias), 1 - (x + 1) * gain - bias)


def test_constants_that_are_made_from_sizes_and_types(target):
    torch, device = setting(target)

    @triton.jit
    def total(X, Out, n, BLOCK: tl.constexpr, TYPE: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(Out, tl.sum(tl.load(X + at, mask=at < n).to(TYPE)))

    def model(x):
        out = x.new_empty(())
        total[(1,)](x, out, len(x), triton.next_power_of_2(len(x)), tl.int32, num_warps=2)
        return out

    function = compiled(torch, device, model)
    for n, stance in (3, "default"), (7, "default"), (6, "fail_on_recompile"), (20, "default"):
        with torch.compiler.set_stance(stance):
            assert function(torch.full((n,), 1.5, device=device)) == n


def test_an_autograd_function_and_a_view_that_is_written(target):
    torch, device = setting(target)
    affine = tuned()

    class Tripled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return affine.apply(x, 3.0)

        @staticmethod
        def backward(ctx, dy):
            return affine.apply(dy.contiguous(), 3.0)

    bump = triton.jit(lambda X: tl.store(X + 1, tl.load(X - 1) + 10))

    def model(x, state):
        bump[(1,)](state[1:])
        return (Tripled.apply(x) * state).sum()

    x, state = torch.ones(3, device=device, requires_grad=True), torch.arange(3.0, device=device)
    compiled(torch, device, model)(x, state).backward()
    assert state.tolist() == [0, 1, 10] and x.grad.tolist() == [0, 3, 30]


def test_descriptors(target):
    torch, device = setting(target)
    copy = triton.jit(lambda source, to: to.store([0, 0], source.load([0, 0]) + 1))
    describe = triton.tools.tensor_descriptor.TensorDescriptor.from_tensor

    def model(x):
        y = torch.zeros_like(x)
        copy[(1,)](describe(x, [8, 8]), describe(y, [8, 8]))
        return y

    x = torch.randn(8, 8, device=device)
    assert torch.equal(compiled(torch, device, model)(x), x + 1)


def test_a_global_that_changes_what_is_written(target, monkeypatch):
    torch, device = setting(target)

    @triton.jit
    def one(A, B):
        tl.store(B if SWAPS else A, 1.0)

    function = compiled(torch, device, lambda a, b: (one[(1,)](a, b), a - b)[1])
    assert function(*(torch.zeros((), device=device) for _ in "ab")) == 1
    monkeypatch.setitem(globals(), "SWAPS", True)
    with pytest.raises(tilec.UnsupportedError, match="outputs of one have changed"):
        function(*(torch.zeros((), device=device) for _ in "ab"))
    torch.compiler.reset()
    assert function(*(torch.zeros((), device=device) for _ in "ab")) == -1


def test_a_hook_or_a_mistake_breaks_the_graph(target):
    torch, device = setting(target)
    bump, x = triton.jit(lambda X: tl.store(X, tl.load(X) + 1)), torch.zeros((), device=device)
    bump.add_pre_run_hook(lambda X: X.add_(10))
    assert torch.compile(lambda x: (bump[(1,)](x), x * 2)[1], backend="aot_eager")(x) == 22
    wrong = triton.jit(lambda X: tl.stor(X, 1))
    with pytest.raises(triton.CompilationError, match="did you mean `store`"):
        torch.compile(lambda x: wrong[(1,)](x), backend="aot_eager")(x)


OPERATOR = """
import sys
from torch.library import triton_op, wrap_triton
import torch, triton, triton.language as tl

@triton.jit
def double(X, Y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + at, tl.load(X + at, mask=at < n) * 2, mask=at < n)

@triton_op("own::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    y, n = torch.empty_like(x), len(x)
    wrap_triton(double)[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, n, BLOCK=4)
    return y

device, backend = sys.argv[1:]
compiled = torch.compile(lambda x: doubled(x + 1), backend=backend, fullgraph=True, dynamic=True)
for function in doubled, compiled:
    print(*(int(function(torch.ones(n, device=device)).sum()) for n in (5, 11)))
"""


def test_an_operator_that_pytorch_makes_of_a_kernel(target, tmp_path):
    (path := tmp_path / "main.py").write_text(OPERATOR)
    where = ("cpu", "aot_eager") if target.on_host else ("cuda", "inductor")
    assert python("-m", "tilec.triton", path, *where) == "10 22\n20 44\n"


@pytest.mark.gpu
def test_cuda_graphs(target):
    torch, _ = setting(target)
    affine = tuned()
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        triton.jit(lambda X: tl.store(X, tl.load(X) + 1))[(1,)](x)
    graph.replay()
    graph.replay()
    assert x[0].item() == 2

    function = torch.compile(lambda x: affine.apply(x + 1, 2.0) + 1, mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(50, device="cuda")
        torch.testing.assert_close(function(x), (x + 1) * 2 + 1)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]

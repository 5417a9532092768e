"""PyTorch's derivatives and tracers, which cannot see into a kernel, are right or raise."""

import functools
import importlib

import pytest
from python.support import example, kernel, needs_torch, setting, tilec

pytestmark = [needs_torch, pytest.mark.devices("interp", "gpu")]

DOUBLE = "kernel double(x: f32[N]) -> (y: f32[N]) grid(1) { store(y, [0], load(x, [0], [8]) * 2); }"
SLOPE = "kernel k(dy: f32[N]) -> (dx: f32[N]) grid(1) { store(dx, [0], load(dy, [0], [8]) * 2); }"
SCALE = DOUBLE.replace("x: f32[N]", "x: f32[N], by: f32").replace("* 2", "* by")
USE_OPERATOR = r"tilec\.torch\.operator"


def saxpy():
    return example("basics/saxpy.tile").saxpy


def test_overwriting_a_saved_tensor_is_noticed(target):
    torch, device = setting(target)
    double, add_to, ones = kernel(DOUBLE), saxpy(), torch.ones(4, device=device)
    failing = kernel(DOUBLE.replace("}", "assert(N < 0); }"))

    class Subclass(torch.Tensor):
        pass

    def fail(saved):
        with pytest.raises(tilec.KernelAssertionError):
            failing(ones, saved)
            tilec.synchronize()

    writes = [
        lambda saved: double(ones, saved),
        lambda saved: double(ones[:2], y=saved[::2]),
        lambda saved: double(ones, saved.as_subclass(Subclass)),
        lambda saved: double.tune(ones, saved, candidates={"warps": [1]}),
        lambda saved: add_to(1, ones, saved),
        lambda saved: add_to(1, tilec.view(ones, "f32"), tilec.view(saved, "f32")),
        fail,
    ]
    w = torch.ones(4, device=device, requires_grad=True)
    for write in writes:
        loss = (w * (saved := ones * 3)).sum()
        write(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()

    loss = (w * (saved := ones * 3)).sum()
    double(saved)
    with pytest.raises(tilec.ArgumentError):
        double(ones[:2], saved)
    loss.backward()
    assert w.grad.tolist() == [3] * 4
    with torch.inference_mode():
        assert double(w, torch.empty_like(w)).tolist() == [2] * 4


def test_backward_through_a_plain_call_raises(target):
    torch, device = setting(target)
    double, add_to = kernel(DOUBLE), saxpy()

    def after(change, tensor):
        change(tensor)
        return tensor

    def zeros():
        return torch.zeros(4, device=device)

    def under_a_mode(x):
        with torch.device(device):
            return double(x)

    functions = [
        double,
        under_a_mode,
        lambda x: double(tilec.view(x, "f32")),
        lambda x: double(x, zeros()),
        lambda x: double.tune(x, candidates={"warps": [1]}).result,
        lambda x: after(lambda y: double(x[:2], y[:2]), zeros() + 2),
        lambda x: after(lambda y: double(zeros() + 1, y), x * 5),
        lambda x: after(
            lambda y: add_to(1, zeros()[:2] + 1, y.split(2)[0]), x * x.new([1, 1, 2, 2])
        ),
        lambda x: after(lambda y: add_to(2, x, y), zeros()),
        lambda x: after(lambda y: add_to(x[0], zeros() + 2, y), zeros()),
    ]
    for function in functions:
        x = torch.ones(4, device=device, requires_grad=True)
        total = function(x) + x
        assert total.tolist() == [3] * 4
        with pytest.raises(tilec.UnsupportedError, match=USE_OPERATOR):
            torch.autograd.grad(total.sum(), x)


def test_gradients_that_need_no_kernel_are_untouched(target):
    torch, device = setting(target)
    double, add_to = kernel(DOUBLE), saxpy()
    x, w = (torch.nn.Parameter(torch.ones(4, device=device)) for _ in range(2))

    class Doubled(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: double(x))
        backward = jvp = staticmethod(lambda ctx, change: double(change))

    with torch.no_grad():
        constant = double(x)
    double(x)
    (Doubled.apply(x) + x * constant + x * double(x.detach())).sum().backward()
    assert x.grad.tolist() == [6] * 4
    assert torch.autograd.gradcheck(
        lambda x: Doubled.apply(x.float()).double(), x.double(), eps=0.25, check_forward_ad=True
    )
    assert not kernel(DOUBLE.replace("y: f32", "y: i32").replace("* 2", "> 0"))(x).requires_grad

    add_to(-1, x.grad, x)  # an optimiser's step
    assert x.is_leaf and x.tolist() == [-5] * 4
    with pytest.raises(tilec.ArgumentError, match="y is a leaf .* gradient of x"):
        add_to(1, w, x)
    assert x.tolist() == [-5] * 4


def test_backward_through_a_change_in_place_raises(target):
    torch, device = setting(target)
    add_to = tilec.torch.operator("test::add_to", saxpy())

    def total(x, y):
        add_to(2, x, y)
        return (x + y).sum()

    x, ones = torch.ones(4, device=device, requires_grad=True), torch.ones(4, device=device)
    for operands in (x, ones.clone()), (ones, x * 1), (x[:2], torch.cat([ones, ones])[:2]):
        loss = total(*operands)
        assert loss.item() == 4 * len(operands[0])
        with pytest.raises(tilec.UnsupportedError, match="test::add_to changes y in place"):
            loss.backward()
    torch.compiler.reset()
    compiled = torch.compile(total, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert compiled(x, ones.clone()).item() == 16
    with pytest.raises(RuntimeError, match="test::add_to changes y in place"):
        compiled(x, ones.clone()).backward()


def test_an_operator_refuses_a_number_with_a_derivative(target):
    torch, device = setting(target)
    operator = tilec.torch.operator("test::by", kernel(SCALE))
    ones, by = torch.ones(4, device=device), torch.tensor(3.0, requires_grad=True)
    for scale in operator, torch.ops.test.by, torch.ops.test.by.default:
        with pytest.raises(tilec.ArgumentError, match="by requires a gradient"):
            scale(ones, by)
        with pytest.raises(tilec.ArgumentError, match="by requires a gradient"):
            scale(ones, by=by)
        assert scale(ones, by.detach()).tolist() == [3] * 4
        with pytest.raises(tilec.UnsupportedError, match="by has a tangent"):
            torch.func.jvp(functools.partial(scale, ones), (by.detach(),), (by.detach(),))
    for trace in tracers(torch):
        assert trace(lambda x: torch.ops.test.by(x, 2.0), ones)(ones * 3).tolist() == [6] * 4


def has_jit_trace(target):
    return hasattr(setting(target)[0].jit, "trace")


def test_jit_trace_freezes_no_number(device):
    if not device.call(has_jit_trace):
        pytest.skip("this PyTorch has no torch.jit.trace")
    device.call(trace_with_numbers)


def trace_with_numbers(target):
    torch, device = setting(target)
    first = tilec.torch.operator("test::first", kernel(DOUBLE.replace("y: f32[N]", "y: f32[M]")))
    real, whole, flag = (
        tilec.torch.operator(
            f"test::by_{dtype}",
            kernel(SCALE.replace("by: f32", f"by: {dtype}").replace("* by", "* (by as f32)")),
        )
        for dtype in ("f32", "int", "bool")
    )
    functions = [
        lambda x: first(x, x.shape[0]),
        lambda x: first(x, M=x.numel() - 1),
        lambda x: torch.ops.test.first(x, x.shape[0]),
        lambda x: real(x, x.sum()),
        lambda x: whole(x, x.shape[0]),
        lambda x: flag(x, x.sum() > 5),
    ]
    four, six = torch.ones(4, device=device), torch.ones(6, device=device)
    for function in functions:
        with pytest.raises(tilec.UnsupportedError, match="would record (M|by) as a constant"):
            torch.jit.trace(function, four)
    with pytest.warns(torch.jit.TracerWarning, match="treated as a constant"):
        torch.jit.trace(lambda x: real(x, x.sum().item()), four)
    assert torch.jit.trace(lambda x: first(real(x, 3.0), 5), four)(six).tolist() == [6] * 5


def test_a_lazily_negated_view_is_read_but_not_changed(target):
    torch, device = setting(target)
    add_to, ones = tilec.torch.operator("test::negated", saxpy()), torch.ones(4, device=device)
    for mode in torch.enable_grad, torch.inference_mode:
        with mode():
            z, y = torch.complex(ones, ones), ones * 5
            with pytest.raises(tilec.ArgumentError, match="y is lazily negated"):
                add_to(2, ones, z.conj().imag)
            add_to(2, z.conj().imag, y)
        assert (z.imag.tolist(), y.tolist()) == ([1] * 4, [3] * 4)


def test_transforms_differentiate_an_operator(target):
    torch, device = setting(target)
    func, x = torch.func, torch.arange(4.0, device=device)
    slope = kernel(SLOPE.replace("dy: f32[N]", "dy: f32[N], by: f32").replace("* 2", "* by"))
    forward = kernel(SCALE.replace("by: f32", "by: f32 = 3"))
    scale = tilec.torch.operator("test::sloped", forward, backward=slope)

    def loss(x):
        return (scale(x) * scale(x, 2.0)).sum()

    assert torch.equal(func.grad(loss)(x), 12 * x)
    assert torch.equal(func.jacrev(scale)(x), 3 * torch.eye(4, device=device))
    rows = torch.stack([x, x + 1])
    assert torch.equal(func.vmap(func.grad(loss))(rows), 12 * rows)
    assert torch.equal(func.grad(lambda rows: func.vmap(loss)(rows).sum())(rows), 12 * rows)
    # An outer derivative sees the forward call, and is refused at the backward kernel.
    value = func.grad(lambda x: func.grad_and_value(loss)(x)[1])
    assert torch.equal(value(x), 12 * x)
    with pytest.raises(tilec.UnsupportedError, match=r"sloped_backward_\d+ has no backward kernel"):
        func.grad(lambda x: func.grad(loss)(x).sum())(x)
    with pytest.raises(tilec.UnsupportedError, match="has a tangent"):
        func.hessian(loss)(x)

    bare = tilec.torch.operator("test::bare", kernel(DOUBLE))
    add_to = tilec.torch.operator("test::sloped_in_place", saxpy())
    assert torch.equal(func.grad(lambda x: (bare(x).detach() * x).sum())(x), 2 * x)
    with pytest.raises(tilec.UnsupportedError, match="test::bare has no backward kernel"):
        func.grad(lambda x: bare(x).sum())(x)
    with pytest.raises(tilec.UnsupportedError, match="changes y in place"):
        func.grad(lambda x: add_to(1, x, x * 1))(x)


def test_forward_mode_raises(target):
    torch, device = setting(target)
    forward_ad, double = torch.autograd.forward_ad, kernel(DOUBLE)
    operator = tilec.torch.operator("test::forward", double, backward=kernel(SLOPE))
    add_to = tilec.torch.operator("test::forward_in_place", saxpy())
    ones = torch.ones(4, device=device)
    functions = [
        double,
        operator,
        lambda x: double(ones, x),
        lambda x: saxpy()(x[0], ones, ones.clone()),
        lambda x: add_to(1, ones, x),
    ]
    for function in functions:
        with forward_ad.dual_level():
            function(ones.clone())
            with pytest.raises(tilec.UnsupportedError, match="has a tangent"):
                function(forward_ad.make_dual(ones.clone(), ones))
        with pytest.raises(tilec.Error, match=f"has a tangent|{USE_OPERATOR}"):
            torch.func.jvp(function, (ones.clone(),), (ones,))


def tracers(torch):
    make_fx = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx

    def export(function, x):
        module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})
        return torch.export.export(module(), (x,), strict=False).module()

    def jit_trace(function, x):
        return torch.jit.trace(function, x, check_trace=False)

    return [
        *([jit_trace] if hasattr(torch.jit, "trace") else []),  # PyTorch 2.16 has none
        lambda function, x: make_fx(function)(x),
        lambda function, x: make_fx(function, pre_dispatch=True)(x),
        lambda function, x: make_fx(function, tracing_mode="fake")(x),
        lambda function, x: make_fx(function, tracing_mode="symbolic")(x),
        export,
    ]


def test_tracers_refuse_a_plain_call_and_record_an_operator(target):
    torch, device = setting(target)
    double, ones = kernel(DOUBLE), torch.ones(4, device=device)
    fill = kernel("kernel fill() -> (y: f32[4] = 1) grid(1) {}")
    operator = tilec.torch.operator("test::traced", double)
    add_to = tilec.torch.operator("test::traced_in_place", saxpy())

    def both(x):
        y = operator(x)
        add_to(10, x, y)
        return y

    for trace in tracers(torch):
        for function in lambda x: double(x), lambda x: fill(like=x) + x:
            with pytest.raises(tilec.UnsupportedError, match=USE_OPERATOR):
                trace(function, ones)
        assert trace(both, ones)(ones * 3).tolist() == [36] * 4


def test_transforms_refuse_a_plain_call(target):
    torch, device = setting(target)
    double, x = kernel(DOUBLE), torch.arange(8.0, device=device).view(2, 4)
    operator = tilec.torch.operator("test::transformed", double, backward=kernel(SLOPE))
    transforms = [
        torch.vmap(double),
        torch.func.grad(lambda x: double(x[0]).sum()),
        torch.func.functionalize(lambda x: double(x[0])),
    ]
    for transformed in transforms:
        with pytest.raises(tilec.ArgumentError, match=USE_OPERATOR):
            transformed(x)
    constant, weight = x[0], x[0].clone().requires_grad_()  # made outside the transform
    for arguments in [weight], [weight, constant.clone()], [constant]:
        with pytest.raises(tilec.ArgumentError, match=USE_OPERATOR):
            torch.func.grad(lambda x, given=arguments: (double(*given) * x).sum())(x[0])
    assert torch.equal(torch.vmap(operator)(x), 2 * x)
    assert torch.equal(torch.func.functionalize(operator)(x[1]), 2 * x[1])


def test_a_plain_call_runs_where_nothing_is_lost(target):
    torch, device = setting(target)
    double, ones = kernel(DOUBLE), torch.ones(4, device=device)
    with importlib.import_module("torch.utils.flop_counter").FlopCounterMode(display=False):
        assert double(ones).tolist() == [2] * 4
    own = torch.library.custom_op(
        "test::own", lambda x: double(x), mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    own.register_fake(lambda x: x.new_empty(double.resolve(x)["y"].shape))
    for trace in tracers(torch):
        assert trace(lambda x: own(x), ones)(ones * 3).tolist() == [6] * 4

    torch.compiler.reset()
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    whole = torch.compile(lambda x: double(x + 1) + x, backend=backend, fullgraph=True)
    assert [whole(ones * n).tolist() for n in (1, 2)] == [[5] * 4, [8] * 4]
    total = whole(ones.requires_grad_()).sum()
    assert total.item() == 20 and all("add" in code for code in graphs)
    with pytest.raises(tilec.UnsupportedError, match=USE_OPERATOR):
        total.backward()

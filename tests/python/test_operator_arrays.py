"""Operators whose kernels have optional arrays, or any number of axes."""

import pytest
from python.support import kernel, needs_torch, setting, tilec
from python.test_torch import compiled

pytestmark = [needs_torch, pytest.mark.devices("interp", "gpu")]

SOURCE = """
kernel scale<N = 4>(x: f32[M..., N], w: f32[N] = none) -> (y: f32[M..., N], total: f32[M])
    grid(M)
{
    let mut row = load(x[bid(0)], [0], [N]);
    if w != none {
        row *= load(w, [0], [N]);
    }
    store(y[bid(0)], [0], row);
    total[bid(0)] = sum(row);
}
kernel scale_backward<N = 4>(dy: f32[M..., N], x: f32[M..., N], w: f32[N] = none)
    -> (dx: f32[M..., N], dw: f32[N] = 0)
    grid(M)
{
    let mut row = load(dy[bid(0)], [0], [N]);
    store_add(dw, [0], row * load(x[bid(0)], [0], [N]));
    if w != none {
        row *= load(w, [0], [N]);
    }
    store(dx[bid(0)], [0], row);
}
"""


@pytest.mark.parametrize("in_python", [False, True])
def test_results_and_gradients(target, in_python):
    torch, device = setting(target)
    module = tilec.compile(SOURCE)

    def gradients(dy, x, w):
        return module.scale_backward(dy, x, w)

    backward = gradients if in_python else module.scale_backward
    scale = tilec.torch.operator(f"arrays::scale{in_python:d}", module.scale, backward=backward)
    traced = compiled(torch, device, lambda *args: scale(*args), dynamic=True)
    w = torch.randn(5, device=device, requires_grad=True)
    for shape, optional in ((2, 3, 5), [w]), ((2, 3, 5), []), ((5,), [None]):
        x = torch.randn(shape, device=device, requires_grad=True)
        leaves = [x, *(each for each in optional if each is not None)]
        expected, dy = x * (w if len(leaves) > 1 else 1), torch.randn_like(x)
        wanted = expected, expected.sum(-1).flatten(), torch.autograd.grad(expected, leaves, dy)
        for function in scale, traced:
            y, total = function(x, *optional)
            torch.testing.assert_close((y, total, torch.autograd.grad(y, leaves, dy)), wanted)
    mixed = compiled(torch, device, lambda x: sum(each.sum() for each in scale(x)))
    for function in scale, traced, lambda x: [mixed(x)]:
        with pytest.raises(tilec.UnsupportedError, match="reached the result total, but no back"):
            sum(each.sum() for each in function(x)).backward()


def test_the_leading_axes_stay_symbolic(target):
    torch, device = setting(target)
    scale = tilec.torch.operator("arrays::symbolic", tilec.compile(SOURCE).scale)

    def doubled(x):
        y, total = scale(x)
        return y * 2, y.shape, total.shape

    traced = compiled(torch, device, doubled, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for batch, length in (2, 3), (7, 4):
            x = torch.randn(batch, length, 5, device=device)
            torch.testing.assert_close(traced(x), (x * 2, x.shape, (batch * length,)))


def test_an_optional_array_that_is_changed(target):
    torch, device = setting(target)
    source = """kernel k(x: f32[], calls: mut i32[] = none) -> (y: f32[]) grid(1) {
        y[] = x[] * 2;
        if calls != none { calls[] += 1; }
    }"""
    double = tilec.torch.operator("arrays::counted", kernel(source))
    x, calls = torch.ones((), device=device), torch.zeros((), dtype=torch.int32, device=device)
    torch.compiler.reset()
    traced = torch.compile(lambda *args: double(*args), fullgraph=True)  # Inductor, also on a CPU
    for function in double, traced, torch.inference_mode()(traced):
        assert function(x, None) == function(x, calls) == 2
    assert calls == 3

"""Operators under autocast, with a backward pass in Python, and through pickle."""

import copy
import pickle

import pytest
from python.support import example, kernel, needs_torch, python, setting, tilec
from python.test_torch import SCALE, compiled, layer_norm_example

from harness import EXAMPLES

pytestmark = [needs_torch, pytest.mark.devices("interp", "gpu")]

PRODUCT = """
kernel product<T = f32>(x: T[M, N], w: T[N], by: f32 = 2) -> (y: T[M, N], top: f32[M]) grid(M) {
    let row = load(x[bid(0)], [0], [8]) * load(w, [0], [8]) * by;
    store(y[bid(0)], [0], row);
    top[bid(0)] = max(row);
}
"""
SEED = "kernel k(x: f32[N], seed: u64) -> (y: u64[]) grid(1) { y[] = seed; }"


def test_layer_norm_under_autocast(target):
    torch, device = setting(target)
    linear, ours = torch.nn.Linear(8, 24).to(device), layer_norm_example().LayerNorm(24).to(device)
    x, dy = torch.randn(5, 8, device=device), torch.randn(5, 24, device=device)

    def model(x):
        with torch.autocast(device, torch.bfloat16):
            return ours(linear(x))

    with torch.autocast(device, torch.bfloat16):
        hidden = linear(x).float()
    expected = torch.nn.functional.layer_norm(hidden, [24], ours.weight, ours.bias)
    leaves = [ours.weight, ours.bias, linear.bias]
    gradients = torch.autograd.grad(expected, leaves, dy)
    for function in model, compiled(torch, device, model):
        y = function(x)
        torch.testing.assert_close(y, expected)
        found = torch.autograd.grad(y, leaves, dy)
        torch.testing.assert_close(found, gradients, rtol=2**-6, atol=2**-6)
    with pytest.raises(tilec.ArgumentError, match="w: .*bf16"):
        ours(hidden.bfloat16())


def test_the_rules_of_autocast(target):
    torch, device = setting(target)
    f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
    product, add = kernel(PRODUCT), example("basics/matrix_add.tile").matrix_add
    cases = [
        (product, None, bf16, f32, f32),
        (product, None, f32, bf16, f32),
        (product, None, f64, f64, f64),
        (product, True, f32, f32, bf16),
        (product, True, f64, f64, f64),
        (product, f32, bf16, bf16, f32),
        (product.specialize(T="f16"), True, bf16, f32, f16),
        (add, None, bf16, f32, f32),
        (add, None, bf16, f16, f32),
        (add, True, torch.int32, torch.int32, torch.int32),
    ]
    x = torch.ones(2, 3, device=device)
    with torch.autocast(device, bf16):
        for each, rule, first, second, expected in cases:
            operator = tilec.torch.operator("test::cast", each, autocast=rule)
            y = operator(x.to(first), (x if each is add else x[0]).to(second))
            y = y if each is add else y[0]
            assert y.dtype == expected and y.tolist() == [[2] * 3] * 2
        with pytest.raises(tilec.ArgumentError, match="w: "):
            tilec.torch.operator("test::cast", product, autocast=False)(x.to(bf16), x[0])
        saxpy = tilec.torch.operator(
            "test::cast", example("basics/saxpy.tile").saxpy, autocast=True
        )
        saxpy(2, x[0].to(bf16), x[1])
    assert x.tolist() == [[1] * 3, [3] * 3]
    with pytest.raises(tilec.ArgumentError, match="autocast: expected"):
        tilec.torch.operator("test::cast", product, autocast="bf16")


def test_every_u64_is_taken(target):
    torch, device = setting(target)
    operator, x = tilec.torch.operator("test::seed", kernel(SEED)), torch.ones(2, device=device)
    for function in operator, compiled(torch, device, lambda x, seed: operator(x, seed)):
        for seed in 2**63 + 5, 3, 4, 2**64 - 1, 2**63 - 1:
            assert function(x, seed).item() == seed
    with pytest.raises(tilec.ArgumentError, match="seed"):
        operator(x, -1)


def test_a_backward_pass_in_python(target):
    torch, device = setting(target)
    product = kernel(PRODUCT)

    def in_order(dy, x, w, by):
        return product(dy, w, by)[0], dy * x * by  # autograd sums the second over the rows

    def by_name(grad_y, x, *, w, by, unknown=0):
        return {
            "grad_x": (grad_y * w * by).T.contiguous().T,
            "dw": (grad_y * x * by).sum(0).double(),
        }

    x, w = (torch.randn(shape, device=device, requires_grad=True) for shape in [(3, 4), (4,)])
    dy = torch.randn(3, 4, device=device)
    for backward in in_order, by_name:
        operator = tilec.torch.operator("test::python", product, backward=backward, detach=["top"])
        assert [each.requires_grad for each in operator(x, w)] == [True, False]
        for function in operator, compiled(torch, device, operator, dynamic=True):
            for by in [], [3.0]:
                expected = torch.autograd.grad(x * w * (by or [2])[0], (x, w), dy)
                found = torch.autograd.grad(function(x, w, *by)[0], (x, w), dy)
                torch.testing.assert_close(found, expected)
    torch.library.opcheck(operator, (x, w))

    with pytest.raises(tilec.ArgumentError, match="detach: x is not a result"):
        tilec.torch.operator("test::python", product, backward=in_order, detach=["x"])

    # A gradient may be what the function was given, or None for zeros.
    operator = tilec.torch.operator("test::python", product, backward=lambda dy: (dy, None))
    dx, dw = torch.autograd.grad(compiled(torch, device, operator)(x, w)[0], (x, w), dy)
    assert torch.equal(dx, dy) and not dw.any()


def test_functions_and_kernels_in_one_backward_pass(target):
    torch, device = setting(target)
    k, x = tilec.compile(SCALE), torch.randn(5, device=device).double().requires_grad_()
    square = k.scale.specialize(SQUARE=True)
    for steps in [lambda x: {"s": 2 * x}, k.chain], [k.slope, lambda dy, s, by: dy * s * by]:
        operator = tilec.torch.operator("test::mixed", square, backward=steps)
        assert torch.autograd.gradcheck(compiled(torch, device, operator), (x,))
    operator = tilec.torch.operator(
        "test::mixed", square, backward=lambda dy, x, by: 2 * dy * x * by
    )
    assert torch.autograd.gradgradcheck(operator, (x,))
    torch.testing.assert_close(torch.func.grad(lambda x: operator(x).sum())(x), 4 * x)


def test_wrong_backward_functions_are_refused(target):
    torch, device = setting(target)
    product = kernel(PRODUCT)
    x, w = (torch.ones(shape, device=device, requires_grad=True) for shape in [(3, 4), (4,)])
    cases = [
        (lambda ctx, dy: dy, "takes ctx, which is none of by, dtop, dy"),
        (lambda *gradients: gradients, r"takes \*gradients"),
        ("backward", "expected a kernel or a function"),
        (lambda dy: None, "must return a dict, or a gradient for each of x, w"),
        (lambda dy: (dy, dy, None), "must return a dict"),
        (lambda dy: dy, "w requires a gradient"),
        (lambda dy: (dy, 0), "the gradient of w is a int"),
        ([lambda dy: {"a": dy}, lambda b: b], "takes b, which is none of a, "),
    ]
    for backward, message in cases:
        with pytest.raises(tilec.ArgumentError, match=message):
            tilec.torch.operator("test::bad", product, backward=backward)(x, w)[0].sum().backward()
    operator = tilec.torch.operator("test::bad", product, backward=lambda dy: (dy, dy[0, :3]))
    with pytest.raises(tilec.ArgumentError, match=r"w has the shape \[4\], but its gradient has"):
        compiled(torch, device, operator)(x, w)[0].sum().backward()


UNPICKLE = """
import pickle, sys, torch
model, x, expected = pickle.load(open(sys.argv[1], "rb"))
y = model.operator(x, model.weight, model.bias)[0]
print(torch.equal(torch.autograd.grad(y.square().sum(), model.weight)[0], expected))
"""


def test_a_model_with_an_operator_is_copied_and_pickled(target, tmp_path):
    torch, device = setting(target)
    model, x = torch.nn.LayerNorm(8).to(device), torch.randn(1, 8, device=device)
    model.operator = tilec.torch.operator(
        "test::pickled",
        tilec.load(EXAMPLES / "layernorm.tile").layernorm,
        backward=example("neural/layernorm_backward.tile").layernorm_backward,
    )
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert twin.operator is model.operator and twin.weight is not model.weight
    y = model.operator(x, model.weight, model.bias)[0]
    (expected,) = torch.autograd.grad(y.square().sum(), model.weight)
    (tmp_path / "model").write_bytes(pickle.dumps((model, x, expected)))
    assert python("-c", UNPICKLE, tmp_path / "model") == "True\n"


FACTOR = """kernel k<S = 1.0>(x: f32[M..., N], bias: f32[N] = none)
    -> (y: f32[M..., N], w: f32[N] = 0) grid(M)
{
    let mut t = load(x[bid(0)], [0], [8]) * S;
    if bias != none { t += load(bias, [0], [8]); }
    store(y[bid(0)], [0], t);
}
kernel back<S = 1.0>(dy: f32[M..., N]) -> (dx: f32[M..., N]) grid(M) {
    store(dx[bid(0)], [0], load(dy[bid(0)], [0], [8]) * S);
}"""


def test_an_operator_keeps_its_kernel_when_its_name_passes_on(target):
    torch, device = setting(target)
    module, x = tilec.compile(FACTOR), torch.ones(1, device=device, requires_grad=True)

    def times(factor, name="test::named"):
        return tilec.torch.operator(name, module.k.specialize(S=factor), backward=module.back)

    own = times(7, "test::named_backward")
    two = times(2)
    assert times(2) is two
    saved, earlier, graph = pickle.dumps(two), two(x)[0], compiled(torch, device, lambda x: two(x))
    assert graph(x)[0] == 2
    nine = times(9)
    for operator, factor in (two, 2), (graph, 2), (pickle.loads(saved), 2), (own, 7), (nine, 9):
        y = operator(x)[0]
        assert y == factor == torch.autograd.grad(y, x)[0]
    assert torch.ops.test.named(x)[0] == 9 and torch.autograd.grad(earlier, x)[0] == 2


def test_leading_axes_and_optional_arrays(target):
    torch, device = setting(target)
    module, bias = tilec.compile(FACTOR), torch.arange(4.0, device=device)
    operator = tilec.torch.operator(
        "test::axes", module.k.specialize(S=3), backward=module.back, detach="w"
    )

    def model(x, *more):
        y, w = operator(x, *more)
        return y.transpose(0, 1).contiguous().square().sum(1) + w

    for function in model, compiled(torch, device, model, dynamic=True):
        for more in (), (bias,):
            x = torch.randn(3, 2, 4, device=device, requires_grad=True)
            expected = (3 * x.transpose(0, 1) + sum(more)).square().sum(0)
            found = function(x.transpose(0, 1), *more)
            torch.testing.assert_close(found, expected)
            torch.testing.assert_close(
                *(torch.autograd.grad(y.sum(), x) for y in (found, expected))
            )


def test_a_backward_function_gets_the_fixed_compile_time_parameters(target):
    torch, device = setting(target)
    k, x = tilec.compile(FACTOR).k.specialize(S=7), torch.ones(1, device=device, requires_grad=True)
    operator = tilec.torch.operator("test::fixed", k, backward=lambda dy, S=2.0: dy * S)
    assert torch.autograd.grad(operator(x)[0], x)[0] == 7


def test_an_argument_named_like_a_gradient(target):
    torch, device = setting(target)
    k = kernel("kernel k(x: f32[], dy: f32[]) -> (y: f32[]) grid(1) { y[] = x[] * dy[]; }")
    with pytest.raises(tilec.ArgumentError, match="dy may mean the gradient of y, or k's own dy"):
        tilec.torch.operator("test::clash", k, backward=lambda dy: dy)
    operator = tilec.torch.operator("test::clash", k, backward=lambda grad_y, dy: grad_y * dy)
    x = torch.ones((), device=device, requires_grad=True)
    assert torch.autograd.grad(3 * operator(x, torch.tensor(5.0, device=device)), x)[0] == 15


@pytest.mark.parametrize("name", ["rowsum", "mine::", "a::b::c", "mine.rowsum"])
def test_a_name_needs_a_namespace(target, name):
    with pytest.raises(tilec.ArgumentError, match="namespace::name"):
        tilec.torch.operator(name, kernel(SEED))

"""A kernel under every decorator. One configuration does not compile, and one is pruned."""

import tilec.triton as triton
import tilec.triton.language as tl


@triton.jit
def negated(x):
    return -x


@triton.autotune(
    [triton.Config({"BLOCK": size}, num_warps=warps) for size in (3, 4, 8) for warps in (1, 2)],
    ["n"],
    prune_configs_by={"early_config_prune": lambda all, given, **more: all[given["n"] > 0 :]},
    reset_to_zero=["Out"],
)
@triton.heuristics({"HAS_BIAS": lambda given: given["Bias"] is not None})
@triton.jit
def affine(
    X, Out, n, gain, Bias, HAS_BIAS: tl.constexpr, BLOCK: tl.constexpr, F: tl.constexpr = None
):
    tl.static_assert(BLOCK != 3)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + at, mask=at < n) * gain
    if HAS_BIAS:
        x += tl.load(Bias)
    tl.atomic_add(Out + at, x if F is None else F(x), mask=at < n)


def apply(x, gain, bias=None, **more):
    out, n = x.new_zeros(x.shape), x.numel()
    affine[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, n, gain, Bias=bias, **more)
    return out

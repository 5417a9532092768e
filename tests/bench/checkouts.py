"""Calls into other projects, whose launches `replay.py` races."""

from dataclasses import dataclass

import torch

from .contest import DEVICE, randn

F32, F16 = torch.float32, torch.float16
TOKENS, HIDDEN, WIDE, VOCABULARY = 8192, 4096, 14336, 32000
HEADS = 4, 16, 4096, 128  # batch, heads, tokens, features
STEPS = 4, 2048, 16, 128  # batch, tokens, heads, features


@dataclass
class Project:
    language: str
    folder: str  # of its modules
    calls: dict  # for each name: "module:function", and what gives its arguments


def learnt(*shape, dtype=torch.bfloat16):
    """A call that is given one is also differentiated."""
    return randn(*shape, dtype=dtype).requires_grad_()


def several(count, make, *shape, **options):
    return [make(*shape, **options) for _ in range(count)]


def labels(high, *shape):
    return torch.randint(high, shape, device=DEVICE)


def chances(log=False):
    scores = randn(2048, VOCABULARY, dtype=F32)
    return scores.log_softmax(-1).requires_grad_() if log else scores.softmax(-1)


def norm(weights):
    return [learnt(TOKENS, HIDDEN), *several(weights, learnt, HIDDEN)]


def rotation(make):
    q, k = (make(2, 4096, heads, 128).transpose(1, 2) for heads in (32, 8))
    return q, k, *several(2, randn, 1, 4096, 128)


def experts():
    weights, chosen = randn(2048, 16).topk(4)
    matrices = randn(16, 2048, 2048) / 45, randn(16, 2048, 1024) / 32
    return randn(2048, 2048), *matrices, weights, chosen, 128, 128, 64


def sequence():
    """Keys of unit length keep the delta rule stable."""
    q, k, v = several(3, randn, *STEPS)
    return [each.requires_grad_() for each in (q, torch.nn.functional.normalize(k, dim=-1), v)]


def gates(*shape):
    return (randn(*shape, dtype=F32).sigmoid().log() / 16).requires_grad_()


def rates():
    return randn(*STEPS[:3]).sigmoid().requires_grad_()


def detached(tensors):
    return [each.detach() for each in tensors]


SAMPLES = {
    "add": ("VectorAddition:vec_add", lambda: several(2, randn, 2**25, dtype=F32)),
    "add-2d": ("VectorAddition:vec_add", lambda: several(2, randn, TOKENS, HIDDEN)),
    "add-gather": ("VectorAddition:vec_add", lambda: [*several(2, randn, 2**25), True]),
    "transpose": ("Transpose:cutile_transpose", lambda: [randn(TOKENS, HIDDEN, dtype=F16)]),
    "matmul": ("MatMul:cutile_matmul", lambda: several(2, randn, 4096, 4096)),
    "persistent": ("MatMul:cutile_matmul", lambda: [*several(2, randn, 4096, 4096), True]),
    "bmm": ("BatchMatMul:bmm", lambda: [*several(2, randn, 8, 2048, 2048, dtype=F16), F16]),
    "attention": ("AttentionFMHA:cutile_fmha", lambda: several(3, randn, *HEADS, dtype=F16)),
    "layer-norm": ("LayerNorm:cutile_layer_norm", lambda: [*norm(2), 1e-5]),
    "experts": ("MoE:cutile_moe", experts),
}
TILEGYM = {
    "gym-matmul": ("matmul:matmul", lambda: several(2, randn, 4096, 4096)),
    "gym-attention": ("attention:tile_fmha", lambda: several(3, randn, *HEADS)),
    "gym-decode": (
        "flash_decode:fmha_decode",
        lambda: [randn(8, 32, 1, 128), *several(2, randn, 8, 8, 4096, 128), 128**-0.5],
    ),
    "gym-latent": (
        "mla_decoding:mla_decoding",
        lambda: [*(randn(64, n, d, dtype=F16) for n in (32, 1024) for d in (512, 64)), 0.04],
    ),
    "gym-softmax": ("softmax:softmax", lambda: [randn(TOKENS, HIDDEN)]),
    "gym-rms-norm": (
        "rms_norm:rms_norm",
        lambda: [learnt(TOKENS, HIDDEN), (HIDDEN,), learnt(HIDDEN), 1e-5],
    ),
    "gym-rope": ("rope:apply_rope_base", lambda: rotation(randn)),
    "gym-silu": ("silu_and_mul:silu_and_mul", lambda: [learnt(TOKENS, 2 * HIDDEN)]),
    "gym-swiglu": ("swiglu:swiglu", lambda: several(2, randn, 1, TOKENS, HIDDEN)),
    "gym-gelu": ("activation.gelu:gelu", lambda: [randn(TOKENS, HIDDEN)]),
    "gym-dropout": ("dropout:dropout", lambda: [randn(TOKENS, HIDDEN), 7]),
}
LIGER = {
    "rms-norm": ("rms_norm:LigerRMSNormFunction", lambda: [*norm(1), 1e-6]),
    "layer-norm": ("layer_norm:LigerLayerNormFunction", lambda: [*norm(2), 1e-6]),
    "add-norm": (
        "fused_add_rms_norm:LigerFusedAddRMSNormFunction",
        lambda: [learnt(TOKENS, HIDDEN), *norm(1), 1e-6],
    ),
    # Triton would sum its groups in bf16, and be too far off to serve as the reference.
    "group-norm": (
        "group_norm:LigerGroupNormFunction",
        lambda: [
            learnt(32, 256, 4096, dtype=F32),
            *several(2, learnt, 256, dtype=F32),
            256,
            32,
            1e-6,
        ],
    ),
    "swiglu": ("swiglu:LigerSiLUMulFunction", lambda: several(2, learnt, 2048, WIDE)),
    "geglu": ("geglu:LigerGELUMulFunction", lambda: several(2, learnt, 2048, WIDE)),
    "rope": ("rope:LigerRopeFunction", lambda: rotation(learnt)),
    "softmax": ("softmax:LigerSoftmaxFunction", lambda: norm(0)),
    "entropy": (
        "cross_entropy:LigerCrossEntropyFunction",
        lambda: [learnt(2048, VOCABULARY), labels(VOCABULARY, 2048), None],
    ),
    "kl": ("kl_div:LigerKLDivLossFunction", lambda: [chances(log=True), chances()]),
    "jsd": ("jsd:LigerJSDFunction", lambda: [chances(log=True), chances().log()]),
    "tvd": ("tvd:LigerTVDLossFunction", lambda: [chances().requires_grad_(), chances()]),
}
FLA = {
    "delta": ("delta_rule:chunk_delta_rule", lambda: [*sequence(), rates()]),
    "gla": ("gla:chunk_gla", lambda: [*sequence(), gates(*STEPS)]),
    "simple-gla": (
        "simple_gla:chunk_simple_gla",
        lambda: detached([*sequence(), gates(*STEPS[:3])]),
    ),
    "recurrent": ("gla:fused_recurrent_gla", lambda: detached([*sequence(), gates(*STEPS)])),
    "hgrn": ("hgrn:chunk_hgrn", lambda: [learnt(4, 2048, 2048), gates(4, 2048, 2048)]),
    "attention": ("attn:parallel_attn", sequence),
}

# By a folder that only that project has, which is also the package of the calls' modules.
PROJECTS = {
    "samples": Project("cutile", "samples", SAMPLES),
    "src/tilegym/ops/cutile": Project("cutile", "src", TILEGYM),
    "src/liger_kernel/ops": Project("triton", "src", LIGER),
    "fla/ops": Project("triton", ".", FLA),
}

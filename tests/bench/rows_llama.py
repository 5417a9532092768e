"""examples/llama at Llama-3-8B's shapes, with random bf16 weights, beside compiled PyTorch.

A step goes from tokens to the next token, and is timed as the replay of a CUDA graph.
"""

import functools
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial

import torch

from . import torch_llama
from .contest import DEVICE, EXAMPLES, Contest, Result, Row, check, empty, graphed, load, randn

Llama = runpy.run_path(EXAMPLES / "llama/model.py")["Llama"]

CONFIG = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
}
CONTEXT = 1023  # tokens in the cache before a step of decoding
PROMPT, FIRST_PROMPT = 2048, 128
TOLERANCE = 0.05  # against f32. At a width of 256, 32 layers in bf16 put either side 0.03 off.
SECONDS = 300  # for a row, in place of --timeout: torch.compile is slow
CACHES = "TILE_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH"


@functools.cache
def models():
    """Ours, the peer, and the bytes of the weights that every step reads."""
    width, inner, words = (CONFIG[f"{name}_size"] for name in ("hidden", "intermediate", "vocab"))
    q, kv = (CONFIG[f"num_{of}_heads"] * CONFIG["head_dim"] for of in ("attention", "key_value"))
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (q, width),
        "self_attn.k_proj": (kv, width),
        "self_attn.v_proj": (kv, width),
        "self_attn.o_proj": (width, q),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes = {"model.norm": (width,), "lm_head": (words, width)}
    for i in range(CONFIG["num_hidden_layers"]):
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    weights = {
        f"{name}.weight": randn(*shape) / shape[-1] ** 0.5 + (len(shape) == 1)
        for name, shape in shapes.items()
    }
    size = sum(w.nbytes for w in weights.values())
    weights["model.embed_tokens.weight"] = randn(words, width)
    ours = Llama(CONFIG, weights, torch, load(EXAMPLES / "llama/llama.tile"))
    return ours, torch_llama.Llama(CONFIG, weights), size


def steps(batch, known, count):
    """Functions that give the logits after `count` tokens follow `known` random ones: ours, the
    peer's with some options of torch.compile, and the peer's in f32."""
    model, peer, _ = models()
    tokens = torch.randint(len(model.table), (batch, count), dtype=torch.int32, device=DEVICE)
    state, length = model.start(batch, known + count), torch.tensor(known, device=DEVICE)
    shape = batch, peer.kv_heads, known + count, peer.head_size
    caches = [(randn(*shape), randn(*shape)) for _ in state.caches]
    for cache, (keys, values) in zip(state.caches, caches, strict=True):
        paired = torch.stack(keys.chunk(2, dim=-1), dim=-1).flatten(-2)
        cache.copy_(torch.cat([paired, values], dim=1).transpose(1, 2).flatten(2))

    def ours():
        state.lengths.fill_(known)
        return model.step(tokens, state)

    def compiled(**options):
        step = peer.stepper(partial(torch.compile, fullgraph=True, dynamic=False, options=options))
        return lambda: step(tokens, length, caches)[0]

    def expected():
        return peer.stepper()(tokens, length, [(k.float(), v.float()) for k, v in caches])[0]

    return ours, compiled, expected


def contest(batch, known, count):
    signal.alarm(SECONDS)
    torch.compiler.reset()
    ours, compiled, expected = steps(batch, known, count)
    # The second makes matrix-vector products of its own, which it can fuse.
    variants = {"defaults": compiled(), "tuned": compiled(coordinate_descent_tuning=True)}
    peers = {"PyTorch": [(label, graphed(run)) for label, run in variants.items()]}
    size = models()[2] if batch * count == 1 else 0
    if size:
        peers["copy"] = partial(torch.Tensor.copy_, *empty(2, size // 2, dtype=torch.uint8))
    return Contest(graphed(ours), peers, expected, [], bytes=size, tolerance=TOLERANCE)


def print_first_token_time(name):
    """Modules are imported, and the weights are on the GPU, before the clock starts."""
    ours, compiled, expected = steps(1, 0, FIRST_PROMPT)
    torch.cuda.synchronize()
    start = time.perf_counter()
    logits = (ours if name == "ours" else compiled())()
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    check(Contest(ours, {}, expected, [], tolerance=TOLERANCE), lambda: logits, (expected(),))
    print(elapsed * 1e3)


def first_token_milliseconds(name):
    code = f"from bench import rows_llama; rows_llama.print_first_token_time({name!r})"
    with tempfile.TemporaryDirectory() as folder:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        env = os.environ | dict.fromkeys(CACHES, folder) | {"PYTHONPATH": path}
        return float(subprocess.check_output([sys.executable, "-c", code], env=env))


def first_token():
    signal.alarm(SECONDS)
    times = {name: first_token_milliseconds(name) for name in ("ours", "PyTorch")}
    return Result(times, ", ".join(f"{name} {each / 1e3:.1f} s" for name, each in times.items()))


# An environment keeps rows out of the parallel warm-up, and another one frees the GPU's memory.
SHARED, FRESH = {"BENCH_LLAMA": "steps"}, {"BENCH_LLAMA": "start"}
ROWS = [
    Row("llama/decode-1", partial(contest, 1, CONTEXT, 1), {"PyTorch": 1.10, "copy": 0.85}, SHARED),
    Row("llama/decode-32", partial(contest, 32, CONTEXT, 1), {"PyTorch": 1.10}, SHARED),
    Row("llama/prefill-2048", partial(contest, 1, 0, PROMPT), {"PyTorch": 1.03}, SHARED),
    Row("llama/first-token", first_token, {"PyTorch": 10}, FRESH),
]

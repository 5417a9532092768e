"""examples/llama on a tiny random model, against a plain one in NumPy that has no cache."""

import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from gallery.programs import Kernels
from python.support import needs, needs_torch

from harness import (
    EXAMPLES,
    PTXAS,
    TileError,
    assert_close,
    assert_equal,
    environment,
    integers,
    random,
    run_tilec,
    wide,
)

FOLDER = EXAMPLES / "llama"
MODEL = runpy.run_path(FOLDER / "model.py")
Llama = MODEL["Llama"]

WIDTH, INNER, HEADS, KV_HEADS, HEAD, WORDS = 40, 72, 6, 2, 16, 50
CONFIG = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD,
    "num_hidden_layers": 2,
    "vocab_size": WORDS,
    "rms_norm_eps": 0.05,  # large enough to show
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
}


def random_weights(dtype="f32"):
    layer = {
        "input_layernorm": (WIDTH,),
        "self_attn.q_proj": (HEADS * HEAD, WIDTH),
        "self_attn.k_proj": (KV_HEADS * HEAD, WIDTH),
        "self_attn.v_proj": (KV_HEADS * HEAD, WIDTH),
        "self_attn.o_proj": (WIDTH, HEADS * HEAD),
        "post_attention_layernorm": (WIDTH,),
        "mlp.gate_proj": (INNER, WIDTH),
        "mlp.up_proj": (INNER, WIDTH),
        "mlp.down_proj": (WIDTH, INNER),
    }
    shapes = {f"model.layers.{i}.{name}": shape for i in range(2) for name, shape in layer.items()}
    shapes |= {"model.embed_tokens": (WORDS, WIDTH), "model.norm": (WIDTH,)}
    shapes |= {"lm_head": (WORDS, WIDTH)}

    def make(shape):
        w = random(shape, dtype)
        return (wide(w) / shape[-1] ** 0.5 + (len(shape) == 1)).astype(w.dtype)

    return {f"{name}.weight": make(shape) for name, shape in shapes.items()}


def reference(weights, tokens):
    """The logits that follow one whole sequence."""

    def norm(x, name):
        mean_square = (x * x).mean(-1, keepdims=True)
        return x / np.sqrt(mean_square + CONFIG["rms_norm_eps"]) * wide(weights[f"{name}.weight"])

    def linear(x, name):
        return x @ wide(weights[f"{name}.weight"]).T

    def heads(x):
        x = x.reshape(len(tokens), -1, HEAD).swapaxes(0, 1)
        return x.repeat(HEADS // len(x), axis=0)

    def rotate(x):
        rates = CONFIG["rope_theta"] ** -(np.arange(0, HEAD, 2) / HEAD)
        first, second = np.split(x, 2, axis=-1)
        z = (first + 1j * second) * np.exp(1j * np.outer(range(len(tokens)), rates))
        return np.concatenate([z.real, z.imag], axis=-1)

    x = wide(weights["model.embed_tokens.weight"])[tokens]
    for layer in "model.layers.0", "model.layers.1":
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(linear(h, f"{layer}.self_attn.{name}_proj")) for name in "qkv")
        p = np.tril(np.exp(rotate(q) @ rotate(k).swapaxes(1, 2) / HEAD**0.5))
        o = (p / p.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(len(tokens), -1)
        x = x + linear(o, f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(h, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return linear(norm(x[-1], "model.norm"), "lm_head")


def tiny_model(device, weights):
    return Llama(CONFIG, weights, np, Kernels(device, "llama/llama.tile"))


def assert_follows(logits, state, weights, sequences):
    expected = np.array([reference(weights, tokens) for tokens in sequences])
    # Each of some twenty results on the way is rounded to the type.
    room = 2e-5 if logits.dtype == np.float32 else 4e-2
    assert_close(logits, expected, atol=room * abs(expected).max())
    assert_equal(state.tokens[:, 0], wide(logits).argmax(1))
    assert_equal(state.lengths, [len(tokens) for tokens in sequences])


@pytest.mark.devices("interp", "sim90", "sim80", "gpu", "gpu80")
@pytest.mark.parametrize("dtype, batch, pieces", [("f32", 1, [37, 27]), ("bf16", 2, [135])])
def test_a_prompt_in_pieces_and_then_single_tokens(device, dtype, batch, pieces):
    weights = random_weights(dtype)
    model = tiny_model(device, weights)
    state, so_far = model.start(batch, sum(pieces) + 2), np.zeros((batch, 0), np.int32)
    prompts = [integers((batch, count), "i32", 0, WORDS) for count in pieces]
    for tokens in *prompts, state.tokens, state.tokens:
        so_far = np.hstack([so_far, tokens])
        assert_follows(model.step(tokens, state), state, weights, so_far)


@pytest.mark.devices("interp", "sim90", "gpu")
@pytest.mark.parametrize("blocks", [128, 6])  # with few, no sequence is split
def test_sequences_of_different_lengths(device, blocks, monkeypatch):
    monkeypatch.setitem(MODEL["tiles"].__globals__, "BLOCKS", blocks)
    weights, lengths = random_weights(), [63, 0, 5]
    model = tiny_model(device, weights)
    state, prompts = model.start(3, 70), integers((3, 63), "i32", 0, WORDS)
    model.step(prompts, state)
    state.lengths[:] = lengths
    sequences = [prompt[:length] for prompt, length in zip(prompts, lengths, strict=True)]
    for count in 1, 3:
        tokens = integers((3, count), "i32", 0, WORDS)
        sequences = [np.append(*pair) for pair in zip(sequences, tokens, strict=True)]
        assert_follows(model.step(tokens, state), state, weights, sequences)


class Recorder:
    """Keeps launches with their arguments and results, to run them again as a CUDA graph does."""

    def __init__(self, kernels):
        self.kernels, self.launches = kernels, []

    def __getattr__(self, name):
        def record(*arguments, **named):
            results = getattr(self.kernels, name)(*arguments, **named)
            self.launches.append((name, arguments, named, results))
            return results

        return record

    def replay(self):
        for name, arguments, named, old in self.launches:
            new = getattr(self.kernels, name)(*arguments, **named)
            pairs = zip(old, new, strict=True) if isinstance(old, tuple) else [(old, new)]
            for target, source in pairs:
                target[...] = source


@pytest.mark.devices("interp")
def test_a_step_can_be_replayed(device):
    weights = random_weights()
    model = tiny_model(device, weights)
    state, model.kernels = model.start(1, 4), Recorder(model.kernels)
    tokens, logits = [0], model.step(state.tokens, state)
    for _ in range(3):
        tokens.append(state.tokens.item())
        model.kernels.replay()
        assert_follows(logits, state, weights, [tokens])


def test_products_and_picks_of_several_tiles(device):
    kernels = Kernels(device, "llama/llama.tile")
    x, w, gain = random((1, 1, 2100)), random((11, 2100)), random(2100)
    y = kernels.linear(x, w, gain=gain, eps=0.5, **MODEL["tiles"](x, w))
    assert_close(y, wide(x) / np.sqrt((wide(x) ** 2).mean() + 0.5) * wide(gain) @ wide(w).T)

    logits = -abs(random((3, 300), "bf16")) - 2
    logits[0, [5, 200]] = logits[1, [130, 131, 299]] = logits[2, 299] = -1
    tokens, lengths = np.zeros((3, 1), np.int32), np.zeros(3, np.int32)
    kernels.pick(logits, tokens, lengths, 1, TILE=128)
    assert_equal(tokens, [[5], [130], [299]])


@pytest.mark.devices("interp", "sim90", "gpu")
@pytest.mark.parametrize("tokens, cause", [([1, WORDS], "vocabulary"), ([1, 2, 3], "is full")])
def test_bad_tokens_are_reported(device, tokens, cause):
    model = tiny_model(device, random_weights())
    with pytest.raises(TileError, match=cause):
        model.step(np.array([tokens], np.int32), model.start(1, 2))


@pytest.mark.parametrize(
    "setting, cause",
    [
        ({"rope_scaling": {"factor": 8}}, "rope_scaling"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rope_type"),
        ({"attention_bias": True}, "attention_bias"),
    ],
)
def test_other_models_are_refused(setting, cause):
    with pytest.raises(ValueError, match=cause):
        Llama(CONFIG | setting, random_weights(), np, None)


@pytest.mark.skipif(not PTXAS, reason="needs ptxas")
@pytest.mark.parametrize("rows", [1, 32, 2048])
@pytest.mark.parametrize("kernel, columns", [("qkv", 6144), ("linear", 4096), ("swiglu", 28672)])
def test_the_products_of_llama_3_8b_are_pipelined(kernel, columns, rows, tmp_path):
    x, w = (np.broadcast_to(np.float16(0), (count, 4096)) for count in (rows, columns))
    widest = MODEL["QKV_WIDTH"] if kernel == "qkv" else 256
    defines = MODEL["tiles"](x, w, widest) | ({"gain": "none"} if rows > 1 else {})
    options = [f"-D{name}={value}" for name, value in defines.items()]
    options += ["--kernel", kernel, "--arch", "sm_90a", "--entries", "usual", "--stats"]
    child = run_tilec(FOLDER / "llama.tile", *options, "-o", tmp_path / "k.ptx")
    usual = (child.stdout + child.stderr).split("\n\n")[0]
    assert re.search(r"load w .* into a ring", usual) and re.search(r"stages [3-9]", usual), usual
    assert " 0 bytes spilled" in usual


@needs_torch
@needs("huggingface_hub", "safetensors", "tokenizers")
@pytest.mark.parametrize("hide_gpu", [True, pytest.param(False, marks=pytest.mark.gpu)])
def test_the_command(hide_gpu, tmp_path):
    import tokenizers
    from safetensors.numpy import save_file

    weights, tokens = random_weights(), [3, 1, 4]
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(WORDS)}, unk_token="w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    for _ in range(5):
        tokens.append(int(reference(weights, tokens).argmax()))

    env = environment(python=True, **{"CUDA_VISIBLE_DEVICES": ""} if hide_gpu else {})
    command = [sys.executable, FOLDER / "generate.py", "w3 w1 w4", f"--model={tmp_path}"]
    output = subprocess.check_output([*command, "--tokens=5"], env=env, text=True, timeout=300)
    assert output.splitlines() == [str(tokens[3:]), " ".join(f"w{i}" for i in tokens)]

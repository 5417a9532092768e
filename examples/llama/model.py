"""A Llama decoder whose layers are the kernels of llama.tile, on PyTorch's or NumPy's arrays."""

import math
from dataclasses import dataclass
from typing import Any

BLOCKS = 128  # about as many as a large GPU runs at once
QKV_WIDTH = 192  # a wider tile's way to the cache leaves too little shared memory for the loop
PLAIN = {  # settings for which the kernels know no other value
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_type": "default",
    "rope_scaling": None,
}


@dataclass
class State:
    """What a batch of sequences keeps between steps. A step changes these arrays in place."""

    tokens: Any  # [batch, 1]: the next of each sequence
    lengths: Any  # [batch]
    caches: list[Any]  # [batch, capacity, keys and values] for each layer


def tiles(x: Any, w: Any, widest: int = 256) -> dict[str, int]:
    """For x @ w.T. Few rows wait for the weights, so those are spread over the whole GPU."""
    rows = math.prod(x.shape[:-1])
    if rows == 1:
        return {"BM": 1, "BN": 8, "BK": 512}
    if rows > 256 and x.itemsize == 2:
        return {"BM": 128, "BN": widest, "BK": 64}
    height = 16 if rows <= 16 else 32 if rows <= 32 else 64
    waves = math.ceil(w.shape[0] / BLOCKS / 128)
    width = 16 * math.ceil(w.shape[0] / BLOCKS / waves / 16)
    depth = 1024 if height + width <= 64 else 512 if height + width <= 80 else 256  # in bytes
    return {"BM": height, "BN": width, "BK": depth // x.itemsize}


class Llama:
    """`config` and `weights` are named as in a checkpoint of transformers. `xp` is the module of
    the weights' arrays, and `kernels` is llama.tile, loaded."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Any], xp: Any, kernels: Any):
        config = config | (config.get("rope_parameters") or {})
        for name, value in PLAIN.items():
            if config.get(name, value) != value:
                raise ValueError(f"this example needs {name} = {value}, not {config[name]}")
        self.xp, self.kernels, self.eps = xp, kernels, config["rms_norm_eps"]
        self.heads = config["num_attention_heads"]
        self.kv_heads = config.get("num_key_value_heads", self.heads)
        self.head_size = config.get("head_dim") or config["hidden_size"] // self.heads

        self.table, self.gain = weights["model.embed_tokens.weight"], weights["model.norm.weight"]
        self.head = self.table if config.get("tie_word_embeddings") else weights["lm_head.weight"]
        self.layers = [self.arrange(weights, i) for i in range(config["num_hidden_layers"])]

        half, base = self.head_size // 2, config.get("rope_theta", 10000)
        rates = [base ** (-i / half) / math.tau for i in range(half)]
        rates = rates * (self.heads + self.kv_heads) + [0.0] * half * self.kv_heads
        self.rates = xp.asarray(rates, dtype=xp.float32, device=self.table.device)

    def arrange(self, weights: dict[str, Any], layer: int) -> tuple[Any, ...]:
        """Joins the matrices that share an input. Rows that a kernel combines become neighbours."""

        def weight(name: str) -> Any:
            return weights[f"model.layers.{layer}.{name}.weight"]

        def interleave(w: Any, distance: int) -> Any:
            return w.reshape(-1, 2, distance, w.shape[1]).swapaxes(1, 2).reshape(w.shape)

        q, k, v, out = (weight(f"self_attn.{name}_proj") for name in "qkvo")
        gate, up, down = (weight(f"mlp.{name}_proj") for name in ("gate", "up", "down"))
        qkv = self.xp.concat([interleave(self.xp.concat([q, k]), self.head_size // 2), v])
        gate_up = interleave(self.xp.concat([gate, up]), len(gate))
        gains = weight("input_layernorm"), weight("post_attention_layernorm")
        return gains[0], qkv, out, gains[1], gate_up, down

    def start(self, batch: int, capacity: int) -> State:
        def zeros(dtype: Any, *shape: int) -> Any:
            return self.xp.zeros((batch, *shape), dtype=dtype, device=self.table.device)

        width = 2 * self.kv_heads * self.head_size
        caches = [zeros(self.table.dtype, capacity, width) for _ in self.layers]
        return State(zeros(self.xp.int32, 1), zeros(self.xp.int32), caches)

    def step(self, tokens: Any, state: State) -> Any:
        """Appends int32 [batch, count] tokens. Gives the next one's logits, and puts the likeliest
        in `state.tokens`."""
        k, lengths = self.kernels, state.lengths
        x = k.embed(tokens, self.table, lengths, state.caches[0].shape[1])
        for layer, cache in zip(self.layers, state.caches, strict=True):
            attention_gain, qkv, out, mlp_gain, gate_up, down = layer
            q = self.after_norm(
                k.qkv, x, attention_gain, qkv, self.rates, lengths, cache, widest=QKV_WIDTH
            )
            o = self.attention(q, cache, lengths)
            x = k.linear(o, out, residual=x, **tiles(o, out))
            h = self.after_norm(k.swiglu, x, mlp_gain, gate_up)
            x = k.linear(h, down, residual=x, **tiles(h, down))
        logits = self.after_norm(k.linear, x[:, -1], self.gain, self.head)
        k.pick(logits, state.tokens, lengths, tokens.shape[1])
        return logits

    def after_norm(
        self, kernel: Any, x: Any, gain: Any, w: Any, *others: Any, widest: int = 256
    ) -> Any:
        sizes = tiles(x, w, widest)
        if sizes["BM"] == 1:
            return kernel(x, w, *others, gain=gain, eps=self.eps, warps=2, **sizes)
        return kernel(self.kernels.rms_norm(x, gain, self.eps), w, *others, **sizes)

    def attention(self, q: Any, cache: Any, lengths: Any) -> Any:
        k, (batch, count, _) = self.kernels, q.shape
        heads = {"D": self.head_size, "G": self.heads // self.kv_heads}
        if count > 1:
            return k.prefill_attention(q, cache, lengths, **heads)
        parts = min(math.ceil(BLOCKS / (batch * self.kv_heads)), 16)
        if parts == 1:
            return k.decode_attention(q, cache, lengths, **heads)
        split = k.decode_parts(q, cache, lengths, self.heads, P=parts, **heads)
        return k.join_parts(*split, T=q.dtype)

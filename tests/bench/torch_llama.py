"""A lean Llama in PyTorch, for torch.compile: joined matrices, and a cache that never moves."""

import torch
from torch.nn import functional


def linear(x, w):
    return functional.linear(x, w.to(x.dtype))


class Llama:
    def __init__(self, config, weights):
        def joined(layer, *names):
            parts = [weights[f"model.layers.{layer}.{name}.weight"] for name in names]
            return torch.cat(parts) if len(parts) > 1 else parts[0]

        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.head_size, self.eps = config["head_dim"], config["rms_norm_eps"]
        self.table, self.gain = weights["model.embed_tokens.weight"], weights["model.norm.weight"]
        self.head = weights["lm_head.weight"]
        self.layers = [
            (
                joined(i, "input_layernorm"),
                joined(i, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
                joined(i, "self_attn.o_proj"),
                joined(i, "post_attention_layernorm"),
                joined(i, "mlp.gate_proj", "mlp.up_proj"),
                joined(i, "mlp.down_proj"),
            )
            for i in range(config["num_hidden_layers"])
        ]
        steps = torch.arange(0, self.head_size, 2, device=self.table.device) / self.head_size
        positions = torch.arange(config["max_position_embeddings"], device=steps.device)
        angles = positions[:, None] * config["rope_theta"] ** -steps
        self.cos, self.sin = angles.cos(), angles.sin()

    def embed(self, tokens, length, dtype):
        positions = length + torch.arange(tokens.shape[1], device=tokens.device)
        x = self.table[tokens].to(dtype)
        return x, torch.zeros_like(x), (positions, self.cos[positions], self.sin[positions])

    def norm(self, x, gain):
        return functional.rms_norm(x, gain.shape, gain.to(x.dtype), self.eps)

    def layer(self, x, residual, rotation, weights, keys, values):
        """The last sum is left to the next layer, where it fuses with the norm."""
        attention_gain, qkv, out, mlp_gain, gate_up, down = weights
        positions, cos, sin = rotation

        def rotate(x):
            first, second = x.chunk(2, dim=-1)
            turned = first * cos - second * sin, second * cos + first * sin
            return torch.cat(turned, dim=-1).to(x.dtype)

        x = x + residual
        heads = linear(self.norm(x, attention_gain), qkv).unflatten(-1, (-1, self.head_size))
        q, k, v = heads.transpose(1, 2).split([self.heads, self.kv_heads, self.kv_heads], dim=1)
        keys[:, :, positions], values[:, :, positions] = rotate(k), v
        o = functional.scaled_dot_product_attention(
            rotate(q), keys, values, is_causal=x.shape[1] > 1, enable_gqa=True
        )
        x = x + linear(o.transpose(1, 2).flatten(2), out)
        gate, up = linear(self.norm(x, mlp_gain), gate_up).chunk(2, dim=-1)
        return linear(functional.silu(gate) * up, down), x

    def pick(self, x, residual):
        logits = linear(self.norm((x + residual)[:, -1], self.gain), self.head)
        return logits, logits.argmax(-1)

    def stepper(self, compile=lambda function: function):
        """Gives a step, of tokens to the next one's logits and the likeliest, in the caches' type.

        One compiled layer serves all, which is the quickest way to the first token. The tokens must
        fill the caches, and be either all of their tokens or the last. Attention then needs no
        mask, so that PyTorch's fastest kernels serve it.
        """
        embed, layer, pick = map(compile, (self.embed, self.layer, self.pick))

        def step(tokens, length, caches):
            x, residual, rotation = embed(tokens, length, caches[0][0].dtype)
            for weights, cache in zip(self.layers, caches, strict=True):
                x, residual = layer(x, residual, rotation, weights, *cache)
            return pick(x, residual)

        return step

"""Small GGUF models, and a Llama in NumPy to check them by."""

from dataclasses import replace

import numpy as np

from bench.models.llama import FORMATS, Llama
from tests.quantization.blocks import assert_close, decoded, quantized

SMALL = Llama(layers=2, width=256, hidden=512, heads=8, key_heads=2, vocabulary=100, context=40)
TOKENS = np.random.default_rng(0).integers(0, SMALL.vocabulary, 40)
# The cache is f16, and a product with blocks rounds its input to 8 bits.
HALF_NOISE, BYTE_NOISE = 2e-3, 3e-2
ARCHITECTURES = {
    **{name: replace(SMALL, architecture=name) for name in ("llama", "qwen2", "qwen3", "phi3")},
    "mixtral": replace(SMALL, experts=4, hidden=256),
    "qwen3moe": replace(SMALL, architecture="qwen3moe", experts=8, chosen_experts=3, hidden=64),
    "gemma2": replace(SMALL, architecture="gemma2", window=8),
    "gemma3": replace(SMALL, architecture="gemma3", window=8, layers=6),
    "gpt-oss": replace(SMALL, architecture="gpt-oss", window=8, experts=4, hidden=64),
}


def reference_logits(metadata, tensors, tokens, as_product_reads=lambda x: x):
    """What follows each token."""
    w = {name: (decoded(t) if t.dtype.names else t).astype(np.float64) for name, t in tensors.items()}
    heads, key_heads = metadata["llama.attention.head_count"], metadata["llama.attention.head_count_kv"]
    turning = metadata["llama.rope.dimension_count"]
    frequencies = metadata.get("llama.rope.freq_base", 1e4) ** (-np.arange(0, turning, 2) / turning)
    frequencies /= w.get("rope_freqs.weight", 1) * metadata.get("llama.rope.scaling.factor", 1)
    turns = np.exp(1j * np.outer(np.arange(len(tokens)), frequencies))[:, None]

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w[f"{name}.weight"]

    def linear(x, name):
        return as_product_reads(x) @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    def by_head(x, count, *, turned):
        x = x.reshape(len(x), count, -1)
        if turned:
            x[..., :turning] = (x[..., :turning].copy().view(complex) * turns).view(float)
        return np.repeat(x, heads // count, axis=1).swapaxes(0, 1)

    x = w["token_embd.weight"][tokens]
    for block in (f"blk.{i}" for i in range(metadata["llama.block_count"])):
        y = norm(x, f"{block}.attn_norm")
        q = by_head(linear(y, f"{block}.attn_q"), heads, turned=True)
        k = by_head(linear(y, f"{block}.attn_k"), key_heads, turned=True)
        v = by_head(linear(y, f"{block}.attn_v"), key_heads, turned=False)
        scores = np.tril(np.exp(q @ k.mT / np.sqrt(q.shape[-1])))
        mixed = scores / scores.sum(-1, keepdims=True) @ v
        x = x + linear(mixed.swapaxes(0, 1).reshape(len(x), -1), f"{block}.attn_output")
        y = norm(x, f"{block}.ffn_norm")
        gate = linear(y, f"{block}.ffn_gate")
        x = x + linear(gate / (1 + np.exp(-gate)) * linear(y, f"{block}.ffn_up"), f"{block}.ffn_down")
    return linear(norm(x, "output_norm"), "output" if "output.weight" in w else "token_embd")


def in_blocks(tensors, formats=FORMATS):
    """The matrices take the formats in turn."""
    matrices = [name for name, tensor in tensors.items() if tensor.dtype == np.float16]
    return tensors | {
        name: quantized(tensors[name], formats[i % len(formats)]) for i, name in enumerate(matrices)
    }


def assert_continues(model, expected, tolerance):
    prefill, decode = model.entries["prefill"], model.entries["decode"]
    for start, end in (0, 19), (19, 20), (20, 37):
        assert_close(prefill(TOKENS[start:end], start), expected[end - 1], tolerance)
    for position in 37, 38, 39, 5:
        assert_close(decode(TOKENS[position], position), expected[position], tolerance)


def variant(name):
    metadata, tensors = SMALL.metadata(), SMALL.tensors()
    if name == "ungrouped and tied":
        metadata, tensors = replace(SMALL, key_heads=8).metadata(), replace(SMALL, key_heads=8).tensors()
        del tensors["output.weight"]
    if name == "scaled positions":
        metadata |= {
            "llama.rope.scaling.type": "linear",
            "llama.rope.scaling.factor": 3.0,
            "llama.rope.freq_base": 500.0,
        }
        tensors["rope_freqs.weight"] = np.linspace(1, 8, 16, dtype=np.float32)
    if name == "biases":
        for layer in "blk.0.attn_q", "blk.0.attn_k", "blk.1.attn_v", "blk.1.attn_output", "blk.0.ffn_up":
            tensors[f"{layer}.bias"] = np.random.default_rng(0).standard_normal(
                len(tensors[f"{layer}.weight"]), np.float32
            )
    if name == "partly rotary":
        metadata["llama.rope.dimension_count"] = 12
    return metadata, tensors

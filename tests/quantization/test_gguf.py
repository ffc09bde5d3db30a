"""GGUF files against a Llama written in NumPy, and against llama.cpp where it is installed."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest

import kiln
from bench.models.llama import FORMATS, Llama, write_gguf
from tests.quantization.blocks import RANDOM, assert_close, decoded, normal, quantized

SMALL = Llama(layers=2, width=256, hidden=512, heads=8, key_heads=2, vocabulary=100, context=40)
TOKENS = RANDOM.integers(0, SMALL.vocabulary, 40)
# The cache is f16, and a product with blocks rounds its input to 8 bits.
HALF_NOISE, BYTE_NOISE = 2e-3, 3e-2


def reference_logits(metadata, tensors, tokens):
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
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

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
    matrices = [name for name, tensor in tensors.items() if tensor.ndim == 2]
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
            tensors[f"{layer}.bias"] = normal(len(tensors[f"{layer}.weight"]))
    if name == "partly rotary":
        metadata["llama.rope.dimension_count"] = 12
    return metadata, tensors


@pytest.mark.parametrize(
    "name", ["plain", "ungrouped and tied", "scaled positions", "biases", "partly rotary"]
)
def test_floats(tmp_path, name):
    metadata, tensors = variant(name)
    model = kiln.compile(write_gguf(tmp_path / "m.gguf", metadata, tensors), target="host")
    assert_continues(model, reference_logits(metadata, tensors, TOKENS), HALF_NOISE)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A file with every format in it, and its logits."""
    tensors = in_blocks(SMALL.tensors())
    path = write_gguf(tmp_path_factory.mktemp("gguf") / "mixed.gguf", SMALL.metadata(), tensors)
    return path, reference_logits(SMALL.metadata(), tensors, TOKENS)


def test_every_format(mixed, target):
    assert_continues(kiln.compile(mixed[0], target=target), mixed[1], BYTE_NOISE)


@pytest.mark.parametrize("name", ["q8_0", "q6_K", "iq4_nl"])
def test_a_tied_embedding_is_stored_once(tmp_path, name):
    wordy = replace(SMALL, vocabulary=9001)
    tensors = in_blocks(wordy.tensors(), [name])
    del tensors["output.weight"]
    path = write_gguf(tmp_path / "m.gguf", wordy.metadata(), tensors)
    model = kiln.compile(path, target="host")
    assert_continues(model, reference_logits(wordy.metadata(), tensors, TOKENS), BYTE_NOISE)
    model.save(tmp_path / "m.kiln")
    assert (tmp_path / "m.kiln").stat().st_size < path.stat().st_size + tensors[
        "token_embd.weight"
    ].nbytes / 2


def test_verify_checks_each_layer(command, mixed):
    report = command("verify", mixed[0], "--target=host")
    assert report.count("blk.1.ffn_down") == report.count("logits") == 2


@pytest.mark.parametrize("name", ["plain", "ungrouped and tied", "scaled positions", "biases", *FORMATS])
def test_logits_agree_with_llama_cpp(tmp_path, name):
    pytest.importorskip("llama_cpp", reason="it is one of the benchmark's requirements")
    from bench.runtimes import kiln_language, llama_cpp

    path = write_gguf(tmp_path / "m.gguf", *variant(name))
    if name in FORMATS:
        llama_cpp.quantize(path, path, name)
    kiln.compile(path, target="host").save(tmp_path / "m.kiln")
    ours, theirs = kiln_language.load(tmp_path / "m.kiln", 1), llama_cpp.load(path, 1)
    for end in 30, 33:
        inputs = {"prompt": TOKENS[:30], "continuation": TOKENS[30:end]}
        assert_close(ours(inputs), theirs(inputs), 2 * (BYTE_NOISE if name in FORMATS else HALF_NOISE))


def test_the_entry_points_share_their_weights_and_copy_no_cache(command, tmp_path):
    long = replace(SMALL, vocabulary=4000, context=4096)
    path = write_gguf(tmp_path / "m.gguf", long.metadata(), in_blocks(long.tensors(), ["q8_0"]))
    command("compile", path, "-o", tmp_path / "m.kiln", "--target=host", "--dim=tokens=1:4")
    described = json.loads(command("inspect", tmp_path / "m.kiln", "--json"))
    weights = max(segment["bytes"] for segment in described["segments"])
    angles, one_cache = long.context * 32 * 4, long.context * long.key_heads * 32 * 2
    assert weights < 1.01 * (path.stat().st_size + angles)
    assert described["arena_bytes"] < one_cache / 4


def test_a_memory_budget_changes_no_bit(tmp_path):
    wide = replace(SMALL, hidden=4096, vocabulary=8000)
    path = write_gguf(tmp_path / "m.gguf", wide.metadata(), in_blocks(wide.tensors(), ["q8_0", "q4_0"]))
    assert path.stat().st_size > 7 << 20
    free, bound = (
        kiln.compile(path, dims={"tokens": (1, 8)}, target="host", **more)
        for more in ({}, {"memory_budget": "2MiB"})
    )
    for entry, tokens, position in ("prefill", TOKENS[:8], 0), ("decode", 7, 8), ("decode", 9, 9):
        np.testing.assert_array_equal(
            bound.entries[entry](tokens, position), free.entries[entry](tokens, position)
        )


def test_running_past_the_cache_is_an_error(mixed):
    model = kiln.compile(mixed[0], dims={"context": 8}, target="host")
    for entry, tokens, position in ("decode", 1, 8), ("decode", 1, -1), ("prefill", [1, 2, 3], 6):
        with pytest.raises(kiln.RunError, match="the position in a cache of 8 tokens"):
            model.entries[entry](tokens, position)
        model.variables.reset()
    with pytest.raises(kiln.InputError, match="tokens"):
        model(TOKENS[:9], 0)
    with pytest.raises(kiln.RunError, match=r"token_embd.*100"):
        model([100], 0)
    model.variables.reset()
    assert_close(model(TOKENS[:8], 0), mixed[1][7], BYTE_NOISE)


@pytest.mark.parametrize(
    ("metadata", "tensors", "message"),
    [
        ({"llama.rope.scaling.type": "yarn"}, {}, "the rotary scaling 'yarn' is not supported"),
        ({"llama.expert_count": 8}, {}, "'llama.expert_count' is not supported"),
        ({"llama.block_count": None}, {}, "lacks the value 'llama.block_count'"),
        ({"llama.block_count": 2**31 - 1}, {}, "lacks the tensor 'blk.2.attn_q.weight'"),
        ({"llama.attention.head_count": 0}, {}, "'llama.attention.head_count' cannot be 0"),
        ({"llama.attention.head_count": "eight"}, {}, "must be one integer"),
        ({"llama.attention.head_count_kv": 3}, {}, "8 heads cannot share 3 key heads"),
        (
            {"llama.attention.head_count_kv": 4},
            {},
            r"'blk.0.attn_k.weight': expected the shape \[128,256\], got \[64,256\]",
        ),
        ({}, {"blk.1.ffn_up.weight": None}, "lacks the tensor 'blk.1.ffn_up.weight'"),
        ({}, {"blk.0.attn_q_norm.weight": normal(32)}, "'blk.0.attn_q_norm.weight' is no part"),
        (
            {},
            {"output.weight": np.zeros((100, 1), [("iq2_xxs", "V66")])},
            "'output.weight' has the unsupported type iq2_xxs",
        ),
    ],
)
def test_refusals(tmp_path, metadata, tensors, message):
    parts = [
        {k: v for k, v in whole.items() if v is not None}
        for whole in (SMALL.metadata() | metadata, SMALL.tensors() | tensors)
    ]
    with pytest.raises(kiln.CompileError, match=f"m.gguf: .*{message}"):
        kiln.capture(write_gguf(tmp_path / "m.gguf", *parts))


def test_other_architectures_and_dimensions_are_refused(tmp_path, mixed):
    with pytest.raises(kiln.CompileError, match="the architecture 'qwen2' is not supported"):
        kiln.capture(write_gguf(tmp_path / "m.gguf", {}, {}, "qwen2"))
    for dims, message in (
        ({"context": 41}, "from 1 to 40"),
        ({"tokens": 41}, "from 1 to 40"),
        ({"batch": 1}, "'batch'"),
    ):
        with pytest.raises(kiln.CompileError, match=message):
            kiln.capture(mixed[0], dims=dims)


def test_a_truncated_or_damaged_file_is_refused(tmp_path, mixed):
    whole, path = mixed[0].read_bytes(), tmp_path / "m.gguf"
    for length in [*range(0, 1700, 13), len(whole) // 2, len(whole) - 32]:
        path.write_bytes(whole[:length])
        with pytest.raises(kiln.CompileError, match="truncated"):
            kiln.capture(path)
    entry = whole.index(b"token_embd.weight") + len("token_embd.weight")
    for at, value, message in [
        (4, struct.pack(">I", 3), "expected version 2 or 3"),
        (16, struct.pack("<Q", 2**63), "truncated|unsupported type"),
        (entry, struct.pack("<I", 9), "has 9 axes"),
        (entry + 4, struct.pack("<q", 250), "not whole blocks"),
        (entry + 12, struct.pack("<q", 2**62), "impossible shape"),
        (entry + 20, struct.pack("<I", 200), "has the unknown type 200"),
        (entry + 24, struct.pack("<Q", 2**64 - 1), "truncated"),
    ]:
        path.write_bytes(whole[:at] + value + whole[at + len(value) :])
        with pytest.raises(kiln.CompileError, match=message):
            kiln.capture(path)

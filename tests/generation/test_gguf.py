"""GGUF files against a Llama written in NumPy."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest

import kiln
from bench.models.llama import Llama, write_gguf
from tests.generation.gguf_models import (
    BYTE_NOISE,
    HALF_NOISE,
    SMALL,
    TOKENS,
    assert_continues,
    in_blocks,
    reference_logits,
    variant,
)
from tests.quantization.blocks import assert_close, normal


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
        for more in ({}, {"memory_budget": "2MiB", "slice": "off"})
    )
    for entry, tokens, position in ("prefill", TOKENS[:8], 0), ("decode", 7, 8), ("decode", 9, 9):
        np.testing.assert_array_equal(
            bound.entries[entry](tokens, position), free.entries[entry](tokens, position)
        )


def test_running_past_the_cache_is_an_error(mixed):
    model = kiln.compile(mixed[0], dims={"context": 8}, target="host")
    for entry, tokens, position in ("decode", 1, 8), ("decode", 1, -1), ("prefill", [1, 2, 3], 6):
        with pytest.raises(kiln.RunError, match="must fit in the context of 8, which --dim context=N sets"):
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
        ({"llama.rope.scaling.type": "ntk"}, {}, "the rotary scaling 'ntk' is not supported"),
        ({"llama.expert_count": 2, "llama.expert_used_count": 3}, {}, "3 of 2 experts cannot be chosen"),
        ({"llama.feed_forward_length": [512]}, {}, "lacks a number for some layer"),
        ({"llama.embedding_length": [256, 128]}, {}, "must be the same in every layer"),
        ({"llama.block_count": None}, {}, "lacks the value 'llama.block_count'"),
        ({"llama.block_count": 2**31 - 1}, {}, "lacks the tensor 'blk.2.attn_norm.weight'"),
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
    with pytest.raises(kiln.CompileError, match="the architecture 'rwkv7' is not supported"):
        kiln.capture(write_gguf(tmp_path / "m.gguf", {}, {}, "rwkv7"))
    for dims, message in (
        ({"context": 41}, "from 1 to 40"),
        ({"tokens": 41}, "from 1 to 40"),
        ({"source": 1}, "'source'"),
        ({"batch": (1, None)}, "'batch' must have an upper bound"),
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


def test_metadata_of_any_shape_is_read_and_the_tokenizer_is_kept(tmp_path):
    tokenizer = {
        "tokenizer.ggml.tokens": ["a", '"é"'],
        "tokenizer.ggml.eos_token_id": 1,
        "tokenizer.chat_template": "{{ x }}\n",
    }
    others = {
        "general.notes": [[1, 2], [3]],
        "llama.feed_forward_length": [512, 512],
        "llama.block_count": [2],
    }
    path = write_gguf(tmp_path / "m.gguf", SMALL.metadata() | tokenizer | others, SMALL.tensors())
    kept = kiln.compile(path, target="host").metadata
    assert json.loads(kept["tokenizer.ggml.tokens"]) == tokenizer["tokenizer.ggml.tokens"]
    assert (kept["tokenizer.chat_template"], kept["generation.end_tokens"]) == ("{{ x }}\n", "1")
    assert "general.notes" not in kept


@pytest.mark.parametrize(
    ("tokens", "ends"),
    [
        (["a", "b", "<end_of_turn>"], "1,2"),
        (["<|end|>", "b"], "0,1"),
        (["<|end|>", "b", "<|return|>"], "1,2"),
    ],
)
def test_the_end_of_a_turn_is_known_by_its_text(tmp_path, tokens, ends):
    tiny = Llama(layers=1, width=8, hidden=4, heads=2, key_heads=1, vocabulary=4, context=8)
    tokenizer = {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.eos_token_id": 1}
    path = write_gguf(tmp_path / "m.gguf", tiny.metadata() | tokenizer, tiny.tensors())
    assert kiln.compile(path, target="host").metadata["generation.end_tokens"] == ends


def test_layers_may_differ_in_size(tmp_path):
    narrow = {
        name: tensor
        for name, tensor in replace(SMALL, hidden=64).tensors().items()
        if name.startswith("blk.1.")
    }
    metadata, tensors = SMALL.metadata() | {"llama.feed_forward_length": [512, 64]}, SMALL.tensors() | narrow
    model = kiln.compile(write_gguf(tmp_path / "m.gguf", metadata, tensors), target="host")
    assert_continues(model, reference_logits(metadata, tensors, TOKENS), HALF_NOISE)


def test_a_window_that_llama_cpp_would_not_read_limits_the_context(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", replace(SMALL, window=16).metadata(), SMALL.tensors())
    assert "tokens in 1:16" in str(kiln.capture(path))
    with pytest.raises(kiln.CompileError, match="from 1 to 16"):
        kiln.capture(path, dims={"context": 17})

"""Several sequences in one cache, against each of them alone."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import kiln
from bench.models.llama import write_gguf
from tests.generation.gguf_models import (
    ARCHITECTURES,
    BYTE_NOISE,
    HALF_NOISE,
    SMALL,
    TOKENS,
    in_blocks,
    reference_logits,
)
from tests.quantization.blocks import assert_close

PROMPTS = {2: TOKENS[:19], 0: TOKENS[20:21], 3: TOKENS[25:31]}


def file_of(folder, model, formats=None):
    tensors = in_blocks(model.tensors(), formats) if formats else model.tensors()
    return write_gguf(folder / "m.gguf", model.metadata(), tensors, model.architecture)


def filled(model):
    model = model.new_context()
    for slot, prompt in PROMPTS.items():
        model.entries["prefill_slot"](prompt, 0, slot)
    return model


def decode(model, slots, token=7, step=0):
    return model.entries["decode_slots"](
        [token] * len(slots), [len(PROMPTS[slot]) + step for slot in slots], slots
    )


def state_of(model):
    return {name: array.tobytes() for name, array in model.variables.items()}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return kiln.compile(
        file_of(tmp_path_factory.mktemp("slots"), SMALL), dims={"batch": (1, 4)}, target="host"
    )


@pytest.mark.parametrize("target_name", ["host", "vulkan"])
@pytest.mark.parametrize("name", ["llama", "qwen3moe", "gemma2", "gpt-oss"])
def test_a_step_decodes_any_set_of_slots(tmp_path, name, target_name):
    model = kiln.compile(file_of(tmp_path, ARCHITECTURES[name]), dims={"batch": (1, 4)}, target=target_name)
    alone = {slot: model.new_context()([*prompt, 7], 0) for slot, prompt in PROMPTS.items()}
    for slots in [3, 0, 2], [2], [0, 3]:
        assert_close(decode(filled(model), slots), np.array([alone[slot] for slot in slots]), HALF_NOISE)


def test_neighbours_change_no_bit(llama):
    expected = decode(filled(llama), [0, 2, 3])
    spoiled = filled(llama)
    for name in "keys.0", "values.1":
        rows = spoiled.variables[name]
        rows[:, 1 : 2 * SMALL.context] = rows[:, 2 * SMALL.context + len(PROMPTS[2]) :] = np.nan
        spoiled.variables[name] = rows
    logits = decode(spoiled, [0, 2, 3])
    np.testing.assert_array_equal(logits[:2], expected[:2])
    assert np.isnan(logits[2]).all()


def test_a_copied_slot_goes_its_own_way(llama):
    model = filled(llama)
    model.entries["copy_slot"](2, 1, 0)
    both = model.entries["decode_slots"]([5, 6], [19, 19], [2, 1])
    model.entries["copy_slot"](1, 2, 19)
    after = model.entries["decode_slots"]([8, 8], [20, 20], [2, 1])
    tokens = [*PROMPTS[2], 6, 8]
    assert_close(
        np.array([both[1], after[0]]),
        reference_logits(SMALL.metadata(), SMALL.tensors(), tokens)[-2:],
        HALF_NOISE,
    )
    np.testing.assert_array_equal(after[0], after[1])


@pytest.mark.parametrize(
    ("entry", "inputs", "message"),
    [
        ("decode_slots", ([1, 100], [1, 19], [0, 2]), "token_embd.*100"),
        ("decode_slots", ([1, 1], [1, 19], [0, 4]), "the slot must be at most 3"),
        ("decode_slots", ([1, 1], [1, 19], [0, -1]), "the slot must be at least 0"),
        ("decode_slots", ([1, 1], [1, 40], [0, 2]), "must fit in the context of 40"),
        ("decode_slots", ([1, 1], [1, -1], [0, 2]), "must fit in the context of 40"),
        ("decode_slots", ([1, 1], [1, 20], [0, 2]), "beyond the tokens that the slot holds"),
        ("decode_slots", ([1, 1], [1, 1], [0, 0]), "two sequences cannot have the same slot"),
        ("prefill_slot", (TOKENS[:22], 19, 2), "must fit in the context of 40"),
        ("prefill_slot", ([1, 2], 1, 1), "beyond the tokens that the slot holds"),
        ("prefill_slot", ([1, 2], 0, 4), "the slot must be at most 3"),
        ("decode", (1, 2), "beyond the tokens that the slot holds"),
        ("copy_slot", (2, 0, 2), "the position must be at most 1"),
    ],
)
def test_a_bad_call_harms_no_sequence(llama, entry, inputs, message):
    model = filled(llama)
    before = state_of(model)
    with pytest.raises(kiln.RunError, match=message):
        model.entries[entry](*inputs)
    assert state_of(model) == before


def test_one_slot_refuses_another(tmp_path):
    model = kiln.compile(file_of(tmp_path, replace(SMALL, layers=1)), dims={"batch": 1}, target="host")
    with pytest.raises(kiln.RunError, match="the slot"):
        model.entries["prefill_slot"]([1], 0, 1)


@pytest.mark.parametrize("target_name", ["host", "vulkan"])
@pytest.mark.parametrize(("cache_type", "tolerance"), [("f32", 1e-5), ("q8_0", BYTE_NOISE)])
def test_types_of_cache(tmp_path, cache_type, tolerance, target_name):
    model = filled(
        kiln.compile(
            file_of(tmp_path, SMALL), dims={"batch": (1, 4)}, cache_type=cache_type, target=target_name
        )
    )
    assert model.variables["keys.0"].dtype == kiln.dtype(cache_type.replace("f32", "float32"))
    expected = [
        reference_logits(SMALL.metadata(), SMALL.tensors(), [*prompt, 7])[-1] for prompt in PROMPTS.values()
    ]
    assert_close(decode(model, list(PROMPTS)), np.array(expected), tolerance)


def test_a_type_of_cache_that_cannot_apply_is_refused(tmp_path, root):
    with pytest.raises(kiln.CompileError, match=r"multiples of 32, and those of 'keys\.0' have 16"):
        kiln.compile(file_of(tmp_path, replace(SMALL, heads=16)), cache_type="q8_0")
    with pytest.raises(kiln.CompileError, match="cache-type has no effect"):
        kiln.compile(root / "examples/spirals.onnx", cache_type="f16")


@pytest.mark.parametrize("name", ["gemma2", "gpt-oss"])
def test_a_step_has_one_attention_for_each_layer_and_copies_no_cache(command, tmp_path, name):
    long = replace(ARCHITECTURES[name], context=4096)
    command("compile", file_of(tmp_path, long), "-o", tmp_path / "m.kiln", "--target=host", "--dim=batch=1:4")
    steps = command("inspect", tmp_path / "m.kiln", "--steps", "--entry=decode_slots")
    assert len(re.findall(r"^ +\d+  launch attention", steps, re.MULTILINE)) == long.layers
    described = json.loads(command("inspect", tmp_path / "m.kiln", "--json", "--entry=decode_slots"))
    assert described["arena_bytes"] < long.context * long.key_heads * 32 * 2 / 4


def test_a_large_cache_is_no_reason_to_slice_a_step(command, tmp_path):
    path = file_of(tmp_path, replace(SMALL, layers=1, heads=4, key_heads=4, context=2048), ["q4_K"])
    command("compile", path, "-o", tmp_path / "m.kiln", "--target=host", "--dim=batch=1:8")
    steps = command("inspect", tmp_path / "m.kiln", "--steps", "--entry=decode_slots")
    assert "launch attention" in steps
    assert not re.search(r"launch pack_\d", steps)


def bytes_read():
    with open("/proc/self/io") as counts:  # noqa: PTH123
        return int(counts.readline().split()[1])


@pytest.mark.parametrize("formats", [None, ["q4_K"]])
def test_a_budget_streams_only_the_chosen_experts(tmp_path, formats):
    path = file_of(tmp_path, replace(SMALL, experts=32, hidden=768, layers=1), formats)
    free, bound = (
        kiln.compile(path, dims={"tokens": (1, 8)}, target="host", **more)
        for more in ({}, {"memory_budget": "1536KiB"})
    )
    np.testing.assert_array_equal(bound(TOKENS[:8], 0), free(TOKENS[:8], 0))
    before = bytes_read()
    logits = bound.entries["decode"](3, 8)
    assert 0 < bytes_read() - before < path.stat().st_size / 6
    np.testing.assert_array_equal(logits, free.entries["decode"](3, 8))

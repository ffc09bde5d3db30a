"""ONNX decoders whose past and present become variables, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln
from tests.quantization.blocks import assert_close

TOKENS = np.random.default_rng(0).integers(0, 20, 12)
HEAD = """<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
g (int64[batch, n] input_ids, int64[batch, all] attention_mask, int64[batch, n] position_ids,
   float[batch, 2, past, 16] "past_key_values.0.key", float[batch, 2, past, 16] "past_key_values.0.value")
  => (float[batch, n, 20] logits,
      float[batch, 2, all, 16] "present.0.key", float[batch, 2, all, 16] "present.0.value") {
  words = Gather(table, input_ids)
  places = Gather(table, position_ids)
  x = Add(words, places)
  k = MatMul(x, of_keys)
  v = MatMul(x, of_values)
"""
ATTENTION = {
    "concat": """y, "present.0.key", "present.0.value" =
        Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1>(
        x, k, v, "", "past_key_values.0.key", "past_key_values.0.value")""",
    "grouped": """axis = Constant<value_ints = [1]>()
        one = Constant<value_int = 1>()
        counts = ReduceSum<keepdims = 0>(attention_mask, axis)
        lasts = Sub(counts, one)
        lengths = Cast<to = 6>(lasts)
        shape = Shape(attention_mask)
        width = Gather(shape, one)
        total = Cast<to = 6>(width)
        y, "present.0.key", "present.0.value" =
        com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
        x, k, v, "past_key_values.0.key", "past_key_values.0.value", lengths, total)""",
}


def decoder(name):
    model = onnx.parser.parse_model(f"{HEAD} {ATTENTION[name]} \n logits = MatMul(y, of_logits) }}")
    shapes = {"table": (20, 64), "of_keys": (64, 32), "of_values": (64, 32), "of_logits": (64, 20)}
    random = np.random.default_rng(0)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(random.normal(0, 0.3, shape).astype("f4"), key)
        for key, shape in shapes.items()
    )
    return model


@pytest.mark.parametrize("name", ATTENTION)
def test_it_has_the_entry_points_of_any_language_model(name):
    source = decoder(name)
    none = np.zeros((1, 2, 0, 16), np.float32)
    inputs = {
        "input_ids": TOKENS[None],
        "attention_mask": np.ones((1, 12), np.int64),
        "position_ids": np.arange(12)[None],
    }
    inputs |= dict.fromkeys(["past_key_values.0.key", "past_key_values.0.value"], none)
    (expected,) = onnxruntime.InferenceSession(source.SerializeToString()).run(["logits"], inputs)[0]

    entries = kiln.compile(
        source, generation=True, dims={"context": 16, "batch": (1, 2)}, target="host"
    ).entries
    assert_close(entries["prefill"](TOKENS[:4], 0), expected[3], 1e-5)
    assert_close(entries["prefill"](TOKENS[4:9], 4), expected[8], 1e-5)
    assert_close(entries["decode"](TOKENS[9], 9), expected[9], 1e-5)
    assert_close(entries["decode_slots"](TOKENS[[0, 10]], [0, 10], [1, 0]), expected[[0, 10]], 1e-5)


def test_what_is_no_decoder_is_refused(root):
    with pytest.raises(kiln.CompileError, match="generation cannot fill the input 'points'"):
        kiln.compile(root / "examples/spirals.onnx", generation=True)
    with pytest.raises(kiln.CompileError, match="generation has no effect"):
        kiln.compile(lambda x: -x, np.ones(1), generation=True)

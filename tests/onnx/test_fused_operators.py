"""Operators that ONNX's node tests leave out or barely touch, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

from kiln import CompileError
from kiln.onnx import Backend

RANDOM = np.random.default_rng(0)


def floats(*shape, low=-1, high=1):
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def ids(high, *shape):
    return RANDOM.integers(0, high, shape, np.int32)


def model_of(operator, inputs, outputs=(True,), **attributes):
    """An input that is None, or an output that is False, is left out."""
    domain, _, op_type = operator.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" if is_wanted else "" for i, is_wanted in enumerate(outputs)]
    feeds = {name: x for name, x in zip(names, inputs, strict=True) if name}
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for n, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results if name],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def fused(op_type, *arguments, **attributes):
    return model_of(f"com.microsoft.{op_type}", *arguments, **attributes)


X, ROW, IMAGE = floats(2, 5, 32), floats(32), floats(2, 4, 9, 8)
PADDING, LENGTHS = np.int32([[1, 1, 1, 0, 0], [1] * 5]), np.int32([3, 5])
PROJECTION = [X, floats(32, 96) / 4, floats(96)]
ANGLES = [floats(12, 8), floats(12, 8)]
PROMPT = [X, floats(2, 5, 16), floats(2, 5, 16), None, None, np.int32([4, 4]), np.array(5, np.int32)]
TOKEN = [
    floats(2, 1, 64),
    None,
    None,
    floats(2, 1, 6, 16),
    floats(2, 1, 6, 16),
    np.int32([6, 6]),
    np.array(7, np.int32),
]
GROUPS = {"outputs": [True] * 3, "num_heads": 2, "kv_num_heads": 1}
BOXES = np.float32([[0, 0, 7, 8], [1.3, 2.2, 4, 3], [-5, -4, 20, 9], [3, 3, 3, 3]])

MODELS = [
    fused("BiasGelu", [X, ROW]),
    fused("FastGelu", [X, ROW]),
    fused("Gelu", [X]),
    fused("QuickGelu", [X]),
    fused("FusedMatMul", [X, X], transA=1, alpha=0.5),
    fused("FusedMatMul", [floats(3, 2, 4), floats(5, 2, 4)], transBatchA=1, transBatchB=1, transB=1),
    fused(
        "FusedGemm", [X[0], X[1], ROW[:5]], transB=1, beta=2.0, activation="LeakyRelu", activation_alpha=0.2
    ),
    fused(
        "FusedConv",
        [IMAGE, floats(4, 4, 1, 1), floats(4), IMAGE],
        activation="Clip",
        activation_params=[0.0, 1.0],
    ),
    fused("SkipLayerNormalization", [X, X[::-1], ROW, floats(32), floats(32)], [True, False, False, True]),
    fused("SkipSimplifiedLayerNormalization", [X, X[::-1], ROW], epsilon=0.1),
    model_of("SimplifiedLayerNormalization", [X, ROW], axis=-1, epsilon=0.1),
    fused(
        "EmbedLayerNormalization",
        [ids(9, 2, 5), ids(2, 2, 5), floats(9, 32), floats(7, 32), floats(2, 32), ROW, ROW, PADDING],
        [True] * 3,
    ),
    fused("Attention", [*PROJECTION, LENGTHS], num_heads=2),
    fused("Attention", [*PROJECTION, np.int32([4, 5, 1, 0])], num_heads=2),
    fused("Attention", [*PROJECTION, PADDING, None, floats(1, 2, 5, 5)], num_heads=2, scale=0.3),
    fused(
        "Attention", [*PROJECTION, None, floats(2, 2, 2, 3, 16)], [True] * 2, num_heads=2, unidirectional=1
    ),
    fused("Attention", PROJECTION, num_heads=2, qkv_hidden_sizes=[24, 24, 48]),
    fused("MultiHeadAttention", [X, X[::-1], X, floats(96), PADDING], num_heads=2),
    fused("MultiHeadAttention", [X, floats(2, 2, 7, 16), floats(2, 2, 7, 16), floats(96)], num_heads=2),
    fused(
        "MultiHeadAttention",
        [X, X, X, *[None] * 3, floats(2, 2, 3, 16), floats(2, 2, 3, 16)],
        [True] * 3,
        num_heads=2,
        unidirectional=1,
    ),
    *(
        fused("MultiHeadAttention", [floats(2, queries, 32), X, X], num_heads=2, unidirectional=1)
        for queries in (1, 2, 7)
    ),
    fused("RotaryEmbedding", [X, np.array([3]), *ANGLES]),
    fused(
        "RotaryEmbedding",
        [X, ids(12, 2, 5).astype(np.int64), *ANGLES],
        interleaved=1,
        num_heads=1,
        rotary_embedding_dim=16,
    ),
    fused("GroupQueryAttention", PROMPT, local_window_size=2, **GROUPS),
    fused("GroupQueryAttention", PROMPT, softcap=0.5, **GROUPS),
    fused("GroupQueryAttention", [*PROMPT, *ANGLES], do_rotary=1, **GROUPS),
    fused("GroupQueryAttention", [*TOKEN, *ANGLES], do_rotary=1, rotary_interleaved=1, **GROUPS),
    *(
        fused("GroupQueryAttention", [*inputs, *ANGLES, np.array(positions)], do_rotary=1, **GROUPS)
        for inputs, positions in [
            (PROMPT, [[3, 1, 0, 1, 9], [0, 5, 2, 2, 1]]),
            (TOKEN, [[2], [9]]),
            (TOKEN, [[2, 4], [9, 1]]),
        ]
    ),
    fused("GroupQueryAttention", [*TOKEN, None, None, np.array([[2], [9]])], **GROUPS),
    model_of("RoiAlign", [IMAGE, BOXES, np.array([0, 1, 1, 0])], output_height=3, output_width=2),
    model_of(
        "MaxRoiPool", [IMAGE, np.c_[np.float32([0, 1, 1, 0]), BOXES]], pooled_shape=[3, 2], spatial_scale=0.7
    ),
    model_of(
        "DeformConv",
        [IMAGE, floats(6, 2, 3, 2), floats(2, 24, 5, 7) * 3, floats(6), floats(2, 12, 5, 7)],
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 1, 0],
    ),
    model_of(
        "NonMaxSuppression",
        [floats(2, 99, 4), floats(2, 3, 99), np.array([20]), np.float32([0.3]), np.float32([0.2])],
    ),
]


@pytest.mark.parametrize(("model", "feeds"), MODELS, ids=[model.graph.name for model, _ in MODELS])
def test_like_onnx_runtime(model, feeds):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for actual, expected in zip(Backend.run_model(model, feeds), session.run(None, feeds), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * abs(expected).max(), strict=True)


def test_too_few_positions_are_not_broadcast():
    for model, feeds in [
        fused("RotaryEmbedding", [X, np.array([[3], [4]]), *ANGLES]),
        fused("GroupQueryAttention", [*PROMPT, *ANGLES, np.array([[3], [4]])], do_rotary=1, **GROUPS),
    ]:
        with pytest.raises(CompileError, match="position_ids must have a position for each token"):
            Backend.run_model(model, feeds)


def test_a_mode_that_kiln_lacks_is_refused_by_name():
    with pytest.raises(CompileError, match="qk_output"):
        Backend.run_model(*fused("GroupQueryAttention", PROMPT, qk_output=1, **GROUPS))


@pytest.mark.parametrize(
    ("model_and_feeds", "mean", "deviation"),
    [
        (model_of("RandomUniform", [], shape=[40000], low=1.0, high=4.0), 2.5, 0.75**0.5),
        (model_of("RandomNormalLike", [floats(40000)], mean=3.0, scale=2.0, seed=1.0), 3, 2),
        (model_of("Bernoulli", [np.full(40000, 0.2)]), 0.2, 0.4),
        (model_of("Multinomial", [np.log(np.float32([[8, 2]]))], sample_size=40000), 0.2, 0.4),
        (model_of("Dropout", [np.ones(40000), np.array(0.2), np.array(True)]), 1, 0.5),
    ],
)
def test_random_operators_draw_anew_in_each_run(model_and_feeds, mean, deviation):
    model, feeds = model_and_feeds
    prepared = Backend.prepare(model)
    (first,), (second,) = prepared.run(feeds), prepared.run(feeds)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(first, Backend.run_model(model, feeds)[0])
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=5 * deviation / 200)


def test_the_back_end_compiles_again_when_a_frozen_input_changes():
    prepared = Backend.prepare(model_of("CumSum", [X, np.array(0)])[0])
    for axis in [0, 2]:
        np.testing.assert_allclose(prepared.run([X, axis])[0], X.cumsum(axis), atol=1e-5)

"""What ONNX Runtime's quantisers and optimiser write, and the rest of its domain, against ONNX Runtime."""

import re

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import kiln
from kiln.onnx import InferenceSession
from tests.onnx.sessions import expect_agreement, one_node, parse

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def integers(dtype, *shape, low=None, high=None):
    limits = ml_dtypes.iinfo(dtype)
    return RANDOM.integers(
        limits.min if low is None else low, limits.max + 1 if high is None else high, shape
    ).astype(dtype)


def scales(*shape):
    return RANDOM.uniform(0.002, 0.01, shape).astype(np.float32)


def contrib(op_type, *arguments, **attributes):
    return one_node(f"com.microsoft.{op_type}", *arguments, **attributes)


def quantized_lstm(directions, per_column):
    parameters = (directions, 24) if per_column else (directions,)
    weights = [integers(np.int8, directions, rows, 24, low=-60, high=60) for rows in (5, 6)]
    states = [floats(directions, 2, 6) / 3 for _ in range(2)]
    factors = [
        scales(*parameters),
        np.zeros(parameters, np.int8),
        scales(*parameters),
        np.zeros(parameters, np.int8),
    ]
    inputs = [floats(4, 2, 5), *weights, floats(directions, 48), None, *states, None, *factors]
    return contrib(
        "DynamicQuantizeLSTM",
        inputs,
        3,
        hidden_size=6,
        direction="bidirectional" if directions == 2 else "forward",
    )


def quantized_attention(columns, past=None, **attributes):
    inputs = [
        integers(np.uint8, 2, 3, 8),
        integers(np.int8, 8, 24, low=-60, high=60),
        floats(24),
        scales(),
        scales(*columns),
    ]
    mask = np.int32([[1, 1, 0], [1, 1, 1]]) if past is None else None
    return contrib(
        "QAttention",
        [*inputs, mask, np.uint8(120), np.zeros(columns, np.int8), past],
        1 + (past is not None),
        num_heads=2,
        **attributes,
    )


def gather_blocks(data, scale_shape, zeros=None, **attributes):
    model, feeds = contrib(
        "GatherBlockQuantized",
        [np.int64([[2, -1], [0, 1]]), data, scales(*scale_shape), zeros],
        opset=21,
        block_size=16,
        **attributes,
    )
    names = model.graph.node[0].input
    names[0], names[1] = names[1], names[0]
    return model, feeds


def grouped_attention(*more, **attributes):
    inputs = [floats(1, 5, 64), floats(1, 5, 32), floats(1, 5, 32), None, None, np.int32([4]), np.int32(5)]
    return contrib(
        "GroupQueryAttention",
        [*inputs, None, None, None, None, *more],
        3,
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )


TABLES = [integers(np.uint8, *shape) for shape in ((9, 8), (6, 8), (2, 8), (8,), (8,))]
TOKENS = np.int32([[1, 8, 3], [0, 2, 2]])
IMAGE, BYTES = floats(2, 3, 7, 6), integers(np.uint8, 2, 7, 6, 4)
BOXES = np.float32([[0.1, 0.2, 0.8, 0.9], [-0.2, 0.5, 0.6, 1.3], [0.9, 0.9, 0.1, 0.3]])
NODES = {
    "LSTM": quantized_lstm(1, False),
    "LSTM both ways": quantized_lstm(2, True),
    "attention": quantized_attention(()),
    "attention with a past": quantized_attention((24,), floats(2, 2, 2, 4, 4), unidirectional=1),
    "embedding": contrib(
        "QEmbedLayerNormalization",
        [TOKENS, TOKENS % 2, *TABLES, np.int32([[1, 1, 0], [1, 1, 1]]), *scales(5), *integers(np.uint8, 5)],
        2,
    ),
    **{
        f"bnb4 {kind}": contrib(
            "MatMulBnb4",
            [floats(2, 3, 21), integers(np.uint8, 53), scales(7)],
            K=21,
            N=5,
            block_size=16,
            quant_type=kind,
        )
        for kind in (0, 1)
    },
    "reordered rows": contrib(
        "MatMulNBits",
        [floats(3, 64), integers(np.uint8, 4, 2, 16), scales(8), None, integers(np.int32, 64, low=0, high=2)],
        K=64,
        N=4,
        block_size=32,
    ),
    "gather nibbles": gather_blocks(integers(ml_dtypes.int4, 4, 40), (4, 3)),
    "gather along the blocks": gather_blocks(
        integers(ml_dtypes.uint4, 20, 6), (2, 6), integers(ml_dtypes.uint4, 2, 6), quantize_axis=0
    ),
    "gather columns": gather_blocks(integers(ml_dtypes.int4, 32, 4), (2, 4), gather_axis=1, quantize_axis=0),
    "gather packed": gather_blocks(integers(np.uint8, 4, 24), (4, 3), integers(np.uint8, 4, 2)),
    "gather bytes": gather_blocks(integers(np.uint8, 4, 32), (4, 2), bits=8),
    "gather pairs of bits": gather_blocks(integers(np.uint8, 4, 8), (4, 2), bits=2),
    "channels last": contrib(
        "QLinearConv",
        [
            BYTES,
            scales(),
            np.uint8(128),
            integers(np.int8, 5, 4, 3, 3, low=-60, high=60),
            scales(),
            np.int8(0),
            np.float32(0.01),
            np.uint8(100),
        ],
        channels_last=1,
    ),
    "pool with channels last": contrib(
        "NhwcMaxPool", [BYTES], kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1]
    ),
    "words": contrib(
        "MatMulInteger16", [integers(np.int16, 3, 4), integers(np.int16, 4, 2, low=-99, high=99)]
    ),
    "not causal": grouped_attention(causal=0),
    "smooth softmax": grouped_attention(smooth_softmax=1),
    "sinks": grouped_attention(floats(4)),
    "distances": contrib("CDist", [floats(4, 3), floats(5, 3)], metric="euclidean"),
    **{
        f"crops {mode}": contrib(
            "CropAndResize",
            [IMAGE, BOXES, np.int32([1, 0, 1]), np.int32([4, 3])],
            mode=mode,
            extrapolation_value=9.0,
        )
        for mode in ("bilinear", "nearest")
    },
    "dynamic pads": contrib(
        "ConvTransposeWithDynamicPads", [IMAGE, floats(3, 2, 3, 3), np.int64([1, 0, 2, 1])], strides=[2, 2]
    ),
    "expand": contrib("ExpandDims", [IMAGE, np.int32(-2)]),
    "inverse": contrib("Inverse", [floats(2, 4, 4) + 3 * np.eye(4, dtype=np.float32)[::-1]]),
    "pad": contrib("Pad", [IMAGE, np.int64([0, 0, 1, 2, 0, 0, 2, 1])], mode="reflect"),
    "range": contrib("Range", [np.array(1.5, np.float32), np.float32(6)]),
    "unfold": contrib("UnfoldTensor", [IMAGE], dim=2, size=3, step=2),
    "unique": contrib("Unique", [np.float32([2, 1, 2, 5, 1])], 3),
    "gated add": contrib("GatedAdd", [floats(3, 4), floats(3, 4), floats(3, 1)]),
    "gated norm": contrib("GatedRMSNorm", [floats(2, 3, 8), floats(4), floats(2, 3, 8)]),
    "gate": contrib("LinearAttentionGate", [floats(2, 3, 4), floats(4), floats(4), floats(2, 3, 4)], 2),
    "scaled silu": contrib("ScaledSiLU", [floats(3, 4)], alpha=0.7),
    "inverse deviation": one_node("SimplifiedLayerNormalization", [floats(2, 3, 8), floats(8)], 2),
}


@pytest.mark.parametrize("case", NODES.values(), ids=NODES)
def test_node(case):
    expect_agreement(*case)


def optimized(model, folder, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 4
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(options.optimized_model_filepath)


@pytest.mark.parametrize(
    "activation",
    [
        "Elu<alpha=0.5>",
        "HardSigmoid<beta=0.4>",
        "LeakyRelu",
        "Relu",
        "Selu<gamma=2.0>",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "Tanh",
        "ThresholdedRelu<alpha=0.2>",
    ],
)
def test_each_activation_that_the_optimiser_fuses(activation, tmp_path):
    model = parse(f"(float[3,4] x) => (float[] y) {{ t = Gemm(x, w)\n y = {activation}(t) }}", w=floats(4, 5))
    fused = optimized(model, tmp_path, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
    assert [node.op_type for node in fused.graph.node] == ["FusedGemm"]
    expect_agreement(model, {"x": floats(3, 4)}, session=InferenceSession(fused.SerializeToString()))


def test_filters_that_are_laid_out_for_one_cpu_are_refused():
    with pytest.raises(kiln.CompileError, match="ORT_ENABLE_EXTENDED"):
        kiln.compile(one_node("com.microsoft.nchwc.ReorderInput", [IMAGE])[0])


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    "row",
    re.findall(r"\| (gguf:\w+) \| \w+ \| (\d+) \| (\d+) \|", onnx.defs.get_schema("DequantizePacked").doc),
    ids=lambda row: row[0],
)
def test_packed_formats_match_onnxs_reference(row, is_constant):
    name, numbers, size = row[0], int(row[1]), int(row[2])
    packed = integers(np.uint8, 12 * size)
    model, feeds = one_node("DequantizePacked", [packed], opset=29, format=name, shape=[4, 3 * numbers])
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
    executable = kiln.compile(model, target="host", constants=feeds if is_constant else None)
    np.testing.assert_allclose(executable({} if is_constant else feeds), expected, rtol=1e-6, strict=True)

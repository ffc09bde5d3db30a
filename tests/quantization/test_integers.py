"""Quantised ONNX files against ONNX Runtime, and products of bytes against exact integers."""

import logging
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime import quantization

import kiln
from kiln import ops
from tests.quantization.blocks import assert_close, normal
from tests.quantization.onnx_files import onnx_runtime, random_bytes, save

BYTES = [np.uint8, np.int8]


def integer_products(command, path):
    return command("opt", path).count("in_words") - command("opt", path).count("= pack ")


@pytest.mark.parametrize("first", BYTES)
@pytest.mark.parametrize("second", BYTES)
def test_matmul_of_bytes_is_exact(target, first, second):
    a, b, c = random_bytes(first, 2, 13, 70), random_bytes(second, 70, 37), random_bytes(second, 2, 70, 3)
    a[0, 0], b[:, 0], b[:, 1] = np.iinfo(first).max, np.iinfo(second).max, np.iinfo(second).min
    zero_a, zero_b = random_bytes(first, 13, 1), random_bytes(second, 37)

    def products(a, c, zero_a):
        left, right = (
            ops.subtract_zero_point(a, zero_a),
            ops.subtract_zero_point(ops.constant(b), ops.constant(zero_b)),
        )
        return left @ right, ops.subtract_zero_point(a) @ ops.subtract_zero_point(c)

    centred, plain = kiln.compile(products, (a, c, zero_a), target=target)(a, c, zero_a)
    np.testing.assert_array_equal(centred, (a.astype(int) - zero_a) @ (b.astype(int) - zero_b))
    np.testing.assert_array_equal(plain, a.astype(int) @ c)


@pytest.mark.parametrize(
    ("channels", "attributes", "zeros", "is_fast"),
    [
        (3, {"pads": [1, 2, 1, 0], "strides": [2, 1]}, (119, 128), True),
        (24, {"pads": [1, 1, 1, 1]}, (0, 128), True),
        (22, {"pads": [2, 2, 2, 2], "dilations": [2, 2]}, (0, 77), True),
        (24, {"pads": [1, 1, 1, 1]}, (200, 3), True),
        (40, {"pads": [1, 1, 1, 1], "group": 2}, (9, 128), True),
        (40, {"group": 2}, (9, 100), True),
        (20, {"pads": [1, 1, 1, 1], "group": 20}, (9, 128), False),
    ],
)
def test_conv_integer_is_exact(command, tmp_path, target, channels, attributes, zeros, is_fast):
    inputs = {"x": random_bytes(np.uint8, 2, channels, 9, 8)}
    w = random_bytes(np.uint8, 20, channels // attributes.get("group", 1), 3, 3)
    node = helper.make_node("ConvInteger", ["x", "w", "zx", "zw"], ["y"], **attributes)
    path = save(
        tmp_path / "m.onnx", [node], inputs, {"w": w, "zx": np.uint8(zeros[0]), "zw": np.uint8(zeros[1])}
    )
    np.testing.assert_array_equal(kiln.compile(path, target=target)(**inputs), onnx_runtime(path, inputs))
    assert integer_products(command, path) == is_fast


@pytest.mark.parametrize("seed", range(12))
def test_a_convolution_of_few_channels_is_exact_at_free_sizes(tmp_path, seed):
    random = np.random.default_rng(seed)
    rank, channels = seed % 3 + 1, random.choice([1, 2, 3, 5])
    window = random.integers(1, 8, rank)
    attributes = {"strides": random.integers(1, 4, rank), "pads": random.integers(0, 3, 2 * rank)}
    node = helper.make_node("ConvInteger", ["x", "w", "zx", "zw"], ["y"], **attributes)
    image = SimpleNamespace(dtype=np.dtype(np.uint8), shape=["n", int(channels), *"abc"[:rank]])
    zeros = {"zx": np.uint8(random.choice([0, 131])), "zw": np.uint8(random.choice([128, 90]))}
    constants = {"w": random_bytes(np.uint8, 19, channels, *window), **zeros}
    path = save(tmp_path / "m.onnx", [node], {"x": image}, constants)
    compiled = kiln.compile(path, target="host")
    for beyond_window in range(4):
        inputs = {"x": random_bytes(np.uint8, 2, channels, *(window + beyond_window))}
        np.testing.assert_array_equal(compiled(**inputs), onnx_runtime(path, inputs))


def test_scales_along_the_depth_stay_in_floats(command, tmp_path):
    inputs = {"x": random_bytes(np.uint8, 5, 16)}
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "sx"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "sw"], ["b"], axis=0),
        helper.make_node("MatMul", ["a", "b"], ["y"]),
    ]
    constants = {"w": random_bytes(np.int8, 16, 16), "sx": np.float32(0.1), "sw": normal(16)}
    path = save(tmp_path / "m.onnx", nodes, inputs, constants)
    assert_close(kiln.compile(path)(**inputs), onnx_runtime(path, inputs), 1e-5)
    assert integer_products(command, path) == 0


def test_a_sum_that_could_overflow_stays_in_floats():
    a, b = np.full((1, 40000), 255, np.uint8), np.full((40000, 2), -128, np.int8)
    y = kiln.jit(lambda a, b: ops.dequantize(a, 1.0) @ ops.dequantize(b, 1.0, ops.constant(np.int8(127))))(
        a, b
    )
    assert_close(y, np.full((1, 2), -255.0 * 255 * 40000), 1e-3)


@pytest.fixture
def network(tmp_path):
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1] * 4),
        node("Relu", ["c1"], ["r1"]),
        node("Conv", ["r1", "w2"], ["c2"], pads=[1] * 4),
        node("Add", ["c2", "r1"], ["sum"]),
        node("Sigmoid", ["sum"], ["gate"]),
        node("Mul", ["sum", "gate"], ["gated"]),
        node("LeakyRelu", ["c2"], ["leaky"], alpha=0.2),
        node("Concat", ["gated", "leaky"], ["both"], axis=1),
        node("MaxPool", ["both"], ["pooled"], kernel_shape=[2, 2]),
        node("GlobalAveragePool", ["pooled"], ["mean"]),
        node("Flatten", ["mean"], ["flat"]),
        node("Gemm", ["flat", "w3", "b3"], ["hidden"], transB=1),
        node("Softmax", ["hidden"], ["weights"]),
        node("MatMul", ["weights", "w4"], ["y"]),
    ]
    constants = {"w1": normal(24, 3, 3, 3) / 5, "b1": normal(24), "w2": normal(24, 24, 3, 3) / 15}
    constants |= {"w3": normal(20, 48) / 7, "b3": normal(20), "w4": normal(20, 10)}
    inputs = {"x": normal(6, 3, 10, 10)}
    return save(tmp_path / "float.onnx", nodes, inputs, constants), inputs


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_what_onnx_runtime_quantizes_statically(
    command, network, tmp_path, caplog, form, activations, per_channel
):
    caplog.set_level(logging.ERROR)
    (original, inputs), path = network, tmp_path / "int8.onnx"
    samples = iter([inputs])
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    kind = quantization.QuantType[activations]
    quantization.quantize_static(
        original,
        path,
        reader,
        quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=kind,
        reduce_range=True,
    )
    actual, expected = kiln.compile(path)(**inputs), onnx_runtime(path, inputs)
    # A tie may round either way, and move what follows by a step or two.
    assert np.abs(actual - expected).max() <= 3 * np.ptp(expected) / 255
    assert np.mean(actual == expected) > 0.8
    assert integer_products(command, path) == 4


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("QLinearAveragePool", {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}),
        (
            "QLinearAveragePool",
            {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1, "channels_last": 1},
        ),
        ("QLinearWhere", {}),
    ],
)
def test_operators_on_bytes(tmp_path, dtype, operator, attributes):
    inputs = {"x": random_bytes(dtype, 2, 5, 7, 6)}
    constants = {"s": np.float32(0.1), "z": dtype(7), "t": np.float32(0.13), "u": dtype(20)}
    operands = ["x", "s", "z", "t", "u"]
    if operator == "QLinearWhere":
        inputs |= {"c": normal(7, 6) > 0, "w": random_bytes(dtype, 6)}
        operands = ["c", "x", "s", "z", "w", "t", "u", "t", "z"]
    nodes = [
        helper.make_node(operator, operands, ["q"], domain="com.microsoft", **attributes),
        helper.make_node("Cast", ["q"], ["y"], to=onnx.TensorProto.INT32),
    ]
    path = save(tmp_path / "m.onnx", nodes, inputs, constants)
    actual, expected = kiln.compile(path)(**inputs), onnx_runtime(path, inputs)
    assert np.abs(actual - expected).max() <= 1  # A tie may round either way.
    assert np.mean(actual == expected) > 0.95


@pytest.mark.parametrize("is_fused", [False, True])
def test_what_onnx_runtime_quantizes_dynamically(command, tmp_path, is_fused):
    nodes = [helper.make_node("MatMul", ["x", w], [y]) for w, y in (("w1", "a"), ("w2", "b"))]
    nodes += [helper.make_node("Mul", ["a", "b"], ["c"]), helper.make_node("MatMul", ["x2", "w3"], ["d"])]
    nodes += [helper.make_node("Add", ["d", "bias"], ["e"]), helper.make_node("Add", ["c", "e"], ["y"])]
    inputs = {"x": normal(2, 7, 64), "x2": normal(7, 30)}
    constants = {"w1": normal(64, 40), "w2": normal(64, 40), "w3": normal(30, 40), "bias": normal(40)}
    path = tmp_path / "int8.onnx"
    quantization.quantize_dynamic(
        save(tmp_path / "float.onnx", nodes, inputs, constants), path, per_channel=True, reduce_range=True
    )
    if is_fused:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "fused.onnx")
        onnxruntime.InferenceSession(path, options)
        path = tmp_path / "fused.onnx"
        assert {"MatMulIntegerToFloat", "DynamicQuantizeMatMul"} <= {
            node.op_type for node in onnx.load(path).graph.node
        }
    assert_close(kiln.compile(path)(**inputs), onnx_runtime(path, inputs), 1e-5)
    assert integer_products(command, path) == 3


@pytest.mark.parametrize(
    ("bits", "block", "depth", "zeros", "level", "stays_packed"),
    [
        (4, 32, 96, None, 0, True),
        (4, 128, 300, "packed", 0, True),
        (4, 64, 192, "floats", 1, True),
        (4, 32, 256, "packed", 4, True),
        (4, 16, 48, "packed", 0, False),
        (8, 32, 64, "packed", 0, False),
        (2, 32, 64, None, 0, False),
    ],
)
def test_matmul_n_bits(command, tmp_path, bits, block, depth, zeros, level, stays_packed):
    inputs, columns, groups = {"x": normal(2, 5, depth)}, 37, -(-depth // block)
    constants = {
        "w": random_bytes(np.uint8, columns, groups, block * bits // 8),
        "s": normal(columns, groups),
        "b": normal(columns),
    }
    if zeros:
        constants["z"] = (
            normal(columns, groups) + 8
            if zeros == "floats"
            else random_bytes(np.uint8, columns, -(-groups * bits // 8))
        )

    def model(level):
        names = ["x", "w", "s", "z" if zeros else "", "", "b"]
        node = helper.make_node(
            "MatMulNBits",
            names,
            ["y"],
            domain="com.microsoft",
            K=depth,
            N=columns,
            bits=bits,
            block_size=block,
            accuracy_level=level,
        )
        return save(tmp_path / f"level{level}.onnx", [node], inputs, constants)

    assert_close(
        kiln.compile(model(level))(**inputs), onnx_runtime(model(1), inputs), 1e-2 if level == 4 else 1e-4
    )
    assert ("q4_f32" in command("opt", model(level))) == stays_packed


@pytest.mark.parametrize("extreme", [-128, 127])
def test_winograds_method_is_exact_on_the_largest_bytes(command, tmp_path, extreme):
    inputs = {"x": np.where(normal(1, 64, 28, 28) > 0, 255, 0).astype(np.uint8)}
    inputs["x"][..., :12, :] = 255
    w = np.where(normal(64, 64, 3, 3) > 0, 255, 0).astype(np.uint8)
    w[:5] = extreme + 128
    node = helper.make_node("ConvInteger", ["x", "w", "", "z"], ["y"], pads=[1] * 4)
    path = save(tmp_path / "m.onnx", [node], inputs, {"w": w, "z": np.uint8(128)})
    np.testing.assert_array_equal(
        kiln.compile(path, target="x86-64-v2")(**inputs), onnx_runtime(path, inputs)
    )


@pytest.mark.parametrize("odd", [None, np.nan, np.inf, -1e30])
@pytest.mark.parametrize("maker", ["Relu", "Softmax", "MatMul"])
def test_a_range_that_is_tracked_equals_one_that_is_looked_for(command, tmp_path, maker, odd):
    x, w = normal(300, 70), normal(70, 70)
    x[123, 45] = odd or 0

    def make(x):
        return {"Relu": ops.relu, "Softmax": ops.softmax, "MatMul": lambda x: x @ ops.constant(w)}[maker](x)

    program = kiln.capture(lambda x: ops.quantize_dynamically(make(x)), (x,))
    program.save(tmp_path / "m.kir")
    assert "tracks_range" in command("opt", tmp_path / "m.kir")
    made = kiln.compile(make, (x,), target="host")(x)
    apart = kiln.compile(ops.quantize_dynamically, (made,), target="host")(made)
    for actual, expected in zip(kiln.compile(program, target="host")(x), apart, strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", BYTES)
def test_a_max_pool_between_equal_scales_stays_in_bytes(command, tmp_path, dtype):
    inputs = {"x": random_bytes(dtype, 2, 19, 9, 8)}
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "s", "z"], ["a"]),
        helper.make_node("MaxPool", ["a"], ["b"], kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
        helper.make_node("QuantizeLinear", ["b", "s", "z"], ["y"]),
    ]
    path = save(tmp_path / "m.onnx", nodes, inputs, {"s": np.float32(0.037), "z": dtype(11)})
    np.testing.assert_array_equal(kiln.compile(path)(**inputs), onnx_runtime(path, inputs))
    assert "f32" not in command("opt", path)


def test_a_range_is_tracked_where_a_free_size_may_leave_nothing(command, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[b,4,t] x) => (uint8[b,4,pooled] y) {
            means = AveragePool<kernel_shape=[10], strides=[5]>(x)
            y, scale, zero = DynamicQuantizeLinear(means)
        }""")
    onnx.save(model, tmp_path / "m.onnx")
    assert "tracks_range" in command("opt", tmp_path / "m.onnx")
    compiled = kiln.compile(tmp_path / "m.onnx", target="host")
    for inputs in ({"x": normal(1, 4, 10)}, {"x": normal(3, 4, 57)}):
        np.testing.assert_array_equal(compiled(**inputs), onnx_runtime(tmp_path / "m.onnx", inputs))

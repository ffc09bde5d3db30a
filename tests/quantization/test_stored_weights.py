"""Weights take no more room in the executable than in the model's file, and give the same answers."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import kiln
from kiln import ops
from tests.quantization.blocks import RANDOM, assert_close, normal
from tests.quantization.onnx_files import onnx_runtime, random_bytes, save

node = helper.make_node


@pytest.fixture
def stored_bytes(report_of):
    def of(model, *, counts_arena=True):
        """Weights that are expanded on every run would show in the arena."""
        described = report_of(model)
        return described["file_bytes"] + counts_arena * described["arena_bytes"]

    return of


def scales(*shape):
    return RANDOM.uniform(0.01, 0.02, shape).astype(np.float32)


@pytest.mark.parametrize("rows", [1, 21])
@pytest.mark.parametrize(
    ("parameters", "attributes"),
    [((), {}), ((700,), {"axis": 1}), ((512,), {"axis": 0}), ((16, 700), {"axis": 0, "block_size": 32})],
)
def test_quantised_weights_with_float_rows(tmp_path, stored_bytes, rows, parameters, attributes):
    w, inputs = random_bytes(np.uint8, 512, 700), {"x": normal(rows, 512)}
    nodes = [
        node("DequantizeLinear", ["w", "s", "z"], ["b"], **attributes),
        node("MatMul", ["x", "b"], ["y"]),
    ]
    constants = {"w": w, "s": scales(*parameters), "z": random_bytes(np.uint8, *parameters)}
    path = save(tmp_path / "m.onnx", nodes, inputs, constants)
    model = kiln.compile(path, target="host")
    assert_close(model(**inputs), onnx_runtime(path, inputs), 1e-5)
    assert stored_bytes(model) < 1.4 * w.nbytes


@pytest.mark.parametrize(("size", "image"), [(1, 5), (3, 5), (3, 30)])
def test_quantised_filters_with_a_float_image(tmp_path, stored_bytes, size, image):
    w, inputs = (
        random_bytes(np.int8, 256, 1152 // size**2, size, size),
        {"x": normal(1, 1152 // size**2, image, image)},
    )
    nodes = [
        node("DequantizeLinear", ["w", "s"], ["f"], axis=0),
        node("Conv", ["x", "f"], ["y"], pads=[size // 2] * 4),
    ]
    path = save(tmp_path / "m.onnx", nodes, inputs, {"w": w, "s": scales(256)})
    model = kiln.compile(path, target="host")
    assert_close(model(**inputs), onnx_runtime(path, inputs), 2e-5)
    assert stored_bytes(model, counts_arena=False) < 1.5 * w.nbytes


@pytest.mark.parametrize("parameters", [(), (900,)])
def test_a_quantised_table(tmp_path, stored_bytes, parameters):
    w, inputs = random_bytes(np.int8, 900, 300), {"x": RANDOM.integers(-900, 900, (2, 7))}
    nodes = [node("DequantizeLinear", ["w", "s"], ["table"], axis=0), node("Gather", ["table", "x"], ["y"])]
    path = save(tmp_path / "m.onnx", nodes, inputs, {"w": w, "s": scales(*parameters)})
    model = kiln.compile(path, target="host")
    np.testing.assert_array_equal(model(**inputs), onnx_runtime(path, inputs))
    assert stored_bytes(model) < 1.2 * w.nbytes


@pytest.mark.parametrize(("rows", "depth"), [(1, 512), (5, 512), (5, 500)])
@pytest.mark.parametrize(("bits", "block"), [(8, 32), (8, 128), (4, 16), (2, 32)])
def test_matmul_n_bits_that_no_block_format_holds_takes_a_byte(
    tmp_path, stored_bytes, bits, block, rows, depth
):
    inputs = {"x": normal(rows, depth)}
    constants = {
        "w": random_bytes(np.uint8, 700, 512 // block, block * bits // 8),
        "s": scales(700, 512 // block),
    }
    product = node(
        "MatMulNBits",
        ["x", "w", "s"],
        ["y"],
        domain="com.microsoft",
        K=depth,
        N=700,
        bits=bits,
        block_size=block,
    )
    path = save(tmp_path / "m.onnx", [product], inputs, constants)
    model = kiln.compile(path, target="host")
    assert_close(model(**inputs), onnx_runtime(path, inputs), 1e-5)
    assert stored_bytes(model) < 1.4 * 512 * 700


def test_halves_that_are_cast_to_floats(tmp_path, stored_bytes):
    w, inputs = normal(512, 700).astype(np.float16), {"x": normal(9, 512)}
    nodes = [node("Cast", ["w"], ["b"], to=TensorProto.FLOAT), node("MatMul", ["x", "b"], ["y"])]
    model = kiln.compile(save(tmp_path / "m.onnx", nodes, inputs, {"w": w}), target="host")
    assert_close(model(**inputs), inputs["x"] @ np.float32(w), 1e-5)
    assert stored_bytes(model) < 1.1 * w.nbytes


@pytest.mark.parametrize(("dtype", "step"), [(np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7)])
@pytest.mark.parametrize(("size", "image"), [(1, 9), (3, 6), (3, 40)])
def test_convolutions_of_halves(stored_bytes, dtype, step, size, image):
    x = normal(1, 1152 // size**2, image, image).astype(dtype)
    w = (normal(200, 1152 // size**2, size, size) / 30).astype(dtype)
    model = kiln.compile(lambda x: ops.conv(x, ops.constant(w), padding=size // 2), (x,), target="host")
    padded = np.pad(np.float64(x), [(0, 0), (0, 0), *[(size // 2, size // 2)] * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))
    expected = np.einsum("nchwij,ocij->nohw", windows, np.float64(w), optimize=True)
    np.testing.assert_allclose(np.float64(model(x)), expected, rtol=step, atol=1e-4)
    assert stored_bytes(model, counts_arena=False) < 1.3 * w.nbytes


@pytest.mark.parametrize("options", [{}, {"memory_budget": "3MiB", "worker_limit": 1}])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_tied_embedding(stored_bytes, dtype, options):
    table, tokens = normal(5003, 200).astype(dtype), np.array([[0, 17, 5002, 4999, 16]])

    def model(tokens):
        weights = ops.constant(table)
        rows = ops.embedding(tokens, weights)
        return rows, ops.linear(rows, weights)

    compiled = kiln.compile(model, (tokens,), target="host", **options)
    rows, logits = compiled(tokens)
    np.testing.assert_array_equal(rows, table[tokens])
    assert_close(logits, np.float32(rows) @ np.float32(table).T, 1e-5 if dtype == np.float32 else 1e-3)
    assert options or stored_bytes(compiled) < 1.05 * table.nbytes
    with pytest.raises(kiln.Error, match="5003"):
        compiled(tokens + 1)


def test_a_tied_embedding_is_quantized_once(stored_bytes):
    table, tokens = normal(5003, 256), np.array([[0, 17, 5002, 4999, 16]])

    def model(tokens):
        weights = ops.constant(table)
        return ops.linear(ops.embedding(tokens, weights), weights)

    compiled = kiln.compile(model, (tokens,), target="host", quantize="q8_0")
    assert_close(compiled(tokens), table[tokens] @ table.T, 1e-2)
    assert stored_bytes(compiled) < 1.15 * table.size


@pytest.mark.parametrize("parameters", [(2,), (2, 1024)])
def test_a_quantised_lstm(tmp_path, stored_bytes, parameters):
    inputs = {"x": normal(2, 1, 256)}
    constants = {name: random_bytes(np.int8, 2, 256, 1024) // 2 for name in "wr"}
    constants |= {"s": scales(*parameters) / 10, "z": np.zeros(parameters, np.int8)}
    layer = node(
        "DynamicQuantizeLSTM",
        ["x", "w", "r", *[""] * 5, "s", "z", "s", "z"],
        ["y"],
        domain="com.microsoft",
        hidden_size=256,
        direction="bidirectional",
    )
    path = save(tmp_path / "m.onnx", [layer], inputs, constants)
    model = kiln.compile(path, target="host")
    assert_close(model(**inputs), onnx_runtime(path, inputs), 1e-4)
    assert stored_bytes(model) < 1.2 * (constants["w"].nbytes + constants["r"].nbytes)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_rows_of_halves_that_repeat_one_number(dtype):
    x, w = normal(9, 1).astype(dtype), RANDOM.integers(-2, 3, (24, 20)).astype(dtype)
    model = kiln.compile(lambda x: ops.broadcast_to(x, (9, 24)) @ ops.constant(w), (x,), target="host")
    assert_close(np.float32(model(x)), np.float32(x) * np.float32(w).sum(0), 1e-2)

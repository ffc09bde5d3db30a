"""--quantize, --precision and --exempt."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest

import kiln
from bench.models.synthetic import GraphWriter
from kiln import ops
from tests.quantization.blocks import assert_close, decoded, normal, quantized, rounded_to_bytes


def as_bf16(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float32)


def lowered(function, *inputs, **options):
    return kiln.compile(function, inputs, **{"target": "host", **options})(*inputs)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 64, 100), (29, 37, 5), (70, 384, 80)])
def test_bf16_rounds_both_operands_of_a_matmul_and_nothing_else(target, rows, depth, columns):
    x, w, v, bias = normal(2, rows, depth), normal(depth, columns), normal(2, columns, depth), normal(columns)

    def products(x, v):
        return x @ ops.constant(w) + ops.constant(bias), x @ ops.transpose(v)

    constant, variable = lowered(products, x, v, precision="bf16", target=target)
    assert_close(constant, as_bf16(x) @ as_bf16(w) + bias, 1e-5)
    assert_close(variable, as_bf16(x) @ as_bf16(v).mT, 1e-5)


@pytest.mark.parametrize("level", ["x86-64-v2", "host"])
@pytest.mark.parametrize("height", ["n", 1001])
def test_halves_multiply_every_band_of_many_rows(tmp_path, level, height):
    w = normal(3, 70, 330).astype(np.float16)
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        bands (float16[3,{height},70] x) => (float16[3,{height},330] y) {{ y = MatMul(x, w) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(model, tmp_path / "bands.onnx")
    compiled = kiln.compile(tmp_path / "bands.onnx", target=level)
    for rows in [1, 191, 383, 384, 385, 577, 3001] if height == "n" else [height]:
        x = normal(3, rows, 70).astype(np.float16)
        exact = x.astype(np.float64) @ w.astype(np.float64)
        np.testing.assert_allclose(compiled(x), exact, rtol=1e-3, atol=1e-4)


def test_bf16_leaves_the_angles_of_rotary_positions_exact():
    x, w, positions, rates = normal(3, 64), normal(64, 8), np.float32([[1001], [4097]]), normal(1, 8)
    _, angles = lowered(
        lambda x, at: (x @ ops.constant(w), at @ ops.constant(rates)), x, positions, precision="bf16"
    )
    np.testing.assert_array_equal(angles, positions @ rates)


@pytest.mark.parametrize(
    ("channels", "size", "options"),
    [
        (3, 5, {"stride": [2], "padding": [2]}),
        (34, 3, {"padding": [1]}),
        (19, 3, {"dilation": [2]}),
        (40, 3, {"groups": 2, "padding": [1]}),
    ],
)
def test_bf16_convolutions(target, channels, size, options):
    x, w = normal(2, channels, 11, 9), normal(22, channels // options.get("groups", 1), size, size)
    actual = lowered(lambda x: ops.conv(x, ops.constant(w), **options), x, precision="bf16", target=target)
    assert_close(actual, kiln.jit(lambda x, w: ops.conv(x, w, **options))(as_bf16(x), as_bf16(w)), 1e-5)


@pytest.mark.parametrize(
    ("wanted", "depth", "used"),
    [
        ("q4_K", 256, "q4_K"),
        ("q4_K", 96, "q5_0"),
        ("q5_K", 96, "q5_1"),
        ("q6_K", 96, "q8_0"),
        ("q2_K", 96, "iq4_nl"),
        ("q4_0", 96, "q4_0"),
    ],
)
def test_rows_that_do_not_fit_take_a_format_with_shorter_blocks(wanted, depth, used):
    x, w = normal(2, 5, depth), normal(21, depth)
    actual = lowered(lambda x: ops.linear(x, ops.constant(w)), x, quantize=wanted)
    assert_close(actual, rounded_to_bytes(x) @ decoded(quantized(w, used)).T)


def test_rows_that_fit_no_block_stay_floats_or_take_the_precision():
    x, w = normal(5, 50), normal(50, 21)
    v = normal(64, 3)
    floats, _ = lowered(lambda x, y: (x @ ops.constant(w), y @ ops.constant(v)), x, v.T, quantize="q4_0")
    assert_close(floats, x @ w, 1e-5)
    both = lowered(lambda x: x @ ops.constant(w), x, quantize="q4_0", precision="bf16")
    assert_close(both, as_bf16(x) @ as_bf16(w), 1e-5)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_of_one_pixel_is_quantized(stride):
    x, w = normal(2, 64, 7, 6), normal(20, 64, 1, 1)
    actual = lowered(lambda x: ops.conv(x, ops.constant(w), stride=[stride]), x, quantize="q4_1")
    pixels = np.moveaxis(x, 1, -1)[:, ::stride, ::stride]
    assert_close(
        actual, np.moveaxis(rounded_to_bytes(pixels) @ decoded(quantized(w[..., 0, 0], "q4_1")).T, -1, 1)
    )


def test_only_large_tables_are_quantized():
    words, positions, ids = normal(1024, 256), normal(512, 256), np.array([[511, 0, 7]])
    tables = lowered(
        lambda ids: [ops.embedding(ids, ops.constant(t)) for t in (words, positions)], ids, quantize="q3_K"
    )
    np.testing.assert_array_equal(tables[0], decoded(quantized(words, "q3_K"))[ids])
    np.testing.assert_array_equal(tables[1], positions[ids])


def test_a_half_model_is_quantized():
    x, w = normal(5, 64).astype(np.float16), normal(21, 64).astype(np.float16)
    actual = lowered(lambda x: ops.linear(x, ops.constant(w)), x, quantize="q4_0")
    assert actual.dtype == np.float16
    assert_close(actual, rounded_to_bytes(x.astype(np.float32)) @ decoded(quantized(w, "q4_0")).T, 1e-3)


def test_products_in_a_loop():
    x, w = normal(3, 64), normal(64, 64) / 8
    blocks = quantized(w, "q5_0")

    def looped(step):
        return lambda x: ops.repeat(1, lambda _, carried: [step(carried[0])], [x])[0]

    assert_close(
        lowered(looped(lambda x: x @ ops.constant(w)), x, precision="bf16"), as_bf16(x) @ as_bf16(w), 1e-5
    )
    actual = lowered(looped(lambda x: ops.quantized_linear(x, ops.constant(blocks))), x)
    assert_close(actual, rounded_to_bytes(x) @ decoded(blocks).T)


@pytest.fixture
def model(tmp_path):
    graph = GraphWriter()
    value = "x"
    for name in "/body/first", "/body/second", "/head/last":
        value = graph.op(
            "Tanh", graph.op("MatMul", value, graph.constant(graph.normal(256, 256) / 16), name=name)
        )
    return graph.save(tmp_path / "model.onnx", ["batch", 256], value, ["batch", 256])


def layers_in(report):
    return {
        row[-1]: (row[0], float(row[1]))
        for row in map(str.split, report.splitlines())
        if row[-1].startswith("/")
    }


def test_verify_gives_the_error_of_each_layer(command, model):
    report = command("verify", model, "--quantize=q4_0", "--target=host")
    layers = layers_in(report)
    assert list(layers) == ["/body/first", "/body/second", "/head/last"]
    w = onnx.numpy_helper.to_array(onnx.load(model).graph.initializer[0]).T.copy()
    expected = np.linalg.norm(decoded(quantized(w, "q4_0")) - w) / np.linalg.norm(w)
    assert layers["/body/first"] == ("q4_0", pytest.approx(expected, rel=0.15))
    assert 1.2 * expected < float(report.split("the options add ")[1].split()[0]) < 2.5 * expected
    assert all(
        kind == "bf16" and 1e-3 < added < 4e-3
        for kind, added in layers_in(command("verify", model, "--precision=bf16")).values()
    )


def test_exempt_layers_stay_exact(command, model):
    assert list(layers_in(command("verify", model, "--quantize=q8_0", "--exempt=/head/*,*first"))) == [
        "/body/second"
    ]
    x = normal(3, 256)
    exempt = kiln.compile(model, quantize="q2_K", precision="bf16", exempt=["/body/*", "/head/last"])
    np.testing.assert_array_equal(exempt(x), kiln.compile(model)(x))


def test_only_a_model_that_uses_dot_products_gets_their_image(command, model, tmp_path):
    def described(*options):
        command("compile", model, "-o", tmp_path / "m.kiln", *options)
        return json.loads(command("inspect", tmp_path / "m.kiln", "--json"))

    plain = [image["target"] for image in described()["images"]]
    assert plain[0] == "x86-64-v4"
    for option, added in (
        ("--precision=bf16", {"x86-64-v4-dot"}),
        ("--quantize=q8_0", {"x86-64-v4-vnni", "x86-64-v3-vnni"}),
    ):
        assert {image["target"] for image in described(option)["images"]} == {*added, *plain}


@pytest.mark.parametrize(
    ("level", "option", "instructions"),
    [
        ("dot", "--precision=bf16", ["vdpbf16ps"]),
        ("dot", "--quantize=q8_0", ["vpdpbusd"]),
        ("vnni", "--precision=bf16", []),
        ("vnni", "--quantize=q8_0", ["vpdpbusd"]),
    ],
)
def test_a_level_uses_the_dot_products_that_it_has(command, model, tmp_path, level, option, instructions):
    file, assembly = tmp_path / "m.kiln", tmp_path / "m.s"
    command("compile", model, "-o", file, f"--target=x86-64-v4-{level}", option, "--dump-asm", assembly)
    assert [name for name in ("vdpbf16ps", "vpdpbusd") if name in assembly.read_text()] == instructions


@pytest.mark.parametrize("option", [{"precision": "bf16"}, {"quantize": "q5_K"}])
def test_weights_in_slices_give_the_same_bits(option):
    x, w = normal(4, 1024), normal(1024, 4000)
    results = [
        lowered(lambda x: x @ ops.constant(w), x, **option, **more)
        for more in ({}, {"memory_budget": "1MiB"})
    ]
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "q4"}, "expected one of q4_0, q4_1, .*iq4_xs, got 'q4'"),
        ({"quantize": "f16"}, "expected one of q4_0"),
        ({"precision": "f16"}, r"expected f32\|bf16\|i16\|int8"),
        ({"quantize": "q4_0", "exempt": "/tail/*"}, "no node's name matches '/tail/"),
        ({"exempt": "/head/*"}, "exempt has no effect"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(kiln.CompileError, match=message):
        kiln.compile(model, **options)


@pytest.mark.parametrize("option", [{"precision": "bf16"}, {"quantize": "q4_0"}])
def test_an_option_that_would_change_nothing_is_refused(option):
    with pytest.raises(kiln.CompileError, match="has no effect: the model has no product"):
        lowered(ops.tanh, normal(2, 64), **option)


@pytest.mark.parametrize("narrow", ["float16", "int8"])
def test_verify_allows_for_a_models_own_rounding(command, tmp_path, narrow):
    def rounding(x):
        return ops.cast(ops.cast(ops.tanh(x @ normal(300, 300) / 17) * 100, narrow), "float32")

    kiln.capture(rounding, normal(10000, 300)).save(tmp_path / "m.kir")
    error = float(command("verify", tmp_path / "m.kir", "--target=host").split()[3])
    assert 1e-4 < error < 2e-2


def test_a_weight_that_no_block_holds_is_named():
    w = normal(64, 8)
    w[3, 3] = np.inf
    with pytest.raises(kiln.CompileError, match=r"test_options.py:\d+: cannot quantize .* an infinity"):
        lowered(lambda x: x @ ops.constant(w), normal(2, 64), quantize="q4_0")

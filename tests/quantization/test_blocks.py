import json

import gguf
import numpy as np
import pytest

import kiln
from bench.models.llama import FORMATS, ggml_type
from bench.quantizer_error import kiln_error, sample
from kiln import ops
from tests.quantization.blocks import (
    RANDOM,
    assert_close,
    decoded,
    normal,
    quantized,
    random_blocks,
    rounded_to_bytes,
)


def assert_same_bits(actual, expected):
    canonical = [np.where(np.isnan(x), np.float32("nan"), x).view(np.uint32) for x in (actual, expected)]
    np.testing.assert_array_equal(*canonical, strict=True)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", FORMATS)
def test_decoders_match_gguf_bit_for_bit(name):
    blocks, rows = random_blocks(name, 37, 512), np.array([[36, 0], [-2, 5]])
    columns = RANDOM.integers(0, 512, (37, 11))

    def views(blocks, rows, columns):
        x = ops.dequantize_blocks(blocks)
        return x, x[1:, 3:500], x[:, ::-7], ops.take(x, rows), ops.gather(x, columns, 1)

    x = decoded(blocks)
    expected = x, x[1:, 3:500], x[:, ::-7], x[rows], np.take_along_axis(x, columns, 1)
    for i, wanted in enumerate(expected):
        # One at a time, for a result that is stored would serve the others.
        assert_same_bits(kiln.jit(lambda *given, i=i: views(*given)[i])(blocks, rows, columns), wanted)


@pytest.mark.parametrize("name", FORMATS)
def test_products(name, target):
    blocks, bias = random_blocks(name, 37, 512, largest=50), normal(37)
    weights = decoded(blocks).astype(np.float64)

    def products(x):
        packed = ops.constant(blocks)
        return ops.linear(x, ops.dequantize_blocks(packed)), ops.relu(
            ops.quantized_linear(x, packed, ops.constant(bias))
        )

    executable = kiln.compile(products, (kiln.TensorSpec("float32", ("rows", 512)),), target=target)
    for rows in (1, 2, 3, 11, 100):
        x = normal(rows, 512)
        exact, fast = executable(x)
        assert_close(exact, x @ weights.T)
        assert_close(fast, np.maximum(rounded_to_bytes(x) @ weights.T + bias, 0))


@pytest.mark.parametrize("name", FORMATS)
def test_a_product_with_dequantized_blocks_rounds_nothing(name):
    """An outlier among the inputs must not cost its neighbours their digits."""
    blocks = random_blocks(name, 70, 256, largest=50)
    weights = decoded(blocks)
    spec = kiln.TensorSpec("float32", ("rows", 256))
    product = kiln.compile(
        lambda x: ops.linear(x, ops.dequantize_blocks(ops.constant(blocks))), (spec,), target="host"
    )
    np.testing.assert_array_equal(product(np.eye(256, dtype=np.float32)), weights.T)
    for rows in 1, 2, 300:
        x = normal(rows, 256)
        x[:, 5] = 1e9
        error = np.abs(product(x) - np.float64(x) @ weights.T)
        assert (error <= 1e-5 * (np.abs(x) @ np.abs(weights.T))).all()


@pytest.mark.parametrize("name", FORMATS)
def test_blocks_as_inputs_of_sums_and_products(name):
    blocks, x, y = random_blocks(name, 21, 256, largest=50), normal(256, 5), normal(21, 9)

    def uses(blocks, x, y):
        w = ops.dequantize_blocks(blocks)
        return ops.sum(w, [1]), ops.sum(w, [0]), w @ x, ops.transpose(y) @ w, ops.transpose(w) @ y

    w = decoded(blocks).astype(np.float64)
    for actual, expected in zip(
        kiln.jit(uses)(blocks, x, y), (w.sum(1), w.sum(0), w @ x, y.T @ w, w.T @ y), strict=True
    ):
        assert_close(actual, expected)


@pytest.mark.parametrize("name", FORMATS)
def test_the_largest_codes_and_inputs_do_not_saturate(name, target):
    extremes = np.repeat(np.float32([[1], [-1]]), 256, axis=1)
    extremes[:, ::16] *= -1
    blocks = quantized(np.concatenate([extremes, np.abs(extremes), -np.abs(extremes)]), name)
    x = np.float32([[1], [-1], [1], [-1]]) * np.ones(256, np.float32)
    spec = kiln.TensorSpec("float32", ("rows", 256))
    product = kiln.compile(lambda x: ops.quantized_linear(x, ops.constant(blocks)), (spec,), target=target)
    for rows in (x[:1], x):
        assert_close(product(rows), rows @ decoded(blocks).T)


@pytest.mark.parametrize(("rows", "width"), [(1, 32), (1, 64), (5, 32)])
def test_a_single_row_or_block(rows, width):
    blocks, x = random_blocks("q5_1", rows, width, largest=50), normal(3, width)
    assert_close(kiln.jit(ops.quantized_linear)(x, blocks), rounded_to_bytes(x) @ decoded(blocks).T)


def test_a_nan_or_infinity_spoils_only_its_row():
    blocks, x = random_blocks("q4_0", 16, 64, largest=50), normal(5, 64)
    x[0, 3], x[1, 40], x[2], x[3] = np.nan, np.inf, 0, 1e-38
    y = kiln.jit(ops.quantized_linear)(x, blocks)
    assert not np.isfinite(y[:2]).any()
    assert (np.abs(y[2:4]) < 1e-30).all()
    assert_close(y[4:], rounded_to_bytes(x[4:]) @ decoded(blocks).T)


@pytest.mark.parametrize(
    "use",
    [
        lambda w, x: ops.linear(x, w),
        lambda w, x: x @ w,
        lambda w, x: ops.transpose(w) @ ops.transpose(x),
        lambda w, x: x[:, :512] @ w[512:, 256:],
        lambda w, x: x * ops.sum(w, [1]),
        lambda w, x: ops.take(w, ops.argmax(x, 1)),
    ],
)
def test_weights_are_never_expanded(command, tmp_path, use):
    blocks = random_blocks("q4_K", 1024, 1024)
    kiln.compile(
        lambda x: use(ops.dequantize_blocks(ops.constant(blocks)), x), (normal(4, 1024),), target="host"
    ).save(tmp_path / "m.kiln")
    described = json.loads(command("inspect", tmp_path / "m.kiln", "--json"))
    assert max(segment["bytes"] for segment in described["segments"]) < blocks.nbytes + 1000
    assert described["arena_bytes"] < 40_000


# What `python -m bench quantizers` measures for llama.cpp: on normal numbers, and on some with heavy tails.
LLAMA_CPP_ERRORS = {
    "q4_0": (0.0862, 0.1645),
    "q4_1": (0.07836, 0.1333),
    "q5_0": (0.04288, 0.08245),
    "q5_1": (0.03798, 0.06447),
    "q8_0": (0.005369, 0.01044),
    "q2_K": (0.2973, 0.4885),
    "q3_K": (0.1511, 0.2605),
    "q4_K": (0.07155, 0.1236),
    "q5_K": (0.03622, 0.06232),
    "q6_K": (0.01778, 0.03271),
    "iq4_nl": (0.07632, 0.1329),
    "iq4_xs": (0.0769, 0.1343),
}


@pytest.mark.parametrize("name", FORMATS)
def test_the_quantizer_is_within_five_percent_of_llama_cpp(name):
    for heavy_tails, theirs in zip((False, True), LLAMA_CPP_ERRORS[name], strict=True):
        assert kiln_error(sample(heavy_tails), name) <= 1.05 * theirs


@pytest.mark.parametrize("name", FORMATS)
def test_rows_of_one_number_come_back(name):
    rows = np.float32([[0], [1], [-3], [1e-12]]) * np.ones(256, np.float32)
    np.testing.assert_allclose(decoded(quantized(rows, name)), rows, rtol=2e-3, atol=1e-9)


def test_blocks_of_the_gguf_package_come_back():
    x = normal(4, 64)
    blocks = gguf.quantize(x, ggml_type("q8_0")).view(kiln.dtype("q8_0"))
    assert kiln.jit(lambda b: ops.concat([b[2:], b[:1]]))(blocks).tobytes() == blocks[[2, 3, 0]].tobytes()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b, x: b + b, "add is not defined for q4_0; dequantize it first"),
        (lambda b, x: ops.cast(b, "float32"), "use quantize_blocks or dequantize_blocks"),
        (lambda b, x: ops.dequantize_blocks(x), "expected a block format, got f32"),
        (lambda b, x: ops.quantize_blocks(x, "q4_0"), "only a constant"),
        (lambda b, x: ops.quantize_blocks(ops.ones([2, 96]), "q4_K"), "rows of a multiple of 256"),
        (lambda b, x: ops.quantize_blocks(ops.full([32], np.nan), "q4_0"), "cannot hold a NaN"),
        (lambda b, x: ops.quantize_blocks(ops.full([32], 1e9), "q4_0"), "too large"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(kiln.CompileError, match=message):
        kiln.jit(function)(random_blocks("q4_0", 2, 64), normal(2, 64))

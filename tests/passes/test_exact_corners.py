"""Results that are exact or finite as written, and that a shortcut would spoil."""

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln
import kiln.onnx
from kiln import ops


def both_runtimes(text, *inputs, **weights):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>' + text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in weights.items()
    )
    named = {value.name: array for value, array in zip(model.graph.input, inputs, strict=True)}
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, named)[0]
    return kiln.onnx.Backend.prepare(model).run(named)[0], expected


@pytest.mark.parametrize(
    ("weight", "scale", "size"), [(3.3, 3e38, 1e-3), (3e37, 50, 1e-9), (1.1e-30, 1e-20, 1e30)]
)
def test_a_scale_keeps_the_range_that_it_has_as_written(weight, scale, size):
    w, x = np.float32([[weight, 0], [weight, -weight]]), np.float32([[size, 0], [0, 0], [0, size]])
    actual = kiln.jit(lambda x: x @ w * scale)(x)
    np.testing.assert_allclose(actual, x @ w * np.float32(scale), rtol=1e-6)


def test_a_count_is_whole_before_it_is_scaled():
    x, w = np.float32(np.tri(40)), np.ones((40, 3), np.float32)
    np.testing.assert_array_equal(kiln.jit(lambda x: x @ w * 0.1)(x), x @ w * np.float32(0.1))
    np.testing.assert_array_equal(kiln.jit(lambda x: x @ w - 30 + 1e-8)(x), x @ w - 30 + np.float32(1e-8))


@pytest.mark.parametrize("shift", [3 * 2**22, 3 * 2**14])
def test_adding_and_taking_away_a_large_number_rounds(shift):
    x, w = np.float32([[1], [2], [4]]), np.float32([[0.7, 1.3]])
    actual = kiln.jit(lambda x: x @ w + shift + -shift)(x)
    np.testing.assert_array_equal(actual, x @ w + np.float32(shift) - np.float32(shift))


@pytest.mark.parametrize("target", ["x86-64-v2", "host"])
def test_a_written_out_norm_divides(target):
    x = np.arange(1, 200, dtype=np.float32)[:, None] * np.float32([1, -1, -1, 1])
    norm = kiln.compile(lambda x: x / ops.sqrt(ops.mean(x * x, -1, True) + 1e-12), (x,), target=target)
    np.testing.assert_array_equal(norm(x), np.sign(x))


def test_gelu_of_a_masked_number_is_zero():
    np.testing.assert_array_equal(kiln.jit(ops.gelu)(np.float32([-20, -1e4, -1e9, 0])), 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_running_totals_are_those_of_taking_the_terms_in_order(dtype):
    random = np.random.default_rng(0)
    shares = dtype(random.random((20, 100)) * (random.random((20, 100)) < 0.5))
    steps = np.diff(kiln.jit(lambda x: ops.cumsum(x, 1))(shares), prepend=0)
    np.testing.assert_array_equal(np.sign(steps), np.sign(shares))
    huge = np.finfo(dtype).max / 4
    np.testing.assert_array_equal(kiln.jit(lambda x: ops.cumprod(x, 0))(dtype([0, huge, huge, huge])), 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_hypotenuses_at_any_scale(dtype):
    m, n = np.tril_indices(40, -1)
    for scale in dtype([1, np.finfo(dtype).smallest_subnormal, 2.0 ** (np.finfo(dtype).maxexp - 13)]):
        actual = kiln.jit(ops.hypot)(dtype(m * m - n * n) * scale, dtype(2 * m * n) * scale)
        np.testing.assert_array_equal(actual, dtype(m * m + n * n) * scale)


@pytest.mark.parametrize("exponent", [0.5, 0.25, 1.5, 1 / 3, 2, -1])
def test_powers_of_integers(exponent):
    x = np.concatenate([np.arange(1, 200) ** degree for degree in (1, 2, 3, 4)])
    text = "g (int64[n] x) => (int64[n] y) { y = Pow(x, exponent) }"
    np.testing.assert_array_equal(*both_runtimes(text, x, exponent=np.array(exponent, np.float64)))


@pytest.mark.parametrize(
    "steps",
    [
        "s = Mul(x, x) m = ReduceMean(s, last) r = Sqrt(m) i = Reciprocal(r) y = Mul(x, i)",
        "s = ReduceSumSquare<keepdims = 0>(x, last) u = Unsqueeze(s, last) r = Sqrt(u) y = Div(x, r)",
        "s = Pow(x, two) t = ReduceSum(s, last) c = Max(t, two) r = Sqrt(c) y = Div(x, r)",
        "m = ReduceMean(x, last) s = Mul(x, x) q = ReduceMean(s, last) n = Mul(m, m) v = Sub(q, n)"
        " r = Sqrt(v) d = Sub(x, m) y = Div(d, r)",
        "s = Mul(x, x) t = Transpose(s) m = ReduceMean(t, first) r = Sqrt(m) u = Transpose(r) y = Div(x, u)",
        "a = Abs(x) r = Sqrt(a) e = Exp(r) t = ReduceSum(e, last) y = Div(e, t)",
    ],
)
def test_a_chain_of_f16_nodes_has_the_range_of_f32(steps):
    x = np.float16(np.random.default_rng(0).normal(100, 700, (3, 40)))
    text = f"g (float16[3,40] x) => (float16[3,40] y) {{ {steps} }}"
    actual, expected = both_runtimes(
        text, x, first=np.array([0]), last=np.array([-1]), two=np.array(2, np.float16)
    )
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-7)


@pytest.mark.parametrize("biases", [[-3e6], [-1e9], [-1e9, 1e9], [1e4, -1e4]])
def test_attention_adds_each_bias_to_the_finished_score(biases):
    random = np.random.default_rng(0)
    q, k, v = (np.float32(random.integers(-8, 8, shape) / 16) for shape in ((5, 64), (64, 7), (7, 3)))
    biases = [np.full((5, 7), bias, np.float32) for bias in biases]
    actual = kiln.jit(lambda q, k, v, biases: ops.softmax(sum(biases, q @ k), -1) @ v)(q, k, v, biases)
    scores = sum(biases, q @ k)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    np.testing.assert_allclose(actual, weights / weights.sum(-1, keepdims=True) @ v, rtol=0, atol=1e-6)


@pytest.mark.parametrize("queries", [1, 20])
def test_equal_products_stay_tied_under_any_scale(queries):
    random = np.random.default_rng(0)
    q, key = np.ones((queries, 16), np.float32), np.float32(random.integers(0, 99, 16))
    k = np.stack([random.permutation(key) for _ in range(16)])
    attend = kiln.jit(lambda q, k, v: ops.scaled_dot_product_attention(q, k, v, scale=12345.678))
    np.testing.assert_array_equal(attend(q, k, np.eye(16, dtype=np.float32)), 1 / 16)


@pytest.mark.parametrize("options", [{}, {"softcap": 50.0}])
def test_an_f32_mask_keeps_its_digits_and_range_beside_f16_queries(options):
    q, v = np.zeros((2, 4), np.float16), np.eye(2, dtype=np.float16)
    mask = np.float32([[5000, 5001], [-1e9, -1e9]])
    attend = kiln.jit(lambda q, v, mask: ops.scaled_dot_product_attention(q, q, v, mask=mask, **options))
    np.testing.assert_allclose(attend(q, v, mask), [[0.2689, 0.7311], [0.5, 0.5]], atol=1e-3)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_row_of_equal_numbers_normalises_to_zeros(axis):
    x = np.float32([0.1, -9999.9, 1e6 + 0.1, 1e20, -1e30])[:, None] * np.ones(777, np.float32)
    norm = kiln.jit(lambda x: ops.layer_norm(ops.moveaxis(x, axis, 1)))
    np.testing.assert_array_equal(norm(np.ascontiguousarray(np.moveaxis(x, 1, axis))), 0)


@pytest.mark.parametrize(
    "steps",
    [
        "y = Gemm<transB = 1, alpha = 0.001>(x, x)",
        "y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.001>(x, x)",
        "y = com.microsoft.SkipLayerNormalization(large, large, gain)",
        "y = com.microsoft.SkipSimplifiedLayerNormalization(large, large, gain)",
    ],
)
def test_an_f16_node_has_the_range_of_f32_inside(steps):
    x = np.float16(np.random.default_rng(0).uniform(-600, 600, (4, 4)))
    text = f"g (float16[4,4] x, float16[4,4] large) => (float16[4,4] y) {{ {steps} }}"
    actual, expected = both_runtimes(text, x, x * 100, gain=np.ones(4, np.float16))
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(actual, expected, rtol=2e-3)


@pytest.mark.parametrize("scale", [3e19, 1e-22])
def test_the_scales_of_quantized_operands_keep_their_range(scale):
    a, b = np.int8([[0, 0], [127, 127]]), np.int8([[0, 127], [0, 127]])
    product = kiln.jit(lambda a: ops.dequantize(a, scale) @ ops.dequantize(ops.constant(b), scale))
    with np.errstate(over="ignore"):
        expected = (a * np.float32(scale)) @ (b * np.float32(scale))
    np.testing.assert_allclose(product(a), expected, rtol=1e-4)


def test_attention_ignores_what_lies_in_the_unfilled_part_of_a_cache():
    random = np.random.default_rng(0)
    x, past = random.random((2, 1, 64), np.float32), random.random((2, 1, 7, 16), np.float32)
    past[0, :, 2:] = np.nan
    text = """g (float[2,1,64] x, float[2,1,7,16] past) => (float[2,1,32] y) {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>
            (x, , , past, past, last, total)
    }"""
    actual, expected = both_runtimes(text, x, past, last=np.int32([2, 6]), total=np.array(7, np.int32))
    np.testing.assert_allclose(actual, expected, rtol=1e-5, equal_nan=False)


def test_antialiasing_spreads_a_nan_no_further_than_its_filter():
    x = np.ones((9, 17), np.float32)
    x[range(9), range(9)] = np.nan
    text = (
        """g (float[9,17] x) => (float[9,5] y) { y = Resize<mode = "linear", antialias = 1>(x, , , sizes) }"""
    )
    actual, expected = both_runtimes(text, x, sizes=np.array([9, 5]))
    np.testing.assert_allclose(actual[np.isfinite(expected)], 1, rtol=1e-6)


def test_linear_interpolation_keeps_ones_and_its_corners():
    x = np.stack([np.ones((23, 19), np.float32), np.random.default_rng(0).random((23, 19), np.float32)])
    y = kiln.jit(lambda x: ops.interpolate(x, (211, 197), mode="linear"))(x)
    np.testing.assert_array_equal(y[0], 1)
    np.testing.assert_array_equal(y[1, ::210, ::196], x[1, ::22, ::18])


def test_an_adaptive_pool_divides_once():
    x = np.float32(np.random.default_rng(0).integers(0, 99, (1, 40, 9, 14)))
    actual = kiln.jit(lambda x: ops.adaptive_avg_pool(x, (3, 2)))(x)
    np.testing.assert_array_equal(actual, x.reshape(1, 40, 3, 3, 2, 7).sum((3, 5)) / np.float32(21))


def test_a_norm_of_the_third_order_finds_whole_roots():
    factors = np.arange(1, 40, dtype=np.float32)
    actual = kiln.jit(lambda x: ops.vector_norm(x, 3, 1))(factors[:, None] * np.float32([3, 4, 5]))
    np.testing.assert_array_equal(actual, factors * 6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_sign_of_a_nan_counts(dtype):
    x = np.copysign(dtype([np.nan, np.nan, 0, 0, np.inf]), dtype([1, -1, 1, -1, -1]))
    np.testing.assert_array_equal(kiln.jit(lambda x: ops.copysign(2, x))(x), np.copysign(2, x))

"""Every gradient rule, and every op that other systems write a backward kernel for."""

import numpy as np
import pytest

import kiln
from kiln import TensorSpec, ops
from tests.training.differences import check_gradients, values

X, Y = values(3, 4), values(3, 4, seed=1)
POSITIVE = values(3, 4, low=0.3)
WITH_ZEROS = np.array([[0.5, 0, 2, -1], [0, 1.5, 0, 2], [1, 2, -0.5, 3]])
INDICES = np.array([[0, 2, 2, 1], [0, 2, 1, 1]])
IMAGE, VOLUME = values(2, 2, 5, 6), values(1, 2, 3, 4, 3)
QKV = values(2, 3, 4), values(2, 5, 4), values(2, 5, 2)


def each(*functions):
    return lambda *xs: [function(*xs) for function in functions]


def convolution(x, weight, op=ops.conv, groups=1, **options):
    outputs = weight[0] if op is ops.conv else weight[1] * groups
    return lambda x, w, b: op(x, w, b, groups=groups, **options), values(*x), values(*weight), values(outputs)


def scattered(combine):
    return lambda x, v: ops.scatter(x, INDICES, v, 0, combine=combine)


CASES = {
    "unary": (
        each(
            ops.negative,
            ops.abs,
            ops.floor,
            ops.ceil,
            ops.round,
            ops.exp,
            ops.sin,
            ops.cos,
            ops.tanh,
            ops.erf,
        ),
        X,
    ),
    "roots and logarithms": (each(ops.sqrt, ops.log, ops.rsqrt), POSITIVE),
    "activations": (each(ops.relu, ops.sigmoid, ops.gelu, ops.gelu_tanh, ops.log_sigmoid, ops.silu), X),
    "binary": (
        each(ops.add, ops.subtract, ops.multiply, ops.divide, ops.fmod, ops.minimum, ops.maximum),
        X,
        Y,
    ),
    "pow": (ops.pow, POSITIVE, Y),
    "select": (lambda a, b: ops.where(a > b, a * a, b), X, Y),
    "one tensor twice": (lambda a: a * a + ops.concat([a, a])[2:5], X),
    "broadcast": (lambda a, b: a * b, values(2, 1, 4), values(3, 1)),
    "transpose and reshape": (lambda a: ops.permute(a, [2, 0, 1]).reshape(4, 6), values(2, 3, 4)),
    "slices": (lambda a: [a[::-2, 1:], a[1:, ::2], a[0]], X),
    "diagonal": (ops.diagonal, X),
    "complex fourier transforms": (lambda a: [ops.fft(a, 1), ops.ifft(a, 0)], values(5, 6, 2)),
    "real fourier transforms": (
        lambda a, b: [ops.rfft(a, 0), ops.rfft(a, 1), ops.irfft(b, 6, 1), ops.irfft(b, 7, 1)],
        values(5, 6),
        values(3, 4, 2),
    ),
    "windows that overlap": (lambda a: [ops.unfold(a, 1, 3, 1), ops.unfold(a, 1, 36, 2)], values(2, 40)),
    "update": (lambda a, b: ops.slice_scatter(a, b, 1, 1, 2), X, values(3, 2)),
    "pad": (
        lambda a, v: [ops.pad(a, [1, -1], [0, 2], v), ops.pad(a, [2, 1], [1, 0], "reflect")],
        X,
        values(),
    ),
    "embedding": (lambda table, i: ops.take(table, i - 1), X, INDICES),
    "gather": (lambda a, i: [ops.gather(a, i, 0), ops.dynamic_slice(a, 1, i[0, 3], 2)], X, INDICES),
    "scatter": (each(*map(scattered, ["replace", "sum", "amin", "amax", "mean"])), X, values(2, 4)),
    "scatter of products": (scattered("prod"), WITH_ZEROS, WITH_ZEROS[1:]),
    "reduce": (
        lambda a: [f(a, 1) for f in (ops.sum, ops.prod, ops.amin, ops.amax, ops.logsumexp, ops.var)],
        X,
    ),
    "products with zeros": (lambda a: [ops.prod(a, 1), ops.cumprod(a, 1)], WITH_ZEROS),
    "accumulate": (
        lambda a: [f(a, 1) for f in (ops.cumsum, ops.cumprod, ops.cummin, ops.cummax, ops.logcumsumexp)],
        X,
    ),
    "sort": (each(ops.sort, ops.median), X),
    "softmax": (lambda a: [ops.softmax(a), ops.log_softmax(a, 0)], X),
    "norms": (lambda a, w: [ops.layer_norm(a, w, w), ops.rms_norm(a, w)], X, values(4)),
    "l2 norm": (lambda a: a / ops.maximum(ops.vector_norm(a, 2, 1, True), 1e-6), X),
    "group norm": (lambda a: ops.group_norm(a, 2), values(2, 4, 3)),
    "linear": (ops.linear, values(2, 3, 4), values(5, 4), values(5)),
    "batched matmul": (ops.matmul, values(2, 1, 3, 4), values(2, 4, 2)),
    "attention": (lambda q, k, v, m: ops.scaled_dot_product_attention(q, k, v, mask=m), *QKV, values(3, 5)),
    "causal attention": (
        lambda q, k, v: ops.scaled_dot_product_attention(q, k, v, is_causal=True, diagonal=-1),
        *QKV,
    ),
    "conv 1d": convolution((2, 2, 9), (3, 2, 3), stride=2, dilation=2, padding=1),
    "conv 1d with gaps": convolution((1, 2, 11), (2, 2, 2), stride=3, padding=4, padding_after=0),
    "conv 1d, dilated across phases": convolution((1, 1, 17), (2, 1, 4), stride=4, dilation=2, padding=3),
    "conv 1d that reads only padding": convolution((1, 1, 1), (1, 1, 2), stride=2, dilation=3, padding=2),
    "conv 2d": convolution((2, 2, 4, 5), (3, 2, 3, 3), padding=1),
    "conv 2d with strides": convolution((2, 2, 6, 5), (3, 2, 3, 2), stride=2, padding=[1, 0]),
    "conv 2d of patches": convolution((1, 2, 7, 9), (2, 2, 3, 4), stride=[3, 4], padding=[1, 0]),
    "conv 2d in groups": convolution((1, 4, 4, 4), (6, 2, 2, 2), groups=2),
    "conv 2d depthwise": convolution((2, 3, 5, 4), (3, 1, 3, 3), groups=3, stride=2, padding=1),
    "conv 3d": convolution((1, 2, 3, 4, 3), (2, 2, 2, 3, 2), padding=1, stride=[1, 2, 1]),
    "transposed conv 1d": convolution((2, 2, 4), (2, 3, 3), ops.conv_transpose, stride=2, padding=1),
    "transposed conv 2d": convolution((1, 4, 3, 3), (4, 1, 3, 2), ops.conv_transpose, 2, stride=2),
    "transposed conv 3d": convolution((1, 2, 2, 2, 3), (2, 1, 2, 2, 2), ops.conv_transpose),
    "deformable conv": (
        ops.deform_conv,
        *(values(*shape) for shape in [(1, 2, 3, 4), (2, 2, 2, 2), (1, 8, 2, 3), (2,), (1, 4, 2, 3)]),
    ),
    "pools 1d": (
        lambda a: [ops.max_pool(a, 3, stride=1, dilation=2), ops.avg_pool(a, 2), ops.adaptive_avg_pool(a, 3)],
        values(2, 2, 7),
    ),
    "max pool 2d": (lambda a: ops.max_pool(a, 3, stride=2, padding=1, ceil_mode=True), IMAGE),
    "max pool of one channel": (lambda a: ops.max_pool(a, [1, 2]), values(1, 1, 1, 5)),
    "average pool 2d": (
        lambda a: ops.avg_pool(a, [3, 2], stride=2, padding=1, count_include_pad=False),
        IMAGE,
    ),
    "adaptive pool 2d": (lambda a: ops.adaptive_avg_pool(a, [2, 3]), IMAGE),
    "pools 3d": (lambda a: [ops.adaptive_avg_pool(a, [2, 2, 1]), ops.max_pool(a, 2)], VOLUME),
    "interpolate": (
        lambda a: [ops.resize(a, 1, 7, mode=mode) for mode in ("nearest", "linear", "cubic")],
        X,
    ),
    "grid sample": (ops.grid_sample, values(1, 1, 3, 4), values(1, 2, 2, 2, low=-1, high=1)),
    "cross entropy": (lambda a, y: ops.cross_entropy(a, y, ignore_index=1), X, np.array([3, 1, 0])),
    "ctc loss": (
        lambda a, *rest: ops.ctc_loss(ops.log_softmax(a), *rest),
        values(6, 2, 4),
        np.array([[1, 1, 2], [3, 2, 0]]),
        np.array([6, 4]),
        np.array([3, 2]),
    ),
    "dropout": (lambda a: ops.dropout(a, ops.random_key(3), 0.4), X),
    "solvers": (lambda a: ops.solve_triangular(ops.cholesky(a @ a.T), a), X),
}


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_agrees_with_finite_differences(name):
    gradients = check_gradients(*CASES[name])
    assert any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize("name", ["activations", "norms", "embedding", "conv 2d with strides", "attention"])
def test_a_gradient_can_be_differentiated(name):
    function, *arguments = CASES[name]

    def squares(*xs):
        results = function(*xs)
        return sum(ops.sum(y * y) for y in (results if isinstance(results, list) else [results])) / 100

    check_gradients(kiln.grad(squares), *arguments)


@pytest.mark.parametrize("size", [1, 3])
def test_a_free_size_may_turn_out_to_be_broadcast(size):
    specs = TensorSpec("float64", ("m", 2)), TensorSpec("float64", ("n", 2))
    check_gradients(lambda a, b: a * b, values(size, 2), values(3, 2, seed=1), specs=specs)


def test_windows_over_free_sizes():
    def network(x, w):
        y = ops.conv(x, w, stride=2, padding=1)
        return [ops.max_pool(y, 2), ops.avg_pool(x, 2, stride=1)]

    specs = TensorSpec("float64", ("batch", 2, "height", 5)), TensorSpec("float64", (2, 2, 3, 3))
    check_gradients(network, values(2, 2, 4, 5), values(2, 2, 3, 3), specs=specs)


def test_sizes_that_depend_on_data():
    check_gradients(lambda a: ops.masked_select(a * a, a > 0), X)


def test_a_cast_gives_its_gradient_the_arguments_type():
    gradient = kiln.jit(kiln.grad(lambda x: ops.sum(x.astype(np.float32) * 3)))(np.ones(2, np.float16))
    np.testing.assert_array_equal(gradient, np.full(2, 3, np.float16), strict=True)

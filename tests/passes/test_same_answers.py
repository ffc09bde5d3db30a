"""Each rewrite and kernel family against the graph as written, element by element, on hostile numbers.

PyTorch in f64 is the reference. An outlier may change only the results that it changes there, and what is
exact there must be exact.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import pytest

import kiln
from kiln import ops

torch = pytest.importorskip("torch")

from tests.python.modules import Function  # noqa: E402

F = torch.nn.functional

OUTLIERS = [np.inf, -np.inf, np.nan, 1e18, -1e9, -9999]


@dataclasses.dataclass
class Case:
    """`write` takes `kiln.ops` or `Torch`, then the data, then the weights."""

    write: Callable
    data: list[tuple[int, ...]]
    weights: list[tuple[int, ...]] = dataclasses.field(default_factory=list)
    primitive: str = ""  # what the passes must write, or the case would miss its fast path
    is_exact: bool = False  # on small integers
    # The frameworks disagree on whether an infinite weight meets the padding, and turns its zeros into NaN.
    has_finite_weights: bool = False


class Torch:
    """The ops that the cases use, in their plainest form."""

    def __getattr__(self, name):
        return getattr(torch, name)

    @staticmethod
    def conv(x, w, **options):
        return F.conv2d(x, w, **options)

    @staticmethod
    def conv_transpose(x, w, **options):
        return F.conv_transpose2d(x, w, **options)

    max_pool, avg_pool, adaptive_avg_pool = map(
        staticmethod, (F.max_pool2d, F.avg_pool2d, F.adaptive_avg_pool2d)
    )


def written_norm(o, x, *, centred):
    d = x - o.mean(x, -1, True) if centred else x
    return d / o.sqrt(o.mean(d * d, -1, True) + 1e-5)


def written_softmax(o, x):
    powers = o.exp(x - o.amax(x, -1, True))
    return powers / o.sum(powers, -1, True)


def written_attention(o, q, k, v, *biases):
    scores = q @ o.transpose(k, -1, -2) * 0.17
    for bias in biases:
        scores = scores + bias
    return o.softmax(scores, -1) @ v


def convolution(image, weight, primitive="", **options):
    return Case(lambda o, x, w: o.conv(x, w, **options), [image], [weight], primitive, is_exact=True)


def transposed(size, **options):
    shapes = [(1, 6, 5, 4)], [(6, 3, *size)]
    return Case(
        lambda o, x, w: o.conv_transpose(x, w, **options), *shapes, is_exact=True, has_finite_weights=True
    )


CASES = {
    "winograd 4x4": convolution((2, 40, 17, 22), (37, 40, 3, 3), "tile=[4,4]", padding=1),
    "winograd 3x3": convolution((1, 64, 9, 9), (64, 64, 3, 3), "tile=[3,3]", padding=1),
    "winograd 2x2": convolution((1, 96, 6, 4), (96, 96, 3, 3), "tile=[2,2]", padding=1),
    "winograd, unevenly padded": convolution((1, 48, 19, 17), (48, 48, 3, 3), "= winograd", padding=(0, 2)),
    "thin convolution": convolution((1, 3, 9, 9), (5, 3, 3, 3), padding=1, stride=2),
    "convolution in groups": convolution((1, 40, 6, 7), (10, 20, 3, 2), padding=1, dilation=2, groups=2),
    "depthwise convolution": dataclasses.replace(
        convolution((1, 19, 7, 11), (19, 1, 3, 3), padding=1, groups=19), has_finite_weights=True
    ),
    "transposed, size 3 by stride 2": transposed((3, 3), stride=2, padding=1),
    "transposed, shorter than its stride": transposed((2, 5), stride=3, groups=2),
    "transposed and dilated": transposed((3, 2), stride=2, dilation=(3, 1)),
    "pools": Case(lambda o, x: o.max_pool(x, 3, stride=2) + o.avg_pool(x, 3, stride=2), [(1, 19, 9, 11)]),
    "matmul": Case(lambda o, x, w: x @ w, [(7, 33)], [(33, 19)], is_exact=True),
    "matmul, scaled and shifted": Case(
        lambda o, x, w, b, s, t: (x @ w + b) * s + t, [(5, 20)], [(20, 9), (9,), (9,), (9,)], is_exact=True
    ),
    "gradient of a weight": Case(
        lambda o, x, y: o.transpose(x, 0, 1) @ y, [(2304, 17), (2304, 5)], is_exact=True
    ),
    "adaptive pool": Case(lambda o, x: o.adaptive_avg_pool(x, (3, 4)), [(1, 5, 9, 11)]),
    "hoisted slice": Case(lambda o, x, w: o.softmax(x @ w, -1)[:, 2], [(2, 4, 9)], [(9, 9)]),
    "neutral operands": Case(
        lambda o, x: (x * 0 + (x - x)) + (x * 1 - 0) / 4 + x**1, [(5, 7)], is_exact=True
    ),
    "powers": Case(lambda o, x: o.concat([x**2, x**-1, x**0, o.abs(x) ** 0.5], 0), [(5, 7)]),
    "sums": Case(lambda o, x: o.sum(x, 0, True) + o.sum(x, 1, True), [(9, 37)], is_exact=True),
    "extremes": Case(lambda o, x: o.amax(x, 0, True) + o.amin(x, 1, True), [(9, 37)], is_exact=True),
    "running sums": Case(
        lambda o, x: o.concat([o.cumsum(x, 0), o.cumsum(x, 1)], 0), [(9, 37)], is_exact=True
    ),
    "running products": Case(lambda o, x: o.cumprod(x, 1), [(9, 13)]),
    "layer norm": Case(lambda o, x: written_norm(o, x, centred=True), [(5, 37)], primitive="= normalize"),
    "rms norm": Case(lambda o, x: written_norm(o, x, centred=False), [(5, 37)], primitive="= normalize"),
    "softmax": Case(written_softmax, [(5, 37)], primitive="= softmax"),
    "attention": Case(
        written_attention, [(2, 19, 8), (2, 21, 8), (2, 21, 5), (19, 21), (2, 1, 21)], primitive="= attention"
    ),
    "attention of a few queries": Case(
        written_attention, [(2, 3, 16), (2, 70, 16), (2, 70, 16)], primitive="= attention"
    ),
}


def as_written(case, arrays):
    return case.write(Torch(), *(torch.tensor(array, dtype=torch.float64) for array in arrays)).numpy()


def ways_to_give(data, weights):
    """The inputs and the constants: weights are constants in inference, and inputs in training."""
    return [(data, weights), (data + weights, [])] if weights else [(data, [])]


def with_constants(case, constants):
    return lambda *inputs: case.write(ops, *inputs, *map(ops.constant, constants))


def compiled(case, inputs, constants, target):
    return kiln.compile(with_constants(case, constants), tuple(inputs), target=target)


def assert_same(actual, expected, clean):
    """An element may err by a share of itself and of an ordinary result, but not of an outlier elsewhere."""
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-5 * np.sqrt(np.mean(clean**2)))


def floats(random, shapes):
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def outliers(case, *, is_weight):
    return [value for value in OUTLIERS if np.isfinite(value) or not (is_weight and case.has_finite_weights)]


def with_outlier(random, arrays, which, value):
    spoiled = arrays[which].copy()
    spoiled.flat[random.integers(spoiled.size)] = value
    return [*arrays[:which], spoiled, *arrays[which + 1 :]]


@pytest.fixture(params=["x86-64-v2", "host"])
def target(request):
    return request.param


@pytest.mark.parametrize("name", CASES)
def test_an_outlier_reaches_only_what_depends_on_it(name, target):
    case, random = CASES[name], np.random.default_rng(0)
    data, weights = floats(random, case.data), floats(random, case.weights)
    clean = as_written(case, data + weights)
    for inputs, constants in ways_to_give(data, weights):
        model = compiled(case, inputs, constants, target)
        assert_same(model(*inputs), clean, clean)
        for which in range(len(inputs)):
            for value in outliers(case, is_weight=which >= len(data)) * 2:
                spoiled = with_outlier(random, inputs, which, value)
                assert_same(model(*spoiled), as_written(case, spoiled + constants), clean)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.primitive])
def test_the_cases_take_their_fast_paths(name, build, output_of, tmp_path):
    case, random = CASES[name], np.random.default_rng(0)
    data, weights = floats(random, case.data), floats(random, case.weights)
    kiln.capture(with_constants(case, weights), tuple(data)).save(tmp_path / "case.kir")
    assert case.primitive in output_of(build / "bin/kiln", "opt", tmp_path / "case.kir")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.weights])
def test_a_huge_constant_reaches_only_what_depends_on_it(name):
    case, random = CASES[name], np.random.default_rng(1)
    data, weights = [np.maximum(x, 0) for x in floats(random, case.data)], floats(random, case.weights)
    for value in outliers(case, is_weight=True)[::2]:
        spoiled = with_outlier(random, weights, 0, value)
        actual = compiled(case, data, spoiled, "host")(*data)
        assert_same(actual, as_written(case, data + spoiled), as_written(case, data + weights))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.is_exact])
def test_integers_and_masks_stay_exact(name):
    case, random = CASES[name], np.random.default_rng(2)
    for reach in 2, 300:
        weights = [np.float32(random.integers(-reach, reach, shape) / 4) for shape in case.weights]
        counts = [np.float32(random.integers(-9, 9, shape)) for shape in case.data]
        masks = [np.float32(random.random(shape) < 0.3) for shape in case.data]
        for inputs, constants in ways_to_give(counts, weights):
            model = compiled(case, inputs, constants, "host")
            for data in counts, masks:
                actual = model(*data, *inputs[len(data) :])
                np.testing.assert_array_equal(actual, as_written(case, data + weights))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x.std(1), torch.tensor([[-9999.9] * 7, [1e20, *range(6)]])),
        (lambda x: torch.addmm(x, x, x, alpha=1e-3), torch.tensor([[900, 800], [700, -600]]).half()),
    ],
    ids=["std", "addmm"],
)
def test_what_pytorch_computes_in_a_wider_type(function, x):
    actual = kiln.compile(Function(function), (x,), target="host")(x)
    np.testing.assert_allclose(actual, function(x), rtol=1e-3)

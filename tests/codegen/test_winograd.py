"""What the fall-back of Winograd's method keeps exact, and what it keeps apart."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import kiln
from kiln import ops

CHANNELS = 48
IMAGES = kiln.TensorSpec("float32", ("batch", CHANNELS, "height", "width"))


def direct(x, weight):
    windows = sliding_window_view(np.pad(np.float64(x), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, np.float64(weight), optimize=True)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.fixture(scope="module", params=["x86-64-v2", "x86-64-v3", "host"])
def convolve(request):
    """The filter is an input, so only the guards at run time stand between it and the fast path."""
    filters = kiln.TensorSpec("float32", (CHANNELS, CHANNELS, 3, 3))
    return kiln.compile(lambda x, w: ops.conv(x, w, padding=1), (IMAGES, filters), target=request.param)


@pytest.fixture
def weight():
    return normal(CHANNELS, CHANNELS, 3, 3, seed=1) / 20


def test_ordinary_activations_take_the_fast_path(convolve, weight):
    """Only there does a result move, in its last bits, with a pixel that is outside its window."""
    x = np.maximum(normal(1, CHANNELS, 16, 16), 0)
    before = convolve(x, weight)
    x[..., 3::4, 3::4] *= 1.5
    assert (convolve(x, weight) != before)[..., 1::4, 1::4].any(axis=1).all()


@pytest.mark.parametrize("channels", [16, CHANNELS])
def test_zeros_that_were_padded_beforehand_keep_the_edges_on_the_fast_path(channels):
    x, weight = normal(1, channels, 40, 40), normal(64, channels, 3, 3, seed=1) / 20
    model = kiln.compile(
        lambda x: ops.conv(ops.pad(x, [0, 0, 1, 1], [0, 0, 1, 1], 0), weight), (x,), target="host"
    )
    before = model(x)
    np.testing.assert_allclose(before, direct(x, weight), rtol=1e-5, atol=2e-5)
    x[..., 3, 3] *= 1.5
    assert (model(x) != before)[..., 1, 1].any()


def test_a_hole_gives_zeros_at_any_size_and_scale(convolve, weight):
    random = np.random.default_rng(2)
    for trial in range(30):
        height, width = random.integers(1, 14, 2)
        x = normal(1, CHANNELS, height, width) * np.float32([1, 1e-25, 1e25][trial % 3])
        top, left = random.integers(0, [height, width])
        x[..., top : top + random.integers(2, 7), left : left + random.integers(2, 7)] = 0
        actual, expected = convolve(x, weight), direct(x, weight)
        np.testing.assert_array_equal(actual[expected == 0], 0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * abs(expected).max())


def test_columns_that_copy_or_count_are_exact_beside_others(convolve, weight):
    weight[3], weight[20] = 0, 1
    weight[3, 5, 0, 2] = 1
    x = normal(1, CHANNELS, 9, 10)
    np.testing.assert_array_equal(convolve(x, weight)[:, 3], direct(x, weight)[:, 3])
    x = np.round(x * 20000)
    np.testing.assert_array_equal(convolve(x, weight)[:, 20], direct(x, weight)[:, 20])


def test_a_masked_filter_sees_nothing_of_the_future(convolve, weight):
    weight[..., 2, :] = weight[..., 1, 1:] = 0
    x = normal(1, CHANNELS, 8, 8)
    before = convolve(x, weight)
    x[..., 6:, :] = normal(CHANNELS, 2, 8, seed=3)
    np.testing.assert_array_equal(convolve(x, weight)[..., :6, :], before[..., :6, :])


def test_a_channel_of_large_numbers_hides_no_outlier(convolve, weight):
    x = normal(1, CHANNELS, 8, 8)
    x[:, 0] *= 1e7
    weight[:, 0] /= 1e7
    x[0, 9, 2, 2] = -99999
    np.testing.assert_allclose(convolve(x, weight), direct(x, weight), rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("no_data", [-9999, 1e7])
@pytest.mark.parametrize("channels", [[3], [0, 1, 2]])
def test_no_data_under_a_zero_tap_reaches_no_output(convolve, weight, no_data, channels):
    x = normal(1, CHANNELS, 24, 24)
    is_missing = normal(24, 24, seed=4) < 0.5
    for channel in channels:
        x[0, channel, is_missing] = no_data
        weight[:, channel] *= np.pad([[1]], 1)
    np.testing.assert_allclose(
        convolve(x, weight)[..., ~is_missing], direct(x, weight)[..., ~is_missing], rtol=1e-5, atol=2e-5
    )


def test_the_largest_float_does_not_overflow_in_a_transform(convolve, weight):
    x = normal(1, CHANNELS, 8, 8)
    x[0, 9, 2, 2] = np.finfo("float32").min
    np.testing.assert_allclose(convolve(x, weight), direct(x, weight), rtol=1e-5, atol=2e-5)


def test_neither_other_images_nor_threads_change_a_bit(convolve, weight):
    x = normal(3, CHANNELS, 21, 18)
    alone = convolve(x[1:2], weight)
    x[0, :, 7, 7], x[2, 0, ::5, ::5] = np.nan, 1e20
    together = convolve.new_context(threads=1)(x, weight)
    np.testing.assert_array_equal(together[1:2], alone)
    np.testing.assert_array_equal(convolve.new_context(threads=3)(x, weight), together)


def test_the_fall_back_runs_on_slices_of_a_streamed_filter():
    x, weight = normal(1, 256, 8, 8), normal(512, 256, 3, 3, seed=1) / 50
    x[0, 0, 1, 1] = 1e20
    model = kiln.compile(lambda x: ops.conv(x, weight, padding=1), (x,), target="host", memory_budget="3MiB")
    np.testing.assert_allclose(model(x), direct(x, weight), rtol=1e-5, atol=3e-5)

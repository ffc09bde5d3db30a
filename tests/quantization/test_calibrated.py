"""Formats that the user chooses, and that samples improve: int8, and blocks."""

import numpy as np
import pytest

import kiln
from kiln import ops
from tests.quantization.blocks import error_of
from tests.quantization.layers import LAYERS, convolution, normal, prepared

ONLY_IN_BYTES = {
    "grouped": convolution("[1,40,9,n]", "[36,10,3,3]", "group=4, pads=[1,1,1,1]"),
    "depthwise": convolution("[1,43,9,n]", "[43,1,5,5]", "group=43, pads=[2,2,2,2]"),
    "wide_window": convolution("[1,5,12,n]", "[7,5,9,9]", "pads=[4,4,4,4]"),
}


@pytest.mark.parametrize("name", LAYERS | ONLY_IN_BYTES)
def test_each_kind_of_product_runs_in_int8(tmp_path, name):
    path, calls = prepared((LAYERS | ONLY_IN_BYTES)[name], tmp_path)
    samples = [normal(*calls[-1].inputs["x"].shape) for _ in range(4)]
    compiled = kiln.compile(path, precision="int8", calibration=samples, target="host")
    for call in calls:
        assert 2e-3 < error_of(compiled(call.inputs), call.expected["y"]) < 4e-2


def with_outliers(rows):
    """As in a transformer: a few channels are very large, or far from zero, and weigh little."""
    x = normal(rows, 256)
    x[:, :3] *= 100
    x[:, 3:5] += 300
    return x


WEIGHTS = normal(256, 64) * np.where(np.arange(256) < 5, 0.01, 1).astype("f")[:, None]


def layer(x):
    return x @ ops.constant(WEIGHTS)


def test_outliers_move_into_the_weights(target):
    x = with_outliers(50)
    step = np.abs(x).max(1, keepdims=True) / 127
    assert error_of((x / step).round() * step @ WEIGHTS, x @ WEIGHTS) > 0.3
    compiled = kiln.compile(layer, (x,), precision="int8", calibration=[with_outliers(50)], target=target)
    assert error_of(compiled(x), x @ WEIGHTS) < 1.3e-2


def test_a_step_for_each_row_follows_inputs_far_beyond_the_samples_and_keeps_a_nan():
    x = 1000 * with_outliers(6)
    compiled = kiln.compile(layer, (x,), precision="int8", calibration=[with_outliers(6) for _ in range(9)])
    x[4, 9] = np.nan
    actual = compiled(x)
    assert np.isnan(actual[4]).all()
    assert error_of(actual[:4], x[:4] @ WEIGHTS) < 0.15


def test_channels_of_an_image_get_steps_of_their_own():
    sizes = np.float32(np.geomspace(0.1, 3, 32))[:, None, None]
    w = normal(32, 1, 3, 3)

    def convolve(x):
        return ops.conv(x, ops.constant(w), padding=[1], groups=32)

    x, *samples = (normal(1, 32, 12, 12) * sizes for _ in range(7))
    actual = kiln.compile(convolve, (x,), precision="int8", calibration=samples)(x)
    assert error_of(actual / sizes, kiln.jit(convolve)(x) / sizes) < 0.1


@pytest.mark.parametrize("blocks", ["q4_0", "q4_K", "q2_K"])
def test_blocks_spare_the_weights_of_large_channels(blocks):
    sizes, w = np.where(np.arange(256) % 16 == 0, 6, 1).astype("f"), normal(256, 64)
    x = normal(200, 256) * sizes
    plain, weighed = (
        error_of(
            kiln.compile(lambda x: x @ ops.constant(w), (x,), quantize=blocks, calibration=samples)(x), x @ w
        )
        for samples in (None, [normal(200, 256) * sizes])
    )
    assert weighed < 0.9 * plain


def test_a_tied_table_is_still_stored_once(tmp_path):
    table, ids = normal(2048, 256), np.arange(0, 2048, 9)

    def tied(ids):
        return ops.linear(
            ops.embedding(ids, ops.constant(table)) @ ops.constant(table[:256]), ops.constant(table)
        )

    sizes = []
    for samples in (None, [ids]):
        kiln.compile(tied, (ids,), quantize="q4_0", calibration=samples).save(tmp_path / "m.kiln")
        sizes.append((tmp_path / "m.kiln").stat().st_size)
    assert sizes[1] < sizes[0] + table.size / 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int8"}, "int8 needs real inputs"),
        ({"calibration": [normal(2, 256)]}, "calibration has no effect"),
        ({"precision": "i16", "calibration": [normal(2, 256)]}, "calibration has no effect"),
        ({"format": {"nowhere": "i16"}}, "unknown product 'nowhere'; expected one of "),
        ({"format": {"nowhere": "f16"}}, "expected one of f32, bf16, i16, int8, q4_0"),
        ({"channels": {"a": {"scales": [1e9], "centres": [0]}}}, "whole numbers from -800 to 800"),
        ({"channels": {"a": {"scales": [1]}}}, "not what a calibration wrote"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(kiln.CompileError, match=message):
        kiln.compile(layer, (normal(2, 256),), **options)

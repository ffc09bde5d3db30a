"""--precision i16."""

import numpy as np
import pytest

import kiln
from kiln import ops
from tests.quantization.blocks import error_of
from tests.quantization.layers import LAYERS, normal, prepared

ROWS = kiln.TensorSpec("float32", ("n", 96))


def in_i16(function, *examples, **options):
    return kiln.compile(function, examples, **{"precision": "i16", "target": "host", **options})


@pytest.mark.parametrize("name", LAYERS)
def test_each_kind_of_product_is_rounded_a_little(tmp_path, name):
    path, calls = prepared(LAYERS[name], tmp_path)
    compiled = kiln.compile(path, precision="i16", target="host")
    most = {"deep": 1.5e-3, "winograd": 2e-3}.get(name, 3e-4)
    for call in calls:
        assert 2e-5 < error_of(compiled(call.inputs), call.expected["y"]) < most


def test_no_sum_overflows_where_rows_and_columns_are_parallel(target):
    w = np.stack([np.ones(4096), np.eye(4096)[7], np.sign(normal(4096)), *normal(13, 4096)], 1).astype("f")
    x = np.concatenate([w.T, -w.T])
    actual = in_i16(lambda x: x @ ops.constant(w), x, target=target)(x)
    lengths = np.linalg.norm(w, axis=0)
    np.testing.assert_allclose(
        actual / lengths / np.tile(lengths, 2)[:, None],
        (x @ w) / lengths / np.tile(lengths, 2)[:, None],
        atol=2e-3,
    )


def test_a_row_of_any_size_keeps_its_digits(target):
    w, sizes = normal(96, 40), np.float32([1e-33, 1e-22, 1e-15, 1, 1e17, 1e19, 1e35, 0])[:, None]
    x = normal(8, 96) * sizes
    actual = in_i16(lambda x: x @ ops.constant(w), x, target=target)(x)
    assert all(error_of(got, row.astype(float) @ w) < 5e-4 for got, row in zip(actual[:-1], x, strict=False))
    np.testing.assert_array_equal(actual[-1], 0)


@pytest.mark.parametrize(
    "before", [lambda x: x, ops.relu, lambda x: ops.rms_norm(x)], ids=["plain", "map", "norm"]
)
def test_a_nan_or_an_infinity_spoils_only_its_own_row(before):
    w, clean = normal(96, 40), normal(11, 96)
    x = clean.copy()
    x[2, 5], x[7, 95], x[8] = np.nan, np.inf, 1e30
    compiled = in_i16(lambda x: before(x) @ ops.constant(w), ROWS)
    actual, others = compiled(x), [0, 1, 3, 4, 5, 6, 9, 10]
    assert np.isnan(actual[[2, 7]]).all()
    np.testing.assert_array_equal(actual[others], compiled(clean)[others])
    np.testing.assert_array_equal(actual[others], compiled(clean[others]))


@pytest.mark.parametrize("stride", [1, 2])
def test_a_nan_in_an_image_reaches_only_the_windows_that_hold_it(stride):
    x, w = normal(1, 64, 24, 24), normal(64, 64, 3, 3)
    x[0, 3, 9, 13] = np.nan

    def convolve(x):
        return ops.conv(x, ops.constant(w), stride=[stride], padding=[1])

    actual, expected = in_i16(convolve, x)(x), kiln.jit(convolve)(x)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    assert error_of(np.nan_to_num(actual), np.nan_to_num(expected)) < 2e-3


def attention_in_numpy(q, k, v, mask):
    scores = q.astype(float) @ k.mT / np.sqrt(q.shape[-1]) + mask
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_at_any_length(target, is_causal):
    def attend(q, k, v):
        return ops.scaled_dot_product_attention(q, k, v, is_causal=is_causal)

    spec = [kiln.TensorSpec("float32", (1, 2, "n", width)) for width in (34, 34, 21)]
    compiled = in_i16(attend, *spec, target=target)
    for n in (9, 33, 130, 401):
        q, k, v = 2 * normal(1, 2, n, 34), normal(1, 2, n, 34), normal(1, 2, n, 21) + 3
        mask = np.triu(np.full((n, n), -np.inf), 1) if is_causal else 0
        assert 1e-5 < error_of(compiled(q, k, v), attention_in_numpy(q, k, v, mask)) < 5e-4


def test_a_sink_takes_no_digits_from_the_other_keys_and_a_mask_holds():
    q, k, v = normal(1, 1, 40, 32), normal(1, 1, 1000, 32), normal(1, 1, 1000, 32) + 1
    mask = np.zeros((40, 1000), np.float32)
    mask[:, 0], v[..., 0, :], mask[:, 700:] = 11, 0, -np.inf
    q[..., 5, 3] = np.nan
    actual = in_i16(lambda q, k, v, m: ops.scaled_dot_product_attention(q, k, v, mask=m), q, k, v, mask)(
        q, k, v, mask
    )
    expected = attention_in_numpy(q, k, v, mask)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    assert error_of(np.nan_to_num(actual), np.nan_to_num(expected)) < 5e-2


@pytest.mark.parametrize(
    ("name", "maker"), [("after_a_norm", "normalize"), ("separable", "conv"), ("winograd", "winograd_input")]
)
def test_the_kernel_that_makes_whole_rows_rounds_them(command, tmp_path, name, maker):
    path, _ = prepared(LAYERS[name], tmp_path)
    kernels = command("opt", path, "--precision=i16", "--elide-constants").split("= fused")
    assert [f"= {maker} " in kernel for kernel in kernels if "= round_rows " in kernel] == [True]


def test_two_inputs_halves_and_loops():
    a, b, w = normal(3, 300, 40), normal(3, 40, 30), normal(96, 96) / 10
    assert 2e-5 < error_of(in_i16(lambda a, b: a @ ops.tanh(b), a, b)(a, b), a @ np.tanh(b)) < 3e-4
    x = normal(5, 96)
    halves = in_i16(lambda x: x @ ops.constant(w.astype("f2")), x.astype("f2"))(x.astype("f2"))
    assert halves.dtype == np.float16
    assert error_of(halves, x @ w) < 1e-3

    def twice(x):
        outside = ops.constant(w)
        return ops.repeat(2, lambda _, carried: [carried[0] @ outside], [x])[0]

    looped = in_i16(twice, x)
    assert 2e-5 < error_of(looped(x), x @ w @ w) < 3e-4


def test_the_bits_depend_on_neither_threads_nor_a_budget():
    x, w = normal(70, 1024), normal(1024, 2000)
    first, *others = (
        in_i16(lambda x: x @ ops.constant(w), x, **more)(x)
        for more in ({"threads": 1}, {"threads": 3}, {"memory_budget": "2MiB"})
    )
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.parametrize("name", ["after_a_norm", "winograd"])
def test_verify_and_what_opt_saves(command, tmp_path, name):
    path, calls = prepared(LAYERS[name], tmp_path)
    assert "\ni16 " in command("verify", path, "--precision=i16", "--target=host")
    command("opt", path, "--precision=i16", "-o", tmp_path / "optimised.kir")
    again = kiln.compile(tmp_path / "optimised.kir", target="host")
    np.testing.assert_array_equal(
        again(calls[-1].inputs), kiln.compile(path, precision="i16", target="host")(calls[-1].inputs)
    )

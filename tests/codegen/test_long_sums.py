"""Sums of millions of f32 terms. One running f32 sum of 2^20 tenths would be 1% off."""

import numpy as np
import pytest

import kiln
from kiln import ops

TERMS = 2**20


def tenths(*shape):
    return np.full(shape, 0.1, np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def attend(q, k, v):
    return ops.scaled_dot_product_attention(q, k, v) * TERMS


SUMS = {
    "matmul": (ops.matmul, lambda: (tenths(2, TERMS), ones(TERMS, 1))),
    "long filter": (ops.conv, lambda: (tenths(1, 1, TERMS + 1), ones(1, 1, TERMS))),
    "wide filter": (ops.conv, lambda: (tenths(1, 2, 512, 1025), ones(1, 2, 512, 1024))),
    "deep, padded filter": (
        lambda x, w: ops.conv(x, w, padding=1),
        lambda: (tenths(1, TERMS // 2, 2), ones(1, TERMS // 2, 3)),
    ),
    "depthwise filter": (
        lambda x, w: ops.conv(x, w, groups=2),
        lambda: (tenths(1, 2, TERMS), ones(2, 1, TERMS)),
    ),
    "pool": (lambda x: ops.avg_pool(x, 1024) * TERMS, lambda: (tenths(1, 2, 1024, 1024),)),
    "running sum along rows": (lambda x: ops.cumsum(x, 1)[:, -1], lambda: (tenths(2, TERMS),)),
    "running sum across rows": (lambda x: ops.cumsum(x, 0)[-1], lambda: (tenths(TERMS, 2),)),
    "running sum of logarithms": (
        lambda x: ops.exp(ops.logcumsumexp(ops.log(x), 0)[-1]),
        lambda: (tenths(TERMS, 2),),
    ),
    "attention": (attend, lambda: (ones(9, 1), ones(TERMS, 1), tenths(TERMS, 2))),
    "attention of a few queries": (attend, lambda: (ones(1, 16), ones(TERMS, 16), tenths(TERMS, 16))),
    "blocks": (
        lambda x: (
            ops.linear(
                x, ops.dequantize_blocks(ops.quantize_blocks(ops.constant(-8 * ones(1, TERMS)), "q4_0"))
            )
            / -8
        ),
        lambda: (tenths(1, TERMS),),
    ),
}


@pytest.mark.parametrize("name", SUMS)
def test_a_million_tenths(name):
    function, make_inputs = SUMS[name]
    np.testing.assert_allclose(kiln.jit(function)(*make_inputs()), TERMS / 10, rtol=2e-5)


def test_a_free_depth_gives_the_bits_of_a_fixed_one():
    random = np.random.default_rng(0)
    specs = kiln.TensorSpec("float32", (7, "depth")), kiln.TensorSpec("float32", ("depth", 19))
    free = kiln.compile(lambda a, b: a @ b, specs, target="host")
    for depth in 0, 3, 8192, 8193, 10243:
        a, b = random.random((7, depth), np.float32), random.random((depth, 19), np.float32)
        np.testing.assert_array_equal(
            free(a, b), kiln.compile(lambda a, b: a @ b, (a, b), target="host")(a, b)
        )
        np.testing.assert_allclose(free(a, b), np.float64(a) @ b, rtol=1e-5)


@pytest.mark.parametrize(("queries", "is_causal"), [(2, False), (21, False), (21, True)])
def test_attention_rescales_the_earlier_runs_of_keys(queries, is_causal):
    random, keys = np.random.default_rng(0), 70000
    q, k, v = (random.standard_normal((rows, 16), np.float32) for rows in (queries, keys, keys))
    k *= np.linspace(0.5, 2, keys, dtype=np.float32)[:, None]  # so that the largest score keeps rising
    specs = q, *[kiln.TensorSpec("float32", ("keys", 16))] * 2
    model = kiln.compile(
        lambda q, k, v: ops.scaled_dot_product_attention(q, k, v, is_causal=is_causal, diagonal=50000),
        specs,
        target="host",
    )
    for count in 100, keys:
        weights = np.exp(np.float64(q) @ k[:count].T / 4)
        weights = np.tril(weights, 50000) if is_causal else weights
        expected = weights / weights.sum(-1, keepdims=True) @ v[:count]
        np.testing.assert_allclose(model(q, k[:count], v[:count]), expected, rtol=0, atol=1e-5)

"""Attention as a language model decodes: the family for a few queries, against NumPy."""

import numpy as np
import pytest

import kiln
from kiln import ops


@pytest.mark.parametrize("target", ["x86-64-v2", "host"])
@pytest.mark.parametrize(("queries", "depth", "width"), [(1, 64, 64), (3, 32, 80), (4, 16, 48), (7, 128, 16)])
def test_any_number_of_keys(target, queries, depth, width):
    random = np.random.default_rng(0)
    specs = [
        kiln.TensorSpec("float32", (2, *shape))
        for shape in ((queries, depth), ("keys", depth), ("keys", width))
    ]
    attend = kiln.compile(
        lambda q, k, v: ops.scaled_dot_product_attention(q, k, v) + 1, tuple(specs), target=target
    )
    for keys in 0, 1, 5, 64, 65, 300:
        q, k, v = (
            random.standard_normal((2, *s), np.float32)
            for s in ((queries, depth), (keys, depth), (keys, width))
        )
        k *= np.linspace(1, 6, keys, dtype=np.float32)[:, None]  # so that the largest score keeps rising
        q[1, 0, 0] = np.nan
        weights = np.exp(q.astype(np.float64) @ k.mT / np.sqrt(depth))
        expected = weights / weights.sum(-1, keepdims=True) @ v + 1
        np.testing.assert_allclose(attend(q, k, v), expected, rtol=0, atol=3e-5)


@pytest.mark.parametrize("target", ["x86-64-v2", "host"])
@pytest.mark.parametrize("hiding", ["bias", "boolean", "causal"])
def test_masks_with_any_number_of_queries(target, hiding):
    random = np.random.default_rng(0)
    shapes = [("queries", 32), ("keys", 32), ("keys", 48), ("queries", "keys")]
    specs = tuple(kiln.TensorSpec("float32", (2, *shape)) for shape in shapes)

    def attention(q, k, v, bias):
        if hiding == "causal":
            return ops.scaled_dot_product_attention(q, k, v, is_causal=True, diagonal=k.shape[1] - q.shape[1])
        return ops.scaled_dot_product_attention(q, k, v, mask=bias if hiding == "bias" else bias > -np.inf)

    attend = kiln.compile(attention, specs, target=target)
    for queries, keys in (1, 1), (1, 131), (2, 9), (3, 64), (4, 70), (11, 65):
        sizes = {"queries": queries, "keys": keys}
        q, k, v, bias = (
            random.standard_normal([2, *(sizes.get(n, n) for n in s)], np.float32) for s in shapes
        )
        bias[bias < -0.5], bias[0, 0], bias[1, :, : keys - 2] = -np.inf, -np.inf, -np.inf
        factors = {
            "bias": np.exp(bias),
            "boolean": bias > -np.inf,
            "causal": np.tri(queries, keys, keys - queries),
        }[hiding]
        weights = np.exp(q.astype(np.float64) @ k.mT / np.sqrt(32)) * factors
        expected = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v
        np.testing.assert_allclose(attend(q, k, v, bias), expected, rtol=0, atol=1e-5)

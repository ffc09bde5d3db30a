"""Windows, soft caps and sinks, with their gradients, against PyTorch."""

import numpy as np
import pytest

import kiln
from kiln import ops

torch = pytest.importorskip("torch")

VARIANTS = [
    {"window": 1},
    {"window": 37},
    {"softcap": 1.5},
    {"sinks": True},
    {"window": 5, "softcap": 2.0, "sinks": True},
]


def expected_attention(query, key, value, scores_of_sinks, window=None, softcap=None, sinks=False):
    key, value = key.repeat_interleave(2, 0), value.repeat_interleave(2, 0)
    scores = query @ key.mT / query.shape[-1] ** 0.5
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    queries, keys = scores.shape[-2:]
    ages = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    scores = scores.masked_fill((ages < 0) | (ages >= (window or keys)), -torch.inf)
    if sinks:
        scores = torch.cat([scores, scores_of_sinks[:, None, None].expand(-1, queries, 1)], -1)
    return scores.softmax(-1)[..., :keys] @ value


def attention(query, key, value, scores_of_sinks, sinks=False, **options):
    diagonal = key.shape[1] - query.shape[1]
    return ops.scaled_dot_product_attention(
        query,
        key,
        value,
        is_causal=True,
        diagonal=diagonal,
        sinks=scores_of_sinks if sinks else None,
        **options,
    )


def operands(queries, keys):
    random = np.random.default_rng(keys)
    shapes = [(4, queries, 32), (2, keys, 32), (2, keys, 16), (4,)]
    return [2 * random.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize("target", ["x86-64-v2", "host"])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_any_number_of_queries_and_keys(target, variant):
    shapes = [(4, "queries", 32), (2, "keys", 32), (2, "keys", 16), (4,)]
    specs = tuple(kiln.TensorSpec("float32", shape) for shape in shapes)
    attend = kiln.compile(lambda q, k, v, s: attention(q, k, v, s, **variant), specs, target=target)
    for queries, keys in (1, 1), (1, 200), (3, 70), (40, 40), (131, 300):
        inputs = operands(queries, keys)
        expected = expected_attention(*(torch.tensor(x).double() for x in inputs), **variant)
        np.testing.assert_allclose(attend(*inputs), expected, rtol=0, atol=3e-5)


@pytest.mark.parametrize("variant", VARIANTS[1:], ids=str)
def test_gradients(variant):
    inputs = operands(9, 45)
    leaves = [torch.tensor(x).double().requires_grad_() for x in inputs]
    loss = expected_attention(*leaves, **variant).square().sum()
    expected = torch.autograd.grad(loss, leaves, materialize_grads=True)

    @kiln.jit
    def gradients(*xs):
        return kiln.grad(lambda xs: ops.sum(attention(*xs, **variant) ** 2))(list(xs))

    for ours, theirs in zip(gradients(*inputs), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-4)


@pytest.mark.parametrize("options", [{"window": 0, "is_causal": True}, {"window": 4}])
def test_a_window_needs_a_size_and_causality(options):
    with pytest.raises(kiln.CompileError, match="a window must be positive, and needs causal attention"):
        kiln.jit(lambda x: ops.scaled_dot_product_attention(x, x, x, **options))(np.ones((2, 2), np.float32))

"""The programs whose files each release keeps, and what NumPy says that they compute.

Kept files go on being checked against these, so add to them and change none.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import kiln
from kiln import ops


def waves(*shape):
    return np.sin(np.arange(np.prod(shape)) * 1.7 + len(shape)).reshape(shape).astype(np.float32)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def batch_of(*shape, dtype="float32"):
    return kiln.TensorSpec(dtype, ("batch", *shape))


def halve(x):
    return x / 2


def network(image):
    features = ops.max_pool(ops.relu(ops.conv(image, waves(4, 2, 3, 3), padding=1)), 2, stride=2)
    tokens = ops.layer_norm(features.reshape(image.shape[0], 4, 4))
    attended = ops.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True)
    return {"scores": ops.softmax(ops.sum(attended, [1]) @ waves(4, 3))}


def check_network(model):
    image = waves(3, 2, 4, 4)
    windows = sliding_window_view(np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    features = np.maximum(np.einsum("nchwij,fcij->nfhw", windows, waves(4, 2, 3, 3)), 0)
    tokens = features.reshape(3, 4, 2, 2, 2, 2).max((3, 5)).reshape(3, 4, 4)
    tokens = (tokens - tokens.mean(-1, keepdims=True)) / np.sqrt(tokens.var(-1, keepdims=True) + 1e-5)
    attended = softmax(np.where(np.tri(4), tokens @ tokens.mT / 2, -np.inf)) @ tokens
    assert_allclose(model(image), softmax(attended.sum(1) @ waves(4, 3)), atol=1e-5)


def indexing(x, positions):
    order = ops.argsort(x)
    return {
        "sums": ops.cumsum(ops.pad(ops.concat([x[:, ::2], x[:, 1:2]], 1), [0, 1], [0, 0], 0), 1),
        "order": order + ops.arange(4),
        "picked": ops.take(x, positions, 1),
        "scattered": ops.scatter(x, order, x * 2, 1, combine="sum"),
        "bits": ops.where(x > 0, ops.bitcast(x, "int32"), x.shape[0]),
    }


def check_indexing(model):
    x = waves(3, 4)
    order, scattered = np.argsort(x), x.copy()
    np.add.at(scattered, (np.arange(3)[:, None], order), x * 2)
    sums = np.cumsum(np.pad(x[:, [0, 2, 1]], [(0, 0), (1, 0)]), 1)
    expected = sums, order + np.arange(4), x[:, [3, 0]], scattered, np.where(x > 0, x.view("int32"), 3)
    for result, value in zip(model(x, [-1, 0]), expected, strict=True):
        assert_allclose(result, value, rtol=0, atol=1e-6)


TOTAL = kiln.Variable("total", np.ones(4, "float32"))


def add(x):
    (rows,) = ops.repeat(x.shape[0], lambda i, carried: carried[0] + x[i], [ops.zeros([4])])
    (rows,) = ops.while_loop(lambda carried: ops.amax(carried[0]) > 1, lambda carried: carried[0] / 3, [rows])
    (rows,) = ops.conditional(rows[0] > 0, lambda: rows * 2, lambda: -rows)
    (rows,) = kiln.custom_op("halve", rows, results=[rows], effects=[])
    for _ in range(2):
        (rows,) = ops.call(lambda given: ops.tanh(given[0]), [rows])
    TOTAL.write(TOTAL.read() + rows)
    return TOTAL.read()


def positive(x):
    return ops.masked_select(x, x > 0)


def check_control(model):
    total = np.ones(4)
    for x in (waves(3, 4) * 9, -waves(2, 4)):
        rows = x.sum(0)
        while rows.max() > 1:
            rows /= 3
        total += np.tanh(np.tanh(halve(rows * 2 if rows[0] > 0 else -rows)))
        assert_allclose(model.entries["add"](x), total, atol=1e-5)
        assert_array_equal(model.entries["positive"](x), x[x > 0])


def remote(rows):
    x = ops.checkpoint(ops.embedding(rows, waves(64, 4)) @ waves(4, 32)) @ waves(32, 4)
    ops.remote_code_load("squash")
    (x,) = ops.call(lambda given: ops.tanh(given[0]), [ops.sum(x, [0])], "squash")
    earlier = ops.io_tile_copy(ops.remote_load("latest", "float32", (4,)))
    ops.remote_store("latest", x)
    TOTAL.write(TOTAL.read() + x)
    return TOTAL.read() + earlier


def check_remote(model):
    x = np.tanh((waves(64, 4)[[5, 63]] @ waves(4, 32) @ waves(32, 4)).sum(0))
    assert_allclose(model([5, 63]), 1 + x, atol=1e-4)
    assert_allclose(model([5, 63]), 1 + 3 * x, atol=1e-4)


def pipeline(x):
    hidden = ops.ipu_copy(ops.tanh(x @ waves(4, 8)), 1)
    return ops.replicated_all_reduce(hidden @ waves(8, 4) * (ops.replica_index() + 1))


def check_pipeline(model):
    batches = [waves(3, 4), waves(1, 4)]
    for x, y in zip(batches, model.stream(batches), strict=True):
        assert_allclose(y, 3 * np.tanh(x @ waves(4, 8)) @ waves(8, 4), atol=1e-5)


def feeds():
    samples = ops.host_load(ops.h2d_stream("samples", "float32", (4,)))
    ops.host_store(ops.d2h_stream("squares", "float32", (4,)), samples * samples)


def check_feeds(model):
    with model.stream() as stream:
        stream.push_to("samples", waves(4))
        assert_array_equal(stream.pop("squares"), waves(4) ** 2)


def quantized(x):
    return ops.quantized_linear(x, ops.quantize_blocks(ops.constant(waves(4, 32)), "q8_0")), x @ waves(32, 4)


def check_quantized(model):
    x = waves(3, 32)
    for result, weights in zip(model(x), (waves(4, 32).T, waves(32, 4)), strict=True):
        assert_allclose(result, x @ weights, atol=0.01 * (np.abs(x) @ np.abs(weights)).max())


TABLE = kiln.Variable("table", np.zeros((1024, 32), "float32"))


def guarded(rows, picks):
    """It can fail after it has written to a variable that is too large to copy."""
    TABLE.write(ops.put(TABLE.read(), rows, ops.ones([rows.shape[0], 32]), combine="sum"))
    return ops.take(TABLE.read(), picks + ops.cast(TABLE.read()[0, 0], "int64"), 0)


def check_guarded(model):
    assert_array_equal(model([3, 3], [3, 4])[:, 0], [2, 0])
    for rows, picks in (([3, 1024], [3, 4]), ([3], [1024, 4])):
        with pytest.raises(kiln.RunError):
            model(rows, picks)
    assert_array_equal(model([4], [3, 4])[:, 0], [2, 1])


def widened(x):
    return ops.tanh(x @ waves(32, 256)) @ waves(256, 32)


def check_widened(model):
    x = waves(1001, 32) / 8
    hidden = np.tanh(x @ waves(32, 256))
    bound = 1e-3 * (np.abs(hidden) @ np.abs(waves(256, 32))).max()
    assert_allclose(model(x), hidden @ waves(256, 32), atol=bound)


WEIGHTS = kiln.Variable("weights", waves(4))


def squared_error(x):
    return ops.mean(ops.square(ops.sum(x * WEIGHTS.read(), [1]) - 1))


def training_losses(steps):
    """Of SGD with momentum on `waves(3, 4)`."""
    x, weights, momentum, losses = waves(3, 4), waves(4), 0, []
    for _ in range(steps):
        errors = x @ weights - 1
        losses.append(np.mean(errors**2))
        momentum = 0.5 * momentum + 2 * errors @ x / 3
        weights = weights - 0.1 * momentum
    return losses


def check_training(model):
    assert_allclose([model(waves(3, 4)) for _ in range(3)], training_losses(3), rtol=1e-5)


@dataclass
class Program:
    functions: object
    examples: object
    check: Callable
    options: dict = field(default_factory=dict)
    kept_for: str = "x86-64-v2,aarch64"


PROGRAMS = {
    "network": Program(network, batch_of(2, 4, 4), check_network, {"compress": True}),
    "indexing": Program(indexing, (batch_of(4), kiln.TensorSpec("int64", (2,))), check_indexing),
    "control": Program(
        {"add": add, "positive": positive}, {"add": batch_of(4), "positive": batch_of(4)}, check_control
    ),
    "remote": Program(
        remote,
        batch_of(dtype="int64"),
        check_remote,
        {"offload_weights": "on", "offload_variables": "on", "min_offload_size": 16},
    ),
    "pipeline": Program(pipeline, batch_of(4), check_pipeline, {"replicas": 2}),
    "feeds": Program(feeds, (), check_feeds),
    "quantized": Program(quantized, batch_of(32), check_quantized, {"precision": "bf16"}),
    "shaders": Program(network, batch_of(2, 4, 4), check_network, kept_for="vulkan"),
    "guarded": Program(guarded, (batch_of(dtype="int64"), kiln.TensorSpec("int64", (2,))), check_guarded),
    "sliced": Program(widened, batch_of(32), check_widened, {"precision": "i16", "slice_memory": "256KiB"}),
}

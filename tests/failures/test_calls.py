"""A call that fails, at any point, leaves the bits of a model that never made it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
from bench.models.llama import Llama, write_gguf
from kiln import ops
from tests.failures.programs import FAULTS, StatefulProgram, assert_same_variables, element, seeds

OFFLOADED = {"offload_variables": "on", "min_offload_size": 16}
OPTIONS = [{}, {}, OFFLOADED, {"memory_budget": "4MiB"}, {"replicas": 2}, {"scheduler": "post-order"}]


def assert_failures_change_nothing(model, calls):
    """`calls` has an entry point, its inputs and whether they are bad."""
    unharmed = model.new_context()
    for entry, inputs, is_bad in calls:
        if is_bad:
            with pytest.raises((kiln.RunError, kiln.InputError)):
                model.entries[entry](*inputs)
        else:
            assert_array_equal(model.entries[entry](*inputs), unharmed.entries[entry](*inputs))
        assert_same_variables(model, unharmed)


@pytest.mark.parametrize("seed", seeds(2 * len(OPTIONS)))
def test_a_stateful_model(seed):
    model = StatefulProgram(seed).compile(**OPTIONS[seed % len(OPTIONS)])
    faults = [each for fault in range(FAULTS) for each in (fault, None)]
    calls = [("main", element(i, fault), fault is not None) for i, fault in enumerate(faults)]
    assert_failures_change_nothing(model, calls)


@pytest.mark.parametrize("seed", seeds(len(OPTIONS)))
def test_a_stateful_model_that_is_cancelled(seed, cancel_each_kernel):
    model = StatefulProgram(seed, has_custom_op=False).compile(**OPTIONS[seed % len(OPTIONS)])
    undone, _ = cancel_each_kernel(model, element(0))
    assert undone > FAULTS


@pytest.mark.parametrize("options", [{}, OFFLOADED, {"memory_budget": "2MiB"}], ids=str)
def test_a_decoder(tmp_path, options, cancel_each_kernel):
    llama = Llama(layers=3, width=64, hidden=128, heads=4, key_heads=2, vocabulary=50, context=48)
    path = write_gguf(tmp_path / "m.gguf", llama.metadata(), llama.tensors())
    model = kiln.compile(path, target="host", **options)
    random, calls, position = np.random.default_rng(0), [], 0
    for length in 7, 1, 20:
        tokens = random.integers(50, size=length)
        for at in range(length):
            calls.append(("prefill", (np.where(np.arange(length) == at, 50, tokens), position), True))
        calls += [("prefill", (tokens, start), True) for start in (-1, 49 - length, 2**62)]
        calls += [("prefill", (np.zeros(49, "int64"), 0), True), ("prefill", (tokens, position), False)]
        position += length
        calls += [("decode", bad, True) for bad in ((50, position), (-51, 0), (3, 48), (3, -1))]
        calls.append(("decode", (3, position), False))
    assert_failures_change_nothing(model, calls)
    assert cancel_each_kernel(model, (random.integers(50, size=9), np.array(2)), "prefill")[0] > 0
    assert cancel_each_kernel(model, (np.array(1), np.array(5)), "decode")[0] > 0


def embedding_network():
    random = np.random.default_rng(0)
    shapes = {"words": (40, 48), "places": (30, 48), "hidden": (48, 48), "classes": (48, 30)}
    weights = {
        name: kiln.Variable(name, random.standard_normal(shape, np.float32) / 5)
        for name, shape in shapes.items()
    }

    def forward(words, places, divisors):
        x = ops.tanh(ops.embedding(words, weights["words"].read()) @ weights["hidden"].read())
        x = x + ops.embedding(places, weights["places"].read())
        return (x * (6 // divisors).astype("float32")[:, None]) @ weights["classes"].read()

    return forward


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"accumulate": 3},
        OFFLOADED | {"recompute": "on"},
        {"stages": 2, "accumulate": 4},
        {"replicas": 2, "partition_optimizer_state": True},
    ],
    ids=str,
)
def test_a_training_step(options, cancel_each_kernel):
    random = np.random.default_rng(1)

    def batch():
        return list(random.integers(1, 30, size=(4, 8)))

    *inputs, labels = batch()
    step = kiln.compile_training(
        embedding_network(),
        ops.cross_entropy,
        kiln.optim.Adam(),
        tuple(inputs),
        labels,
        target="host",
        **options,
    )
    calls = []
    for operand, bad_value in enumerate([40, 30, 0, 30]):
        # In the first replica's share, and then in the last one's.
        for row in 0, 7:
            bad = batch()
            bad[operand][row] = bad_value
            calls += [("main", bad, True), ("main", batch(), False)]
    assert_failures_change_nothing(step, calls)
    assert cancel_each_kernel(step, batch())[0] > 0


def test_a_file_of_the_first_release(root):
    """It has no steps that preserve, so the loader keeps its small state by itself."""
    model = kiln.load(root / "tests/compatibility/releases/0.1.0/remote.kiln")
    assert_failures_change_nothing(model, [("main", ([5, row],), row > 63) for row in (63, 64, 2, 99, 1)])

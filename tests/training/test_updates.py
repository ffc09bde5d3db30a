"""The update ops, half precision and stochastic rounding."""

import ml_dtypes
import numpy as np
import pytest

import kiln
from kiln import ops
from tests.training.differences import values
from tests.training.network import batches, network, step_for

T, X, V = values(3, 4), values(3, 4, seed=1), values(3, 4, low=0.1, seed=2)
HALVES = [np.float16, ml_dtypes.bfloat16]
norm = np.linalg.norm

UPDATES = {
    "accumulate": (lambda t, x, _: ops.accumulate(t, x, 0.3), T + 0.3 * X),
    "square": (lambda t, x, _: ops.accumulate_square(t, x, 0.3), T + 0.3 * X * X),
    "mean": (lambda t, x, _: ops.accumulate_mean(t, x, 4), (4 * T + X) / 5),
    "moving average": (lambda t, x, _: ops.accumulate_moving_average(t, x, 0.9), 0.9 * T + 0.1 * X),
    "of squares": (lambda t, x, _: ops.accumulate_moving_average_square(t, x, 0.9), 0.9 * T + 0.1 * X * X),
    "scale": (lambda t, *_: ops.accumulator_scale(t, 2), 2 * T),
    "zero": (lambda t, *_: ops.accumulator_scale(t / 0, 0), 0 * T),
    "sparse": (
        lambda t, x, _: ops.sparse_accumulate(t, np.array([2, 0, 2]), x, 0, 2),
        T + 2 * np.stack([X[1], 0 * X[1], X[0] + X[2]]),
    ),
    "adam": (lambda w, m, v: ops.adam_updater(w, m, v, weight_decay=0.1), X / (np.sqrt(V) + 1e-7) + 0.1 * T),
    "adam at a step": (
        lambda w, m, v: ops.adam_updater(w, m, v, step=3),
        X / (1 - 0.9**3) / (np.sqrt(V / (1 - 0.999**3)) + 1e-7),
    ),
    "adamax": (lambda w, m, v: ops.adamax_updater(w, m, v, 3), X / (1 - 0.9**3) / (V + 1e-7)),
    "step": (lambda w, x, _: ops.adam_var_update(w, x, 0.1), T - 0.1 * X),
    "lamb's step": (lambda w, x, _: ops.adam_var_update(w, x, 0.1, True), T - 0.1 * norm(T) / norm(X) * X),
    "with a cap": (lambda w, x, _: ops.adam_var_update(w, x, 0.1, True, 1.5), T - 0.1 * 1.5 / norm(X) * X),
    "from zero": (lambda w, x, _: ops.adam_var_update(w * 0, x, 0.1, True), -0.1 * X),
}


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_follows_its_formula(name):
    function, expected = UPDATES[name]
    np.testing.assert_allclose(kiln.jit(function)(T, X, V), expected, rtol=1e-7, atol=1e-12)


def test_lamb_follows_its_paper():
    weight = kiln.Variable("w", T)
    step = kiln.compile_training(
        lambda x: ops.sum(ops.sin(weight.read() * x)), None, kiln.optim.LAMB(0.1), (X,), target="host"
    )
    w, m, v = T, 0, 0
    for t in range(1, 6):
        step(X)
        g = np.cos(w * X) * X
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        direction = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-6) + 0.01 * w
        w = w - 0.1 * norm(w) / norm(direction) * direction
    np.testing.assert_allclose(step.state_dict()["w"], w, rtol=1e-9)


@pytest.mark.parametrize("dtype", HALVES)
def test_stochastic_rounding_is_unbiased(dtype):
    draws = 1 << 16
    x = np.array([1.0003, -1.0003, 0.99995, 3.14159, 1e-7, -2e-8, 1234.5, 1.5, 0], np.float32)
    rounded = kiln.jit(lambda x: ops.round_stochastically(x, ops.random_key(7), dtype))(
        np.tile(x, (draws, 1))
    ).astype(np.float64)
    gap = rounded.max(0) - rounded.min(0)
    assert (gap <= np.spacing(np.abs(x).astype(dtype)).astype(np.float64)).all()
    # Four standard deviations of the mean of that many coin flips.
    assert (np.abs(rounded.mean(0) - x) <= 4 * gap * 0.5 / np.sqrt(draws)).all()


@pytest.mark.parametrize("dtype", HALVES)
def test_stochastic_rounding_keeps_what_is_no_number(dtype):
    x = np.array([np.inf, -np.inf, np.nan], np.float32)
    rounded = kiln.jit(lambda x: ops.round_stochastically(x, ops.random_key(7), dtype))(x)
    np.testing.assert_array_equal(rounded.astype(np.float32), x)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("mode", "expected"), [("off", 1), ("on", 1.1)])
def test_stochastic_rounding_accumulates_what_round_to_nearest_loses(dtype, mode, expected):
    weight = kiln.Variable("w", np.ones(4096, dtype))
    step = kiln.compile_training(
        lambda: -ops.sum(weight.read().astype(np.float32)),
        None,
        kiln.optim.SGD(1e-4),
        stochastic_rounding=mode,
        target="host",
    )
    for _ in range(1000):
        step()
    assert step.state_dict()["w"].astype(np.float64).mean() == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("dtype", HALVES)
def test_half_precision_follows_single(dtype):
    single, half = (
        step_for(),
        step_for(network(dtype=dtype), example=batches(1, dtype=dtype)[0], stochastic_rounding="on"),
    )
    ((x, y),) = batches(1)
    losses = np.array([(single(x, y), float(half(x.astype(dtype), y))) for _ in range(4)])
    np.testing.assert_allclose(losses[:, 1], losses[:, 0], atol=0.05)
    assert half.variables["w0"].dtype == dtype
    assert half.variables["optimizer.w0.momentum_buffer"].dtype == np.float32


@pytest.mark.parametrize(("mode", "accumulators_differ"), [("on", True), ("replica-identical-only", False)])
def test_replicas_stay_identical(mode, accumulators_differ):
    weight = kiln.Variable("w", np.ones(512, ml_dtypes.bfloat16))

    x = np.tile(values(1, 512).astype(np.float32), (2, 1))
    drifts = kiln.Variable("drifts", np.int64(0))

    def watched(x):
        own = weight.read()
        everyones = ops.replicated_all_gather(ops.detach(own), stack=True)
        drifts.write(drifts.read() + ops.sum(everyones[0] != everyones[1]))
        return ops.sum(ops.sin(own * x))

    step = kiln.compile_training(
        watched,
        None,
        kiln.optim.Adam(1e-3),
        (x,),
        replicas=2,
        accumulate=3,
        partials="bfloat16",
        stochastic_rounding=mode,
        target="host",
    )
    for _ in range(31):
        step(x)
    assert step.variables["drifts"] == 0
    assert (step.variables["w"] != 1).any()
    first, second = step.variables["optimizer.w.grad"]
    assert (first != second).any() == accumulators_differ


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stochastic_rounding": "on"}, "needs parameters or partials of f16 or bf16"),
        ({"stochastic_rounding": "maybe"}, "expected off, on or replica-identical-only"),
        ({"optimizer": kiln.optim.Adam(), "partials": "float16"}, "use bf16"),
        ({"optimizer": kiln.optim.Adam(betas=(0.9, 1))}, "beta2 must be at least 0 and below 1"),
        ({"optimizer": kiln.optim.SGD(-1)}, "lr must be at least 0"),
        ({"optimizer": kiln.optim.SGD(), "partials": "bfloat16"}, "partials would have no effect"),
        ({"accumulate": 0}, "at least 1"),
        ({"frozen": "c*"}, r"there is no parameter 'c\*' to freeze"),
        ({"frozen": "*"}, "no parameter that can be trained"),
    ],
    ids=str,
)
def test_an_option_that_cannot_be_is_named(options, message):
    with pytest.raises(kiln.CompileError, match=message):
        step_for(**options)

"""Every way of spreading a step gives the plain one's losses, gradients and weights."""

import functools
import itertools
import sys

import numpy as np
import pytest

import kiln
from tests.training.network import assert_same_state, batches, network, step_for

ROUND = 12
DATA = batches(2 * ROUND + 5)
THEN, INTERLEAVED = "recompute-then-backpropagate", "recompute-and-backpropagate-interleaved"


@functools.cache
def plain(optimizer=None, accumulate=ROUND, is_tied=False):
    step = step_for(network(is_tied=is_tied), optimizer, accumulate=accumulate)
    return step, [step(*batch) for batch in DATA]


def check(model=None, optimizer=None, accumulate=ROUND, is_tied=False, **options):
    """Calls and streams take turns, so that streams start and end in the middle of rounds."""
    expected, losses = plain(optimizer, accumulate, is_tied)
    step = step_for(model or network(is_tied=is_tied), optimizer, accumulate=accumulate, **options)
    got = [step(*batch) for batch in DATA[:3]] + [*step.stream(DATA[3:4])] + [*step.stream(DATA[4:])]
    np.testing.assert_allclose(got, losses, rtol=1e-4)
    assert_same_state(step, expected, [name for name in expected.variables if not name.endswith(".grad")])
    for name in (name for name in expected.variables if name.endswith(".grad")):
        wanted = expected.variables[name]
        summed = step.variables[name].reshape(-1, *wanted.shape).sum(0)
        np.testing.assert_allclose(summed, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max(), err_msg=name)
    return step


@pytest.mark.parametrize(
    ("schedule", "mode"),
    list(itertools.product(["grouped", "interleaved", "sequential"], ["off", THEN, INTERLEAVED])),
)
def test_schedules_and_recomputation_modes(schedule, mode):
    check(stages=3, schedule=schedule, recomputation_mode=mode)
    check(network(marks=(3,), checkpoints=(0, 4)), schedule=schedule, recomputation_mode=mode)


@pytest.mark.parametrize(
    "options",
    [
        {"replicas": 2},
        {"replicas": 3, "accumulate": 1},
        {"replicas": 4, "partition_optimizer_state": True, "offload_variables": "on", "min_offload_size": 64},
        {"replicas": 2, "stages": 2, "recomputation_mode": "auto", "partition_optimizer_state": True},
        {"stages": 2, "schedule": "sequential", "accumulate": 1},
        {"stages": 3, "schedule": "sequential", "batch_serialization": 4},
        {"stages": 2, "batch_serialization": 3},
        {"stages": 3, "offload_activations": "on", "offload_variables": "on", "min_offload_size": 64},
        {"stages": 3, "is_tied": True},
        {"stages": 3, "is_tied": True, "stage_option": {"2.device": 0}},
        {"recompute": "on"},
    ],
    ids=str,
)
def test_other_ways(options):
    check(**options)


@pytest.mark.parametrize("optimizer", [kiln.optim.LAMB(0.02), kiln.optim.Adamax(0.01)], ids=str)
def test_partitioned_state_that_does_not_divide(optimizer):
    data = batches(3, size=10)
    steps = [
        step_for(None, optimizer, data[0], **options)
        for options in ({}, {"replicas": 5, "partition_optimizer_state": True})
    ]
    for step, batch in itertools.product(steps, data):
        step(*batch)
    assert_same_state(steps[1], steps[0], list(steps[0].variables))


def test_checkpoints_need_no_pipeline():
    check(network(checkpoints=(1, 3)))


def test_a_free_batch_is_shared_out():
    expected, step = (
        step_for(dims={"batch": (2, 16)}),
        step_for(dims={"batch": (2, 16)}, replicas=2, stages=2, schedule="sequential"),
    )
    for size in (2, 16, 6):
        (batch,) = batches(1, size)
        np.testing.assert_allclose(step(*batch), expected(*batch), rtol=1e-5)
    with pytest.raises(kiln.InputError, match="divide"):
        step(*batches(1, 3)[0])


def test_a_backward_stage_shares_the_device_of_its_forward_stage(report_of):
    description = report_of(step_for(stages=3, accumulate=6))
    assert [stage["device"] for stage in description["stages"]] == [0, 1, 2, 2, 1, 0]
    assert description["can_stall"]


def test_what_saves_memory(report_of):
    def planned_bytes(**options):
        step = step_for(example=batches(1, 2048)[0], stages=3, accumulate=6, **options)
        return sum(use["bytes"] for use in report_of(step)["memory_uses"])

    budget = {"memory_budget": "1GiB", "worker_limit": 1}
    grouped = planned_bytes(**budget)
    assert planned_bytes(**budget, schedule="interleaved") < 0.75 * grouped
    assert planned_bytes(**budget, recomputation_mode=THEN) < 0.75 * grouped
    assert planned_bytes(memory_budget=grouped // 2) <= grouped // 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"stages": 2, "accumulate": 6},
            "grouped schedule with 2 stages .* multiple of 4, not 6; 4 or 8 would do",
        ),
        ({"stages": 3, "schedule": "interleaved"}, "multiple of 3, not 1; 3 would do"),
        (
            {"stages": 2, "schedule": "sequential", "batch_serialization": 2, "accumulate": 3},
            "2 or 4 would do",
        ),
        ({"recomputation_mode": "auto"}, "needs a training pipeline"),
        ({"replicas": 5}, "5 replicas cannot share out a batch of 12"),
        ({"partition_optimizer_state": True}, "needs several replicas"),
        ({"seed": 3}, "seed has no effect"),
        ({"replicas": 2, "share_statistics": True}, "needs a model from PyTorch or an ONNX file"),
    ],
    ids=str,
)
def test_what_cannot_be_says_why(options, message):
    with pytest.raises(kiln.CompileError, match=message):
        step_for(**options)


def test_a_model_in_text_takes_no_seed(tmp_path):
    weights = kiln.Variable("weights", np.ones(3, np.float32))
    captured = kiln.capture(lambda x: kiln.ops.sum(x * weights.read()), np.ones(3, np.float32))
    (tmp_path / "model.txt").write_text(str(captured))
    with pytest.raises(kiln.CompileError, match="seed has no effect"):
        kiln.compile_training(tmp_path / "model.txt", None, kiln.optim.SGD(), seed=3)


TRAIN = """
import sys, kiln
from tests.training.network import batches
step = kiln.load(sys.argv[1], mpi=True)
step.variables.load(sys.argv[2])
data = batches(int(sys.argv[3]))[3:]
step(*data[0])
for _ in step.stream(data[1:]): pass
step.variables.save(sys.argv[2])
"""


@pytest.mark.parametrize(
    ("ranks", "options"),
    [
        (3, {"replicas": 3}),
        (2, {"stages": 2, "recomputation_mode": "auto"}),
        (4, {"replicas": 2, "stages": 2, "partition_optimizer_state": True}),
    ],
    ids=str,
)
def test_ranks_go_on_from_a_checkpoint_of_threads(mpirun, root, build, monkeypatch, tmp_path, ranks, options):
    step = step_for(accumulate=ROUND, **options)
    step.save(tmp_path / "step.kiln")
    for batch in DATA[:3]:
        step(*batch)
    step.variables.save(tmp_path / "state")
    monkeypatch.setenv("PYTHONPATH", f"{build / 'python'}:{root}")
    result = mpirun(
        "-n",
        str(ranks),
        sys.executable,
        "-c",
        TRAIN,
        tmp_path / "step.kiln",
        tmp_path / "state",
        str(len(DATA)),
    )
    assert result.returncode == 0, result.stderr
    step.variables.load(tmp_path / "state")
    assert_same_state(step, plain()[0])


def test_products_in_bf16_over_stages():
    single, staged = (step_for(accumulate=4, precision="bf16", **options) for options in ({}, {"stages": 2}))
    losses = [*staged.stream(DATA[:8])]
    np.testing.assert_allclose(losses, [single(*batch) for batch in DATA[:8]], rtol=1e-2)
    np.testing.assert_allclose(losses, plain(accumulate=4)[1][:8], rtol=5e-2)

"""An element of a stream changes the state wholly or not at all, however far the stages have run ahead."""

import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
from kiln import ops
from tests.failures.programs import FAULTS, StatefulProgram, assert_same_variables, element, seeds
from tests.training.network import CLASSES, batches, step_for

LAYOUTS = [
    (1, {}),
    (1, {"replicas": 2}),
    (2, {}),
    (3, {"schedule": "interleaved"}),
    (3, {"schedule": "sequential"}),
    (3, {"offload_variables": "on", "min_offload_size": 16}),
    (2, {"replicas": 2}),
    (2, {"batch_serialization": 2}),
]


def results_before_the_failure(model, elements):
    results = []
    with pytest.raises(kiln.RunError):
        results.extend(model.stream(elements, depth=8))
    return results


@pytest.mark.parametrize("seed", seeds(len(LAYOUTS)))
def test_the_elements_before_a_failure_count_and_no_others(seed):
    stages, options = LAYOUTS[seed % len(LAYOUTS)]
    model = StatefulProgram(seed, stages).compile(**options)
    unharmed = model.new_context()
    for fault in range(FAULTS):
        elements = [element(i, fault if i == fault else None) for i in range(12)]
        results = results_before_the_failure(model, elements)
        assert_array_equal(results, [unharmed(*good) for good in elements[:fault]])
        assert_same_variables(model, unharmed)
        with pytest.raises(kiln.RunError):
            model(*elements[fault])
        assert_same_variables(model, unharmed)


@pytest.mark.parametrize("seed", seeds(len(LAYOUTS)))
def test_a_cancel_leaves_the_state_between_two_elements(seed):
    stages, options = LAYOUTS[seed % len(LAYOUTS)]
    model = StatefulProgram(seed, stages, has_custom_op=False).compile(**options)
    unharmed = model.new_context()

    def state(context):
        return [value.tobytes() for value in context.variables.values()]

    for pause in np.linspace(0, 1e-3, 20):
        with model.stream(depth=8) as stream:
            for i in range(8):
                stream.push(*element(i))
            time.sleep(pause)
        for i in range(8):
            if state(model) != state(unharmed):
                unharmed(*element(i))
        assert_same_variables(model, unharmed)


@pytest.mark.parametrize(
    "options",
    [
        {"stages": 3, "accumulate": 6},
        {"stages": 2, "accumulate": 4, "replicas": 2, "schedule": "interleaved"},
    ],
    ids=str,
)
def test_a_training_pipeline_goes_on_after_a_bad_label(options):
    step = step_for(**options)
    unharmed, data = step.new_context(), batches(8)
    for bad in range(8):
        spoiled = [(x, y + CLASSES * (i == bad)) for i, (x, y) in enumerate(data)]
        assert_array_equal(
            results_before_the_failure(step, spoiled), [unharmed(*good) for good in data[:bad]]
        )
        assert_same_variables(step, unharmed)


@pytest.mark.parametrize("replicas", [1, 2])
def test_each_read_of_an_infeed_commits_what_came_before(replicas):
    total = kiln.Variable("total", np.zeros(2000, "int64"))

    def add(*_):
        at = ops.host_load(ops.h2d_stream("at", "int64", ()))
        total.write(total.read() + at)
        ops.host_store(ops.d2h_stream("taken", "int64", ()), ops.take(total.read(), total.read()[0]))
        return []

    model = kiln.compile(lambda: ops.repeat(1000, add, []), target="host", replicas=replicas)
    with model.stream() as stream:
        for at in 3, 4:
            stream.push_to("at", at)
            stream.pop("taken")
        stream.push_to("at", 5000)
        with pytest.raises(kiln.RunError, match="index 5007"):
            stream.pop("taken")
    assert_array_equal(model.variables["total"], 7)


MPI_SCRIPT = """
import sys
sys.path[:0] = sys.argv[2:]
import kiln, pytest
from tests.failures.programs import *
model, unharmed = kiln.load(sys.argv[1], mpi=True), kiln.load(sys.argv[1])
for fault in range(FAULTS):
    elements = [element(i, fault if i == fault else None) for i in range(9)]
    results = []
    with pytest.raises(kiln.RunError):
        results.extend(model.stream(elements))
    np.testing.assert_array_equal(results, [unharmed(*good) for good in elements[:fault]])
    with pytest.raises(kiln.RunError):
        model(*elements[fault])
    assert_same_variables(model, unharmed)
sys.stdout.write("same\\n")
"""


@pytest.mark.parametrize(("stages", "replicas"), [(3, 1), (1, 2), (2, 2)])
def test_ranks_go_on_together(mpirun, root, build, tmp_path, stages, replicas):
    StatefulProgram(stages, stages).compile(replicas=replicas).save(tmp_path / "m.kiln")
    command = [sys.executable, "-c", MPI_SCRIPT, tmp_path / "m.kiln", root, build / "python"]
    result = mpirun("-n", str(stages * replicas), *command)
    assert result.stdout.split() == ["same"] * (stages * replicas), result.stderr

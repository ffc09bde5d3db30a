"""Each collective against NumPy. A replica's own value is its row of the input."""

import json

import numpy as np
import pytest

import kiln
from kiln import ops

REDUCTIONS = {
    "add": np.sum,
    "mean": np.mean,
    "mul": np.prod,
    "min": np.min,
    "max": np.max,
    "logical_and": np.all,
    "logical_or": np.any,
    "square_add": lambda x, axis: np.sum(x * x, axis),
}


def on_each(function, x, **options):
    """What `function` gives on each replica, stacked."""

    def model(x):
        return ops.replicated_all_gather(function(x[ops.replica_index()]), stack=True)

    return kiln.compile(model, (x,), target="host", replicas=len(x), **options)(x)


@pytest.mark.parametrize(("replicas", "size"), [(1, 5), (2, 0), (3, 7), (4, 10_001)])
def test_reductions(random, replicas, size):
    x = np.round(random(replicas, size))
    reduced = on_each(
        lambda own: ops.stack([ops.replicated_all_reduce(own, op) for op in [*REDUCTIONS, "local"]]), x
    )
    for replica in range(replicas):
        np.testing.assert_allclose(
            reduced[replica], [*(reduce(x, 0) for reduce in REDUCTIONS.values()), x[replica]], atol=1e-6
        )
        np.testing.assert_array_equal(reduced[replica, :-1], reduced[0, :-1])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64"])
def test_element_types(dtype):
    x = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    result = on_each(ops.replicated_all_reduce, x)
    np.testing.assert_array_equal(result, [x.sum(0, dtype)] * 3, strict=True)


@pytest.mark.parametrize(("size", "stride"), [(6, 1), (3, 1), (2, 3), (3, 2), (1, 2), (None, 2)])
def test_groups(random, size, stride):
    x = random(6, 2, 6)
    group = {"group_size": size, "group_stride": stride}
    count = size or 6 // stride

    def function(own):
        parts = [
            ops.replicated_all_reduce(own, **group),
            ops.replicated_all_gather(own, -1, **group),
            ops.replicated_reduce_scatter(own[:, :5], "max", **group),
            ops.replicated_slice(own, 1, **group),
            ops.replica_unshard(ops.replica_sharded_slice(own[:, :5], **group), (2, 5), **group),
        ]
        ops.replica_barrier(**group)
        return ops.concat([ops.flatten(part) for part in parts])

    for replica, result in enumerate(on_each(function, x)):
        position = replica // stride % count
        members = x[replica + (np.arange(count) - position) * stride]

        def shard(whole, position, count=count):
            return np.pad(whole[:, :5].ravel(), (0, -10 % count)).reshape(count, -1)[position]

        expected = [
            members.sum(0),
            np.concatenate(members, -1),
            shard(members.max(0), position),
            np.split(x[replica], count, 1)[position],
            np.concatenate([shard(member, i) for i, member in enumerate(members)])[:10],
        ]
        np.testing.assert_allclose(result, np.concatenate([part.ravel() for part in expected]), atol=1e-5)


def test_reducing_in_place(random):
    def function(own):
        tensor = kiln.MutableTensor(own)
        tensor.replicated_all_reduce_("min")
        return tensor.read()

    x = random(3, 4)
    np.testing.assert_array_equal(on_each(function, x), [x.min(0)] * 3)


def test_reducing_over_the_stages_of_one_replica(random):
    def model(x):
        parts = [x * 2, ops.exp(ops.ipu_copy(x, 1))]
        return [
            *ops.all_reduce(parts, "max"),
            *ops.all_reduce_identical_grad_inputs(parts),
            *ops.all_reduce_identical_inputs([x, x]),
        ]

    x = random(5)
    expected = [np.maximum(2 * x, np.exp(x))] * 2 + [2 * x + np.exp(x)] * 2 + [x] * 2
    np.testing.assert_allclose(kiln.compile(model, (x,), target="host")(x), expected, atol=1e-5)


@pytest.mark.parametrize("replicas", [1, 2, 3])
def test_a_partitioned_buffer_takes_a_share_of_each_replicas_file(random, replicas, report_of):
    def model(x):
        old = ops.remote_load("b", "float32", x.shape, 1, entries=2, partitioned=True)
        ops.remote_store("b", x + old, 1, entries=2, partitioned=True)
        return old

    x = random(5, 5)
    model = kiln.compile(model, (x,), target="host", replicas=replicas)
    np.testing.assert_array_equal([model(x) for _ in range(3)], [0 * x, x, 2 * x])
    (buffer,) = report_of(model)["remote_buffers"]
    assert buffer["bytes"] == 2 * 4 * -(-25 // replicas)


@pytest.mark.parametrize(("limit", "exchanges"), [(0, 7), (200, 4), ("1M", 2)])
def test_small_collectives_are_merged_up_to_the_limit(random, limit, exchanges, build, output_of, tmp_path):
    def model(x):
        own = ops.replicated_slice(x)
        return ops.replicated_all_reduce(
            ops.stack([ops.replicated_all_reduce(ops.softmax(own * k)) for k in range(2, 8)])
        )

    x = random(32)
    model = kiln.compile(model, (x,), target="host", replicas=2, merge_limit=limit)
    np.testing.assert_allclose(model(x).sum(1), 4, rtol=1e-5)
    model.save(tmp_path / "m.kiln")
    profile = json.loads(
        output_of(build / "bin/kiln", "bench", tmp_path / "m.kiln", "--json", "--profile", "--seconds=0")
    )["profile"]
    assert [step["kernel"] for step in profile].count("exchange") == exchanges


def in_branch(condition, x):
    return ops.conditional(condition, lambda: [ops.replicated_all_reduce(x)], lambda: [x])


def through_state(x):
    state = kiln.Variable("state", np.zeros(1, "float32"))
    result = in_branch(state.read() > 0, x)
    state.write(ops.sum(ops.replicated_slice(x), keepdims=True))
    return result


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (
            lambda x: in_branch(ops.sum(ops.replicated_slice(x)) > 0, x),
            "may disagree on whether this collective runs",
        ),
        (
            lambda x: ops.repeat(ops.replica_index(), lambda _, y: ops.replicated_all_reduce(y[0]), [x]),
            "on the repeat at",
        ),
        (through_state, "on the conditional at"),
        (lambda x: ops.replicated_all_gather(ops.nonzero(ops.replicated_slice(x))), "disagree on the size"),
        (lambda x: ops.replicated_all_reduce(x, group_size=3), "must divide the number of replicas"),
        (lambda x: ops.replicated_slice(x[:3]), "must divide the axis"),
    ],
)
def test_replicas_that_would_disagree_are_refused(model, complaint):
    with pytest.raises(kiln.CompileError, match=complaint):
        kiln.compile(model, (np.ones(4, "float32"),), replicas=2)


def test_a_branch_on_a_reduced_value_may_hold_a_collective():
    x = np.array([[1], [-3]], "float32")
    for sign, expected in (1, x), (-1, [[2], [2]]):
        np.testing.assert_array_equal(
            on_each(lambda own: in_branch(ops.replicated_all_reduce(own) > 0, own)[0], sign * x), expected
        )


def test_when_one_replica_fails_the_others_stop_waiting():
    def model(at):
        return ops.replicated_all_reduce(ops.take(np.arange(4), ops.replicated_slice(at)))

    model = kiln.compile(model, (np.zeros(3, "int64"),), target="host", replicas=3)
    with pytest.raises(kiln.RunError, match="index 9 is out of range"):
        model([1, 2, 9])
    with pytest.raises(kiln.RunError, match="index 8 is out of range"):
        list(model.stream([[1, 1, 1], [1, 8, 1], [1, 1, 1]]))
    assert model([1, 2, 3]) == [6]

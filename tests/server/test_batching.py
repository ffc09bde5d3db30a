"""Requests that wait are joined where the compiler has proved that they can be."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln
from bench.serving.models import ENDLESS, after_trips
from kiln import ops
from tests.server.calls import as_body, infer, occupied, refused, rows_of, saved

NO_DELAY, FOR_EVER = {"delay": np.array(0, "int32")}, {"delay": np.array(ENDLESS, "int32")}


def all_at_once(server, requests, model="rows", blocker=None):
    """They queue, in order and on both protocols, behind a run that then goes away."""
    with ThreadPoolExecutor(len(requests)) as pool, occupied(server, model, blocker):
        futures = []
        for number, arrays in enumerate(requests):
            futures.append(pool.submit(infer, server, ("http", "grpc")[number % 2], model, arrays))
            server.wait_for("kiln_waiting_requests", len(futures))
    return futures


def runs_by_size(server, model="rows"):
    (statistics,) = server.call(f"/v2/models/{model}/stats")[1]["model_stats"]
    return {each["batch_size"]: each["compute_infer"]["count"] for each in statistics["batch_stats"]}


def assert_right(future, arrays):
    np.testing.assert_array_equal(future.result().as_numpy("y"), arrays["x"] + arrays["at"][:, None])


@pytest.mark.parametrize(
    ("options", "requests", "runs"),
    [
        ([], [rows_of([1]), rows_of([2, 3]), rows_of([4])], {4: 1}),
        ([], [rows_of([n] * 3) for n in range(3)] + [rows_of([7, 8])], {8: 1, 3: 1}),
        ([], [rows_of([1]), rows_of([2], width=3), rows_of([3]), rows_of([4, 5], width=3)], {2: 1, 3: 1}),
        ([], [rows_of([1]), rows_of([2], delay=1), rows_of([3])], {2: 1, 1: 1}),
        ([], [rows_of([1], width=0), rows_of([2], width=0)], {2: 1}),
        (["--max-batch=2"], [rows_of([n]) for n in range(5)], {2: 2, 1: 1}),
        (["--max-batch=1"], [rows_of([n]) for n in range(3)], {1: 3}),
        (["--max-request-memory=100kB"], [rows_of([n], width=10_000) for n in range(4)], {2: 2}),
    ],
    ids=[
        "joined",
        "up to the bound",
        "other sizes",
        "other inputs",
        "empty",
        "two",
        "off",
        "up to the memory",
    ],
)
def test_what_can_be_joined_is(serve, rows, options, requests, runs):
    server = serve(rows, "--contexts=1", *options)
    for future, arrays in zip(all_at_once(server, requests), requests, strict=True):
        assert_right(future, arrays)
    assert runs_by_size(server) == runs


def test_a_bad_request_in_a_batch_fails_alone(serve, rows):
    requests = [rows_of([at]) for at in (1, 2, 5555, 3, 4, 7777, 5)]
    for future, arrays in zip(all_at_once(serve(rows, "--contexts=1"), requests), requests, strict=True):
        if (at := arrays["at"][0]) < 100:
            assert_right(future, arrays)
        else:
            with refused(400, str(at)):
                future.result()


def test_one_that_times_out_in_a_batch_leaves_the_others_running(serve, rows):
    server, endless = serve(rows, "--contexts=1"), as_body(rows_of([1], delay=ENDLESS))
    with ThreadPoolExecutor(2) as pool:
        with occupied(server):
            hasty, patient = (
                pool.submit(
                    server.call, "/v2/models/rows/infer", endless | {"parameters": {"timeout": microseconds}}
                )
                for microseconds in (1_500_000, 3_000_000)
            )
            server.wait_for("kiln_waiting_requests", 2)
        assert hasty.result() == (504, {"error": "the request has timed out while it ran"})
        assert not patient.done()
        assert patient.result() == hasty.result()
    assert server.metric("kiln_request_failures_total", status="504") == 2


def test_a_long_run_does_not_keep_its_like_from_another_context(serve, rows):
    server = serve(rows, "--contexts=2")
    with occupied(server), server.connection() as second:
        second.request("POST", "/v2/models/rows/infer", json.dumps(as_body(rows_of([1], delay=ENDLESS))))
        server.wait_for("kiln_runs", 2)
        assert server.metric("kiln_request_failures_total") == 0


def test_a_model_without_the_proof_is_never_batched(serve, tmp_path):
    spec, zero = kiln.TensorSpec("int32", ("batch", 2)), np.zeros((), "int32")
    server = serve(
        saved(tmp_path / "m.kiln", lambda x, delay: {"y": ops.cumsum(x, 0) + after_trips(delay)}, spec, zero),
        "--contexts=1",
    )
    requests = [{"x": np.full((2, 2), n, "int32")} | NO_DELAY for n in range(4)]
    for future, arrays in zip(
        all_at_once(server, requests, "m", requests[0] | FOR_EVER), requests, strict=True
    ):
        np.testing.assert_array_equal(future.result().as_numpy("y"), arrays["x"].cumsum(0))
    assert runs_by_size(server, "m") == {1: 4}
    assert "dynamic_batching" not in server.call("/v2/models/m/config")[1]


def test_the_batch_may_be_any_axis_of_each_tensor(serve, tmp_path):
    def scan(x, delay):
        total = ops.cumsum(x, 0) + after_trips(delay)
        return {"middle": total, "last": ops.permute(total, (2, 0, 1)), "first": total[0]}

    spec = kiln.TensorSpec("int32", ("steps", "batch", 2))
    server = serve(saved(tmp_path / "m.kiln", scan, spec, np.zeros((), "int32")), "--contexts=1")
    random = np.random.default_rng(0)
    requests = [{"x": random.integers(0, 1000, (3, count, 2), "int32")} | NO_DELAY for count in (1, 3, 0, 2)]
    for future, arrays in zip(
        all_at_once(server, requests, "m", requests[0] | FOR_EVER), requests, strict=True
    ):
        total = arrays["x"].cumsum(0)
        for name, expected in {"middle": total, "last": total.transpose(2, 0, 1), "first": total[0]}.items():
            np.testing.assert_array_equal(future.result().as_numpy(name), expected)
    assert runs_by_size(server, "m") == {6: 1, 1: 1}


def test_axes_of_one_name_that_differ_are_not_joined(serve, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[batch, 2] a, float[batch, 2] b, int64 trips) => (float[batch, 2] x, float[batch, 2] y) {
            zero = Constant<value = float {0}>()
            none = Loop(trips, "", zero) <body = step (int64 i, bool c, float v) => (bool d, float w) {
                d = Identity(c)
                w = Sin(v)
            }>
            x = Add(a, none)
            y = Neg(b)
        }""")
    onnx.save(model, tmp_path / "m.onnx")
    kiln.compile(tmp_path / "m.onnx", target="host").save(tmp_path / "m.kiln")
    server, random = serve(tmp_path / "m.kiln", "--contexts=1"), np.random.default_rng(0)
    requests = [
        {"a": random.random((a, 2), "f"), "b": random.random((b, 2), "f"), "trips": np.array(1)}
        for a, b in [(1, 2), (2, 2), (2, 1), (3, 3)]
    ]
    futures = all_at_once(server, requests, "m", requests[1] | {"trips": np.array(2**60)})
    for future, arrays in zip(futures, requests, strict=True):
        for name, expected in zip(
            "xy", onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, arrays), strict=True
        ):
            np.testing.assert_array_equal(future.result().as_numpy(name), expected)
    assert runs_by_size(server, "m") == {1: 2, 5: 1}

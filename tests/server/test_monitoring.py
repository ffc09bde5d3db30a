"""Metrics, statistics, configuration and the log."""

import subprocess
from http.client import HTTPConnection

import numpy as np

import kiln
from bench.serving.process import PROGRAM
from tests.server.calls import adding, as_body, as_json, infer, log_of, refused, rows_of, saved, tensor


def test_the_counts_match_what_was_sent(serve, rows):
    server = serve(rows)
    for protocol in "http", "grpc":
        for at in [1], [1, 2, 3], [4]:
            infer(server, protocol, "rows", rows_of(at))
        with refused(400, "500"):
            infer(server, protocol, "rows", rows_of([500]))
        with refused(404, "no model"):
            infer(server, protocol, "other", rows_of([1]))
    assert server.call("/v2/models/rows/infer", "{")[0] == 400

    version = {"model": "rows", "version": "1"}
    assert {
        name: server.metric(f"kiln_{name}", **version)
        for name in (
            "requests_total",
            "request_seconds_count",
            "queue_seconds_count",
            "compute_seconds_count",
            "batch_size_sum",
        )
    } == {
        "requests_total": 9,
        "request_seconds_count": 9,
        "queue_seconds_count": 6,
        "compute_seconds_count": 6,
        "batch_size_sum": 10,
    }
    assert server.metric("kiln_request_failures_total", **version, status="400") == 3
    assert [server.metric("kiln_batch_size_bucket", le=bound) for bound in ("1", "2", "4", "+Inf")] == [
        4,
        4,
        6,
        6,
    ]
    assert [
        [
            server.metric("kiln_calls_total", protocol=protocol, call="infer", status=status)
            for status in ("200", "400", "404")
        ]
        for protocol in ("http", "grpc")
    ] == [[3, 2, 1], [3, 1, 1]]
    assert 0 < server.metric("kiln_compute_seconds_sum") < server.metric("kiln_request_seconds_sum")
    assert (
        0
        < server.metric("kiln_memory_bytes")
        < server.metric("process_resident_memory_bytes")
        < server.metric("kiln_memory_limit_bytes")
    )

    with server.client("http") as rest, server.client("grpc") as grpc:
        (statistics,) = rest.get_inference_statistics()["model_stats"]
        (message,) = grpc.get_inference_statistics("rows", "1").model_stats
        assert rest.get_inference_statistics("rows", "1") == {"model_stats": [statistics]}
        with refused(404, "is at version 1"):
            grpc.get_inference_statistics("rows", "2")
    assert (
        (statistics["inference_count"], statistics["execution_count"])
        == (message.inference_count, message.execution_count)
        == (10, 6)
    )
    assert statistics["last_inference"] == message.last_inference > 1.6e12
    for name, tally in statistics["inference_stats"].items():
        same = getattr(message.inference_stats, name)
        assert (
            (tally["count"], tally["ns"])
            == (same.count, same.ns)
            == (3 if name == "fail" else 6, tally["ns"])
        )
    assert [(each.batch_size, each.compute_infer.count) for each in message.batch_stats] == [(1, 4), (3, 2)]


def test_counts_outlast_their_version_but_do_not_pile_up(serve, tmp_path):
    path = adding(tmp_path / 'a "b\\c\n.kiln', 1)
    server, route = serve(path), "a%20%22b%5Cc%0A"
    for version in range(1, 41):
        assert server.infer(route, tensor([1, 2]))[1]["model_version"] == str(version)
        assert version > 30 or server.metric("kiln_requests_total", model=path.stem) == version
        path.with_suffix(".new").write_bytes(path.read_bytes())
        path.with_suffix(".new").replace(path)
    assert (server.metric("kiln_requests_total") < 40, server.metric("kiln_loads_total")) == (True, 40)


def test_the_configuration_is_in_tritons_terms(serve, tmp_path, rows, sums, protocol):
    kiln.compile(
        lambda x: x + 1, (kiln.TensorSpec("float16", ("n", 2)),), dims={"n": (1, 32)}, target="host"
    ).save(tmp_path / "m.kiln")
    with serve(tmp_path / "m.kiln", rows, sums[1], "--contexts=3").client(protocol) as client:
        configs = [as_json(protocol, client.get_model_config, name) for name in ("m", "rows", "times1")]
    plain, unbatched_input, with_state = (config.get("config", config) for config in configs)

    def tensors(config, role):
        return [
            (each["name"], each["data_type"], list(map(int, each.get("dims", [])))) for each in config[role]
        ]

    assert (plain["max_batch_size"], tensors(plain, "input"), tensors(plain, "output")) == (
        32,
        [("x", "TYPE_FP16", [2])],
        [("output", "TYPE_FP16", [2])],
    )
    assert plain["instance_group"] == [{"name": "m", "kind": "KIND_CPU", "count": 3}]
    assert (unbatched_input.get("max_batch_size", 0), tensors(unbatched_input, "output")) == (
        0,
        [("y", "TYPE_INT32", [-1, -1])],
    )
    assert (
        "dynamic_batching" in plain
        and "dynamic_batching" in unbatched_input
        and "dynamic_batching" not in with_state
    )
    assert int(with_state["sequence_batching"]["max_sequence_idle_microseconds"]) == 60_000_000


def test_the_log_has_loads_and_errors_and_on_request_every_call(serve, rows):
    for options, statuses in ([], [400]), (["--log-calls"], [200, 400]):
        server = serve(rows, *options)
        infer(server, "http", "rows", rows_of([1]))
        with refused(400, "500"):
            infer(server, "grpc", "rows", rows_of([500]), request_id="second")
        loaded, *calls, stopping = log_of(server)
        assert (loaded["event"], loaded["model"], loaded["path"], stopping["event"]) == (
            "loaded",
            "rows",
            str(rows),
            "stopping",
        )
        assert [call["status"] for call in calls] == statuses
        assert (
            calls[-1].items()
            >= {
                "level": "warning",
                "protocol": "grpc",
                "call": "infer",
                "model": "rows",
                "version": "1",
                "id": "second",
            }.items()
        )
        assert "500" in calls[-1]["error"] and all("127.0.0.1" in call["peer"] for call in calls)


def test_a_clients_text_stays_text(serve, rows):
    server, text = serve(rows, "--log-calls"), '"}\r\n{"level":"error"}\x1b[2J\x7f\x9b\u2028\u202e%s\\'
    assert server.call("/v2/models/rows/infer", as_body(rows_of([1])) | {"id": text})[1]["id"] == text
    assert server.call("/v2/models/rows/infer", as_body(rows_of([1])) | {"id": "x" * 100_000})[0] == 200
    assert server.call("/v2/models/%0A%FF%22/infer", {"inputs": []}) == (
        404,
        {"error": "there is no model '\n\ufffd\"'"},
    )
    with refused(404, "no model"):
        infer(server, "grpc", text, {"x": np.zeros(1)})
    assert (
        server.metric("kiln_waiting_requests", model=text)
        == server.metric("kiln_requests_total", model=text)
        == 0
    )
    calls = [line for line in log_of(server) if line.get("call") == "infer"]
    assert [calls[0]["id"], len(calls[1]["id"]), calls[2]["model"], calls[3]["model"]] == [
        text,
        1000,
        '\n\ufffd"',
        text,
    ]
    assert server.log_text().isascii() and all(line.isprintable() for line in server.log_text().split("\n"))


def test_a_log_that_nobody_reads_holds_up_nothing(tmp_path):
    command = [PROGRAM, saved(tmp_path / "m.kiln", lambda x: x, np.zeros(1)), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            connection = HTTPConnection(
                process.stdout.readline().strip().removeprefix("listening on http://"), timeout=60
            )
            for _ in range(500):
                connection.request("GET", "/" + "x" * 1000)
                assert b"cannot answer" in connection.getresponse().read()
            connection.close()
        finally:
            process.terminate()
        assert process.wait(timeout=60) == 0

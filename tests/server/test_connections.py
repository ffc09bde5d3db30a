"""No client can starve the others, or keep the server from stopping."""

import json
import resource
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPResponse

import pytest

import kiln
from bench.serving.crowd import crowd
from bench.serving.models import ENDLESS
from bench.serving.process import PROGRAM
from tests.server.calls import as_body, eventually, infer, occupied, refused, rows_of, saved, tensor

BODY = json.dumps(as_body(rows_of([1]))).encode()
HEAD = f"POST /v2/models/rows/infer HTTP/1.1\r\nContent-Length: {len(BODY)}\r\n".encode()


def sending(server, text):
    client = socket.create_connection(server.endpoint(), timeout=60)
    client.sendall(text)
    return client


def answer_on(client):
    response = HTTPResponse(client)
    response.begin()
    return response.status, json.loads(response.read())


def all_from(client):
    with client, client.makefile("rb") as file:
        return file.read()


def test_a_crowd_starves_nobody(serve, rows):
    server = serve(rows)
    with crowd(server, "rows", idle=1000, slow=100):
        for protocol in "http", "grpc":
            with server.client(protocol) as client:
                assert client.is_server_live() and client.is_server_ready()
            assert infer(server, protocol, "rows", rows_of([0])).as_numpy("y").tolist() == [[0, 1]]
        assert server.metric("kiln_http_connections") > 1100
    server.wait_for("kiln_request_failures_total", 100, status="499")


def test_probes_pass_those_that_wait_for_a_place(serve, rows):
    server = serve(rows, "--connections=1", "--timeout=1000")
    with ThreadPoolExecutor(1) as pool:
        with occupied(server):
            waiting = pool.submit(infer, server, "http", "rows", rows_of([0]))
            for path in "/v2/health/live", "/v2/health/ready", "/v2/models/rows/ready":
                assert server.call(path)[0] == 200
            assert not waiting.done()
        assert waiting.result().as_numpy("y").tolist() == [[0, 1]]


def test_idle_connections_make_way_when_descriptors_run_out(rows):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    command = [PROGRAM, rows, "--port=0", "--grpc-port=0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=limit_files) as process,
        ExitStack() as stack,
    ):
        stack.callback(process.terminate)
        ports = [int(process.stdout.readline().rpartition(":")[2]) for _ in range(2)]
        for port in reversed(ports):
            for _ in range(300):
                stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        connection = HTTPConnection("127.0.0.1", ports[0], timeout=60)
        stack.callback(connection.close)
        connection.request("POST", "/v2/models/rows/infer", BODY)
        assert connection.getresponse().status == 200


@pytest.mark.parametrize("start", [b"POST /v2/mod", HEAD + b"\r\n{"], ids=["header", "body"])
def test_a_request_has_a_deadline_however_it_drips(serve, rows, start):
    server = serve(rows, "--timeout=1")
    with sending(server, start) as client:
        eventually(lambda: client.send(b"e") and server.metric("kiln_calls_total", status="408"))
        assert answer_on(client) == (408, {"error": "the request has not arrived in time"})


def test_an_answer_that_is_never_taken_is_dropped(serve, tmp_path):
    outer = saved(tmp_path / "m.kiln", lambda x: x[:, None] * x, kiln.TensorSpec("int32", ("n",)))
    server = serve(outer, "--transfer-timeout=0.5")
    with server.connection() as connection:
        request = {"inputs": [tensor([1] * 3000, [3000])], "parameters": {"binary_data_output": True}}
        connection.request("POST", "/v2/models/m/infer", json.dumps(request))
        server.wait_for("kiln_requests_total", 1)
        server.wait_for("kiln_http_connections", 1)
    assert server.metric("kiln_dropped_answers_total") == 1
    eventually(lambda: server.metric("kiln_memory_bytes") < 2 * 4 * 3000**2)


def test_http_as_clients_and_proxies_speak_it(serve, rows, chat):
    server = serve(rows, chat)
    pipelined = all_from(
        sending(server, (HEAD + b"\r\n" + BODY) * 2 + b"HEAD /v2?a=b HTTP/1.1\r\nConnection: close\r\n\r\n")
    )
    assert (pipelined.count(b"HTTP/1.1 200 OK"), pipelined.count(b"[1001,1002]"), pipelined[-4:]) == (
        3,
        2,
        b"\r\n\r\n",
    )
    with sending(server, HEAD + b"Expect: 100-continue\r\n\r\n") as client:
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(BODY)
        assert answer_on(client)[0] == 200
    body = b'{"input_ids": [1], "max_tokens": 3}'
    old = all_from(
        sending(
            server,
            b"POST /v2/models/chat/generate_stream HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(body) + body,
        )
    )
    assert [event[:7] for event in old.partition(b"\r\n\r\n")[2].split(b"\n\n")] == [b"data: {"] * 3 + [b""]


def test_what_is_not_http_is_refused_and_hung_up_on(serve, rows):
    server = serve(rows)
    for text, status in [
        (b"\x16\x03\x01 hello\r\n\r\n", 400),
        (b"GET /v2 HTTP/1.1\r\nX: " + b"x" * 100_000 + b"\r\n\r\n", 400),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (
            b"POST /v2/models/rows/infer HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\nGET /v2 HTTP/1.1\r\n\r\n",
            400,
        ),
        (b"POST /v2/models/rows/infer HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"POST /v2/models/rows/infer HTTP/1.1\r\nContent-Length: 99999999999999\r\n\r\n", 413),
    ]:
        answer = all_from(sending(server, text))
        assert (answer.startswith(b"HTTP/1.1 %d" % status), answer.count(b"HTTP/1.1")) == (True, 1), answer


def test_a_client_that_goes_away_cancels_its_run(serve, rows):
    server = serve(rows, "--contexts=1", "--timeout=1000")
    with occupied(server):
        pass
    assert infer(server, "http", "rows", rows_of([0])).as_numpy("y").tolist() == [[0, 1]]
    server.wait_for("kiln_request_failures_total", 1, status="499")


def test_stopping_finishes_what_it_has_begun_and_waits_for_nobody_else(serve, rows, protocol):
    server = serve(rows, "--contexts=1", "--stop-timeout=1000", "--timeout=1000")
    with (
        ThreadPoolExecutor(1) as pool,
        crowd(server, "rows", idle=10, slow=10),
        server.client("grpc") as streamer,
    ):
        streamer.start_stream(lambda **_: None)
        with occupied(server), sending(server, HEAD + b"\r\n") as late, sending(server, b"") as kept:
            waiting = pool.submit(infer, server, protocol, "rows", rows_of([0]))
            server.wait_for("kiln_waiting_requests", 1)
            server.process.send_signal(signal.SIGTERM)
            assert answer_on(late) == (503, {"error": "the server is stopping"})
            kept.sendall(b"GET /v2 HTTP/1.1\r\n\r\n")
            assert all_from(kept).startswith(b"HTTP/1.1 200 OK\r\nConnection: close")
        assert waiting.result().as_numpy("y").tolist() == [[0, 1]]
        server.process.communicate(timeout=60)
    assert server.process.returncode == 0


def test_stopping_cancels_what_takes_too_long(serve, rows, protocol):
    server = serve(rows, "--stop-timeout=0.2", "--timeout=1000")
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(infer, server, protocol, "rows", rows_of([0], delay=ENDLESS))
        server.wait_for("kiln_runs", 1)
        server.stop()
        with refused(503, "the server is stopping"):
            endless.result()


def test_a_second_signal_ends_it_at_once(serve, rows):
    server = serve(rows, "--stop-timeout=1000", "--timeout=1000")
    with occupied(server):
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: "stopping" in server.log_text())
        server.process.send_signal(signal.SIGINT)
        server.process.communicate(timeout=60)
    assert server.process.returncode == 1

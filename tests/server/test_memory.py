"""Requests cannot make the server take more memory than it is allowed."""

import numpy as np
import pytest

import kiln
from bench.serving.models import place
from bench.serving.process import triton_inputs
from kiln import ops
from tests.server.calls import infer, refused, saved, tensor

SPEC = kiln.TensorSpec("float32", ("n",))


@pytest.fixture(scope="module")
def tables(shelf):
    def corner(x):
        return {"corner": ops.cumsum(ops.cumsum(x[:, None] * x, 0), 1)[-1, -1]}

    return [saved(shelf / f"{name}.kiln", corner, SPEC) for name in "ab"]


def test_by_default_a_small_request_cannot_ask_for_the_machine(serve, tables, protocol):
    server = serve(*tables)
    with refused(413, r"inputs of these shapes need \d{13} bytes of memory"):
        infer(server, protocol, "a", {"x": np.ones(1_000_000, "f")})
    assert server.metric("kiln_compute_seconds_count") == 0
    server.wait_for("kiln_memory_bytes", 0)


def test_the_limit_is_for_each_request_and_follows_its_shapes(serve, tables):
    server = serve(*tables, "--max-request-memory=10MB")
    for _ in range(2):
        assert infer(server, "http", "a", {"x": np.ones(1000, "f")}).as_numpy("corner") == 1000**2
        with refused(413, "one request may take 10000000"):
            infer(server, "http", "a", {"x": np.ones(2000, "f")})


def test_a_size_that_depends_on_data_is_held_to_it_too(serve, tmp_path):
    path = saved(tmp_path / "m.kiln", lambda n: ops.arange(ops.to_size(n)), np.zeros((), "int64"))
    server = serve(path, "--max-request-memory=10MB")
    with refused(413, "more memory than the 10000000 bytes that one may take"):
        infer(server, "http", "m", {"n": np.array(2_000_000)})
    assert infer(server, "http", "m", {"n": np.array(3)}).as_numpy("output").tolist() == [0, 1, 2]


def test_a_request_that_needs_more_than_is_left_is_refused_and_holds_none(serve, tables, tmp_path):
    server = serve(
        *tables, saved(tmp_path / "outer.kiln", lambda x: x[:, None] * x, SPEC), "--max-memory=64MiB"
    )

    def ask(model, length):
        status, answer = server.infer(model, tensor([1] * length, (length,), "FP32"))
        return answer["outputs"][0]["data"][-1] if status == 200 else (status, answer["error"])

    assert ask("a", 5000)[0] == 503
    assert ask("outer", 1000) == (503, "the answer would take more memory than the server has left")
    for body in {"inputs": [tensor([1] * 10_000_000, (10_000_000,), "FP32")]}, {"unused": [[]] * 1_000_000}:
        assert server.call("/v2/models/a/infer", body) == (
            503,
            {"error": "reading the request would take more memory than the server has left"},
        )
    assert [ask(model, 2500) for model in "abab"] == [2500**2] * 4
    assert ask("outer", 100) == 1


def test_a_huge_grpc_message_is_cut_off_before_it_has_arrived(serve, tables):
    server = serve(*tables, "--max-request-size=1MB", "--max-memory=64MiB")
    with server.client("grpc") as client:
        with refused(413, "RST_STREAM"):
            client.infer("a", triton_inputs("grpc", {"x": np.zeros(60_000_000, "f")}))
        assert client.infer("a", triton_inputs("grpc", {"x": np.ones(3, "f")})).as_numpy("corner") == 9


def test_an_idle_cache_makes_way_for_another_models(serve, chat, tmp_path):
    def generate(server, model):
        return server.call(f"/v2/models/{model}/generate", {"input_ids": [1, 2], "max_tokens": 5})

    server = serve(chat)
    tokens, needed = generate(server, "chat")[1]["output_ids"], server.metric("kiln_memory_bytes")
    server = serve(chat, place(chat, tmp_path / "twin.kiln"), f"--max-memory={1.5 * needed}")
    for model in ["chat", "twin"] * 2:
        assert generate(server, model)[1]["output_ids"] == tokens
        server.wait_for("kiln_busy_slots", 0)
    status, answer = generate(serve(chat, f"--max-memory={needed / 2}"), "chat")
    assert (status, "--max-memory" in answer["error"]) == (503, True)


@pytest.mark.parametrize(
    ("size", "limit"), [("150MiB", 150 << 20), ("4Gi", 4 << 30), ("1234.567 kb", 1234567)]
)
def test_a_size_means_what_it_says(serve, spirals, size, limit):
    assert serve(spirals, f"--max-memory={size}").metric("kiln_memory_limit_bytes") == limit

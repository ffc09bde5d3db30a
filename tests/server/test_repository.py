"""A folder of models with numbered versions, and their entry points."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pytest

import kiln
from bench.serving.models import place
from tests.server.calls import adding, as_json, eventually, infer, log_of, occupied, refused, rows_of, tensor

ZEROS = {"x": np.zeros((1, 2), "int32")}


@pytest.fixture(scope="module")
def adders(shelf):
    return {amount: adding(shelf / f"plus{amount}.kiln", amount) for amount in (1, 2, 3, 10)}


@pytest.fixture
def folder(adders, tmp_path):
    """Each version of `m` adds its own number."""
    for version in 2, 10:
        place(adders[version], tmp_path / f"models/m/{version}/model.kiln")
    return tmp_path / "models"


def added_by(server, route):
    status, answer = server.infer(route, tensor([0, 0]))
    return answer["outputs"][0]["data"][0] if status == 200 else status


def test_every_version_is_served_and_the_highest_by_default(serve, folder, adders, protocol):
    for stray in "m/config.pbtxt", "m/draft/model.kiln", "README", ".git/1/model.kiln", "empty/1/notes":
        place(adders[1], folder / stray)
    server = serve("--repository", folder, adders[3])
    assert [
        infer(server, protocol, "m", ZEROS, model_version=each).as_numpy("output")[0, 0]
        for each in ("", "2", "10")
    ] == [10, 2, 10]
    with refused(404, "the model 'm' is at version 2 and 10"):
        infer(server, protocol, "m", ZEROS, model_version="3")
    with server.client(protocol) as client:
        assert as_json(protocol, client.get_model_metadata, "m")["versions"] == ["2", "10"]
        index = as_json(protocol, client.get_model_repository_index)
    assert [
        (each["name"], each.get("version"), each["state"], each.get("reason", ""))
        for each in (index["models"] if protocol == "grpc" else index)
    ] == [
        ("empty", None, "UNAVAILABLE", "it has no VERSION/model.kiln"),
        ("m", "2", "READY", ""),
        ("m", "10", "READY", ""),
        ("plus3", "1", "READY", ""),
    ]
    assert len(server.call("/v2/repository/index", {"ready": True})[1]) == 3
    assert [line["error"] for line in log_of(server) if line["event"] == "scan_failed"] == [
        "the model 'empty' has no VERSION/model.kiln"
    ]
    assert (
        log_of(serve("--repository", folder / "m/2"))[0]["error"]
        == "the repository has no NAME/VERSION/model.kiln"
    )


def test_versions_come_and_go_and_no_request_is_dropped(serve, adders, tmp_path):
    place(adders[1], tmp_path / "m/1/model.kiln")
    server, seen = serve("--repository", tmp_path, "--poll=0.02"), set()

    def ask_until_the_last_version(protocol):
        while "10" not in seen:
            result = infer(server, protocol, "m", ZEROS)
            version = as_json(protocol, result.get_response)["model_version"]
            assert result.as_numpy("output")[0, 0] == int(version)
            seen.add(version)

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(ask_until_the_last_version, protocol) for protocol in ("http", "grpc") * 2]
        try:
            for old, new in (1, 2), (2, 3), (3, 10):
                place(adders[new], tmp_path / f"m/{new}/model.kiln")
                shutil.rmtree(tmp_path / f"m/{old}")
                eventually(lambda new=new: server.call("/v2/models/m")[1]["versions"] == [str(new)])
        finally:
            seen.add("10")
        for client in clients:
            client.result()
    shutil.rmtree(tmp_path / "m")
    eventually(lambda: server.call("/v2/models/m") == (404, {"error": "there is no model 'm'"}))
    assert [line["version"] for line in log_of(server) if line["event"] == "unloaded"] == [
        "1",
        "2",
        "3",
        "10",
    ]


def test_a_file_that_does_not_load_takes_nothing_out_of_service(serve, folder, adders):
    for path in folder / "m/11/model.kiln", folder / "other/1/model.kiln":
        place(adders[3], path).write_bytes(adders[3].read_bytes()[:-1])
    server = serve("--repository", folder, "--poll=0.02")
    assert [added_by(server, route) for route in ("m", "m/versions/11", "other")] == [10, 503, 503]
    assert server.call("/v2/health/ready")[0] == 200
    assert [each["reason"] != "" for each in server.call("/v2/repository/index", "")[1]] == [
        False,
        False,
        True,
        True,
    ]
    (folder / "m/11/model.kiln").write_bytes(adders[3].read_bytes())
    eventually(lambda: added_by(server, "m") == 3)
    folder.rename(folder.with_name("away"))
    eventually(lambda: "scan_failed" in server.log_text())
    assert added_by(server, "m") == 3
    assert [line["event"] for line in log_of(server) if line.get("model") == "other"] == [
        "load_failed",
        "call",
    ]


def test_loading_is_off_unless_it_is_asked_for(serve, folder, protocol):
    server = serve("--repository", folder)
    with server.client(protocol) as client:
        for call in client.load_model, client.unload_model:
            with refused(403, "--allow-loading"):
                call("m")
    assert added_by(server, "m") == 10


def test_loading_and_unloading(serve, folder, adders, protocol):
    server = serve("--repository", folder, "--allow-loading", "--poll=0")
    place(adders[1], folder / "new/1/model.kiln")
    with server.client(protocol) as client:
        assert added_by(server, "new") == 404
        assert server.call("/v2/repository/index", "")[1][-1] == {
            "name": "new",
            "state": "UNAVAILABLE",
            "reason": "unloaded",
        }
        client.load_model("new")
        client.unload_model("m")
        assert (
            added_by(server, "new"),
            added_by(server, "m"),
            client.is_model_ready("m"),
            client.is_server_ready(),
        ) == (1, 404, False, True)
        shutil.rmtree(folder / "m/10")
        client.load_model("m")
        assert added_by(server, "m") == 2
        place(folder / "m/2/model.kiln", folder / "m/3/model.kiln").write_bytes(b"junk")
        with refused(400, "version 3 does not load"):
            client.load_model("m")
        assert added_by(server, "m") == 2


def test_unloading_lets_requests_and_sequences_finish(serve, rows, sums, tmp_path):
    place(rows, tmp_path / "rows/1/model.kiln")
    place(sums[1], tmp_path / "sum/1/model.kiln")
    server = serve("--repository", tmp_path, "--allow-loading", "--poll=0.01", "--contexts=1")

    def add(sequence, **flags):
        inputs = {"x": np.array(4, "int32"), "delay": np.array(0, "int32")}
        return infer(server, "http", "sum", inputs, sequence_id=sequence, **flags).as_numpy("total")

    assert add(1, sequence_start=True) == 4
    with ThreadPoolExecutor(1) as pool, occupied(server):
        waiting = pool.submit(infer, server, "grpc", "rows", rows_of([0]))
        server.wait_for("kiln_waiting_requests", 1)
        assert [server.call(f"/v2/repository/models/{name}/unload", "")[0] for name in ("rows", "sum")] == [
            200,
            200,
        ]
    assert waiting.result().as_numpy("y").tolist() == [[0, 1]]
    with refused(404, "is not loaded"):
        add(2, sequence_start=True)
    assert add(1, sequence_end=True) == 8
    server.wait_for("kiln_memory_bytes", 0)
    assert server.call("/v2/models/sum") == (404, {"error": "the model 'sum' is not loaded"})


def test_only_names_inside_the_folder_are_loaded(serve, folder, adders, protocol):
    outside = place(adders[1], folder.parent / "outside/1/model.kiln").parents[1]
    for inside in "1", ".hidden/1", "m/inner/1":
        place(adders[1], folder / inside / "model.kiln")
    server = serve("--repository", folder, "--allow-loading", "--poll=0", adders[3])
    for name in (
        "../outside",
        str(outside),
        "m/../../outside",
        "..",
        ".",
        ".hidden",
        "m/inner",
        "m\0",
        "m/",
        "plus3",
    ):
        for verb in "load", "unload":
            assert server.call(f"/v2/repository/models/{quote(name, safe='')}/{verb}", "")[0] == 404
            with server.client("grpc") as client, refused(404, "the repository has no model"):
                getattr(client, f"{verb}_model")(name)
    with server.client(protocol) as client, refused(400, "'config' is not supported"):
        client.load_model("m", config="{}", files={"file:1/model.kiln": adders[1].read_bytes()})
    assert server.call("/v2/repository/models/m/unload", "", Origin="http://example.com")[0] == 403
    assert server.metric("kiln_loads_total") == 3


def test_every_entry_point_is_reachable_and_a_sequence_spans_them(serve, chat, protocol):
    server, entries = serve(chat), kiln.load(chat).entries
    logits = infer(
        server,
        protocol,
        "chat",
        {"tokens": np.array([1, 7]), "position": np.array(0)},
        sequence_id=1,
        sequence_start=True,
    )
    np.testing.assert_array_equal(logits.as_numpy("logits"), entries["prefill"]([1, 7], 0))
    logits = infer(
        server, protocol, "chat:decode", {"token": np.array(3), "position": np.array(2)}, sequence_id=1
    )
    np.testing.assert_array_equal(logits.as_numpy("logits"), entries["decode"](3, 2))
    names = server.call("/v2/models/chat/config")[1]["parameters"]["entry_points"]["string_value"].split(",")
    assert names == [*entries, "generate"]
    with server.client(protocol) as client:
        assert all(client.is_model_ready(f"chat:{name}") for name in names)
        assert [
            each["name"] for each in as_json(protocol, client.get_model_metadata, "chat:decode")["inputs"]
        ] == ["token", "position"]
        with refused(404, "no entry point 'other'; it has prefill, decode"):
            client.get_model_metadata("chat:other")

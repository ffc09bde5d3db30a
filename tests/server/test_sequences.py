"""The server gives each of Triton's sequences its own state."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.http as triton

import kiln
from bench.serving.models import ENDLESS, OUT_OF_RANGE


@pytest.fixture
def path(sums, tmp_path):
    return shutil.copyfile(sums[1], tmp_path / "m.kiln")


def add(server, sequence, x, *flags, delay=0, output="total", route="m", **parameters):
    """The new total, or else the status and the message."""
    inputs = [
        {"name": name, "shape": [], "datatype": "INT32", "data": [value]}
        for name, value in [("x", x), ("delay", delay)]
    ]
    parameters |= {"sequence_id": sequence} | {f"sequence_{flag}": True for flag in flags}
    request = {"inputs": inputs, "outputs": [{"name": output}], "parameters": parameters}
    status, answer = server.call(f"/v2/models/{route}/infer", request)
    return answer["outputs"][0]["data"][0] if status == 200 else (status, answer["error"])


def is_unknown(answer):
    return answer[0] == 400 and "is unknown, has ended or has expired" in answer[1]


def test_tritons_client_keeps_sequences_apart(serve, path):
    with serve(path).client() as client:

        def step(sequence, x, **flags):
            inputs = [
                triton.InferInput(name, [], "INT32").set_data_from_numpy(np.array(value, "int32"))
                for name, value in [("x", x), ("delay", 0)]
            ]
            return client.infer("m", inputs, sequence_id=sequence, **flags).as_numpy("total").item()

        ids = [7, "7", 2**64 - 1, "höhe"]
        assert [step(each, x, sequence_start=True) for x, each in enumerate(ids)] == [0, 1, 2, 3]
        assert [step(each, 5) for each in ids] == [5, 6, 7, 8]
        assert step(7, 1, sequence_start=True) == 1
        assert [step(each, 1, sequence_end=True) for each in ids] == [2, 7, 8, 9]
        assert step(7, 4, sequence_start=True, sequence_end=True) == 4


def test_a_request_needs_an_open_sequence(serve, path):
    server = serve(path)
    for none in None, 0, "":
        status, message = add(server, none, 1)
        assert (status, "must name its sequence with the parameter 'sequence_id'" in message) == (400, True)
    assert is_unknown(add(server, 1, 1))
    assert [add(server, 1, 1, "start"), add(server, 1, 1, "end"), add(server, 2, 1, "start", "end")] == [
        1,
        2,
        1,
    ]
    assert is_unknown(add(server, 1, 1)) and is_unknown(add(server, 2, 1))


def test_a_model_without_state_passes_over_sequences(serve, tmp_path):
    zero = np.zeros((), "int32")
    kiln.compile(lambda x, delay: {"total": x + delay}, (zero, zero), target="host").save(tmp_path / "m.kiln")
    server = serve(tmp_path / "m.kiln", "--sequences=1")
    assert [add(server, 1, 1, "start"), add(server, 2, 2, "start"), add(server, 3, 3)] == [1, 2, 3]


def test_requests_of_one_sequence_take_turns(serve, path):
    server = serve(path, "--contexts=4")
    assert [add(server, sequence, 0, "start") for sequence in (1, 2)] == [0, 0]
    with ThreadPoolExecutor(8) as pool:
        totals = list(pool.map(lambda sequence: add(server, sequence, sequence, delay=100), [1, 2] * 50))
    assert (sorted(totals[::2]), sorted(totals[1::2])) == (list(range(1, 51)), list(range(2, 101, 2)))


def test_a_slow_sequence_holds_up_only_itself(serve, path):
    server = serve(path, "--contexts=2")
    assert add(server, "slow", 1, "start") == 1
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(add, server, "slow", 5, delay=ENDLESS, timeout=2_000_000)
        while "behind others of its sequence" not in str(add(server, "slow", 0, timeout=20_000)):
            assert not slow.done()
        assert add(server, "other", 3, "start") == 3
        assert not slow.done()
        assert slow.result() == (504, "the request has timed out while it ran")
    assert add(server, "slow", 1) == 2


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        ({"x": OUT_OF_RANGE}, 400),
        ({"x": 5, "delay": -1}, 400),
        ({"x": 5, "output": "half"}, 400),
        ({"x": 5, "route": "m/versions/2"}, 404),
        ({"x": 5, "delay": ENDLESS, "timeout": 30_000}, 504),
    ],
    ids=str,
)
def test_a_failed_request_leaves_its_sequence_as_it_was(serve, path, failure, status):
    server = serve(path, "--sequences=1")

    def fail(sequence, *flags):
        assert add(server, sequence, **failure, **{f"sequence_{flag}": True for flag in flags})[0] == status

    fail("never", "start")
    assert is_unknown(add(server, "never", 1))
    assert add(server, 1, 1, "start") == 1
    for total, flags in enumerate([[], ["start"], ["end"], ["start", "end"]], start=2):
        fail(1, *flags)
        assert add(server, 1, 1) == total
    assert server.call("/v2/health/ready")[0] == 200


def test_only_so_many_sequences_are_open(serve, path):
    server = serve(path, "--sequences=2")
    assert [add(server, sequence, 1, "start") for sequence in (1, 2, 2)] == [1, 1, 1]
    assert add(server, 3, 1, "start") == (429, "the model has 2 open sequences, which is its limit")
    assert add(server, 3, 1, "start", "end") == 1
    assert [add(server, 1, 1, "end"), add(server, 3, 1, "start"), add(server, 2, 1)] == [2, 1, 2]


def test_an_idle_sequence_expires_and_a_busy_one_does_not(serve, path):
    server = serve(path, "--sequences=2", "--sequence-timeout=1")
    assert [add(server, sequence, 1, "start") for sequence in ("idle", "busy")] == [1, 1]
    assert add(server, "busy", 1, delay=ENDLESS, timeout=1_200_000)[0] == 504
    while add(server, "next", 1, "start") != 1:
        assert add(server, "busy", 0) == 1
        time.sleep(0.05)
    assert add(server, "busy", 1) == 2
    assert is_unknown(add(server, "idle", 1))


def test_a_sequence_ends_on_the_version_on_which_it_started(serve, path, sums):
    server = serve(path)
    assert [add(server, sequence, 1, "start") for sequence in ("old", "restarted")] == [1, 1]
    shutil.copyfile(sums[100], path.with_suffix(".new")).replace(path)
    assert [add(server, sequence, 1, "start") for sequence in ("new", "restarted")] == [100, 100]
    assert [add(server, "old", 1, route="m/versions/1"), add(server, "old", 1, "end")] == [2, 3]
    assert add(server, "new", 1, route="m/versions/2") == 200


def test_writing_into_the_file_gives_no_sequence_another_models_answers(serve, path, sums):
    server = serve(path)
    assert add(server, 1, 1, "start") == 1
    path.write_bytes(sums[100].read_bytes()[:100])
    assert add(server, 1, 1) in [2, (503, "the model's file has been overwritten, which ends the sequence")]
    assert add(server, 2, 1, "start")[0] == server.call("/v2/models/m/ready")[0] == 503
    path.write_bytes(sums[100].read_bytes())
    assert server.call("/v2/health/ready")[0] == 200
    assert add(server, 2, 1, "start") == 100
    assert (answer := add(server, 1, 1)) == 3 or is_unknown(answer)

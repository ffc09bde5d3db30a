"""What keeps a peer on a GPU from spoiling the benchmark."""

import os
import time
from dataclasses import replace
from functools import partial

import pytest

from bench.errors import BenchmarkError
from bench.gpu.contest import contest
from bench.gpu.device import chosen_device
from bench.gpu.latency import latency_table
from bench.gpu.peers import Peer
from bench.models.synthetic import matrix_product
from bench.runtimes import KILN, ONNX_RUNTIME
from bench.session import Session
from bench.worker import Worker


@pytest.fixture
def session(tmp_path):
    return Session(tmp_path, tmp_path, tmp_path, [], [], [], [], threads=[1], rounds=2)


@pytest.fixture
def device(session):
    return chosen_device(session) or pytest.skip("there is no Vulkan device")


def test_a_worker_that_never_returns_is_ended():
    with Worker("sleeper", 1) as worker, pytest.raises(BenchmarkError, match="sleeper: no result in 1 s"):
        worker.call(partial(time.sleep, 1000))


def test_a_worker_that_crashes_is_reported():
    with Worker("crasher", 60) as worker, pytest.raises(BenchmarkError, match="crasher: "):
        worker.call(partial(os._exit, 1))


def test_a_paused_worker_takes_calls_and_ends():
    with Worker("paused") as worker:
        worker.pause()
        assert worker.call(partial(abs, -1)) == 1
        worker.pause()


def test_a_peer_whose_package_is_missing_is_left_out():
    peer = Peer("peer", dict, ("absent_package.runtime",), "absent-package")
    assert peer.reason_for_absence(None) == "absent_package.runtime is not installed"


def test_a_peer_that_fails_gets_a_note_and_kiln_is_still_timed(session, device):
    def refuse(_):
        raise BenchmarkError("converter: no such operator")

    workload = matrix_product(session.scratch / "product.onnx", 3, 5, 7)
    peer = Peer(ONNX_RUNTIME, lambda *_: {"only": refuse}, (), "")
    outcome = contest(session, workload, [peer], device)
    assert len(outcome.results[KILN].rounds_ms) == 2
    table = latency_table({"product": outcome}, [ONNX_RUNTIME])
    assert table.records()[0][f"{ONNX_RUNTIME} ms"] == "failed"
    assert "- product: converter: no such operator\n" in table.markdown()


def test_a_wrong_result_of_kiln_is_a_failure(session, device):
    workload = matrix_product(session.scratch / "product.onnx", 3, 5, 7)
    with pytest.raises(BenchmarkError, match="Kiln is off by"):
        contest(session, replace(workload, expected=-workload.expected), [], device)


def test_no_device_is_found_without_a_driver(session, monkeypatch):
    for variable in "VK_ICD_FILENAMES", "VK_DRIVER_FILES":
        monkeypatch.setenv(variable, str(session.scratch / "absent.json"))
    assert chosen_device(session) is None

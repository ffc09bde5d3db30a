"""Ctrl-C and fork never leave Python hanging."""

import os
import signal
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

import kiln
from kiln import ops

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

ONES = np.ones(4, "float32")


@contextmanager
def ctrl_c_after(seconds, handler=signal.default_int_handler):
    usual = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, usual)


def counting_model(**options):
    total = kiln.Variable("total", np.zeros((), "int64"))

    def count(x, trips):
        total.write(total.read() + 1)
        trips = ops.to_size(trips + total.read() * 0)
        return ops.repeat(trips, lambda _, carried: ops.tanh(carried[0]), [x])

    return kiln.compile(count, (ONES, np.array(0)), target="host", **options)


@pytest.mark.parametrize("options", [{}, {"replicas": 2}], ids=str)
def test_ctrl_c_ends_a_call_and_undoes_it(options):
    model = counting_model(**options)
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.05):
        model(ONES, 10**15)
    model(ONES, 1)
    assert model.variables["total"] == 1


def test_a_call_goes_on_if_the_handler_raises_nothing():
    model, trips, heard = counting_model(), np.array(10**15), []

    def shorten(*_):
        heard.append(int(model.variables["total"]))
        trips[()] = 1

    with ctrl_c_after(0.05, shorten):
        model(ONES, trips)
    assert (heard, model.variables["total"]) == ([0], 1)


def test_ctrl_c_in_a_custom_op_stays_what_it_is():
    kiln.register_custom_op("sleep", lambda x: time.sleep(600) or x)
    model = kiln.compile(lambda x: kiln.custom_op("sleep", x, results=[x]), (ONES,), target="host")
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.05):
        model(ONES)


def test_ctrl_c_ends_the_wait_for_a_stream():
    with counting_model().stream() as stream, pytest.raises(KeyboardInterrupt), ctrl_c_after(0.05):
        stream.push(ONES, 10**15) or stream.pop()


def test_ctrl_c_ends_a_compile_and_leaves_no_file(monkeypatch, tmp_path):
    def many_kernels(x):
        for size in range(2, 400):
            x = ops.softmax(ops.pad(x, [0], [1], size))
        return x

    program = kiln.capture(many_kernels, (ONES,))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.01):
        kiln.compile(program, target="host")
    assert kiln.jit(lambda x: x + 1)(ONES).sum() == 8
    assert not list(tmp_path.rglob("*.kiln"))


def outcome_in_a_child(action):
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        status = 2
        try:
            action()
            status = 0
        except kiln.Error:
            status = 1
        finally:
            os._exit(status)
    return {0: "result", 1: "error"}.get(
        os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "a hang or a crash"
    )


@contextmanager
def held_in_another_thread(start):
    """`start` gets a function, and must call it in the middle of its work."""
    has_begun, may_end = threading.Event(), threading.Event()
    parent = os.getpid()

    def hold(x):
        if os.getpid() == parent:
            has_begun.set()
            may_end.wait()
        return x

    thread = threading.Thread(target=start(hold), args=(ONES,))
    thread.start()
    has_begun.wait()
    try:
        yield
    finally:
        may_end.set()
        thread.join()


@pytest.mark.parametrize("is_stateful", [False, True])
def test_a_fork_during_another_threads_call(is_stateful):
    total, models = kiln.Variable("total", ONES), []

    def add(x):
        if is_stateful:
            total.write(total.read() + x)
        return kiln.custom_op("hold", x, results=[x])

    def start(hold):
        kiln.register_custom_op("hold", hold)
        models.append(kiln.compile(add, (ONES,), target="host"))
        return models[0]

    with held_in_another_thread(start):
        assert outcome_in_a_child(lambda: models[0](ONES)) == ("error" if is_stateful else "result")
        assert outcome_in_a_child(lambda: models[0].new_context()(ONES)) == "result"


def test_a_fork_during_another_threads_trace():
    functions = []

    def start(hold):
        functions.append(kiln.jit(lambda x: hold(x) + 1))
        return functions[0]

    with held_in_another_thread(start):
        assert outcome_in_a_child(lambda: functions[0](ONES)) in ("result", "error")


def test_a_fork_during_a_stream():
    with counting_model().stream() as stream:
        stream.push(ONES, 1)
        assert outcome_in_a_child(stream.pop) == "error"
        assert stream.pop().shape == (4,)

"""Queues, and the application's functions and tables, against NumPy."""

import sys
import threading
import time

import numpy as np
import pytest

import kiln
from kiln import ops

ONE = (np.ones(1, "float32"),)


def compiled(function, examples=(), **options):
    return kiln.compile(function, examples, target="host", **options)


def test_any_model_can_be_driven_as_a_stream(random):
    model = compiled(
        lambda x, y: (x + y, ops.nonzero(x > 0)), (random(2, 3), random(2, 3)), dims={"batch": (0, 9)}
    )
    elements = [(random(rows, 3), random(rows, 3)) for rows in [4, 0, 9, 1] * 5]
    for (x, y), (total, positive) in zip(elements, model.stream(elements, depth=2), strict=True):
        np.testing.assert_array_equal(total, x + y)
        np.testing.assert_array_equal(positive, np.argwhere(x > 0))
    assert model(*elements[0])[0].shape == (4, 3)


def test_a_wrong_element_is_refused_and_the_stream_goes_on(random):
    model = compiled(lambda x, y: x + y, (random(2), random(2)), dims={"batch": (1, 4)})
    with model.stream() as stream:
        for x, y, complaint in [
            ([1] * 5, [1] * 5, "at most 4"),
            ([1], [1, 2], "input 'y'"),
            ([[1]], [1], "input 'x'"),
        ]:
            with pytest.raises(kiln.InputError, match=complaint):
                stream.push(x, y)
        stream.push(y=[1], x=[2])
        stream.close()
        assert list(stream) == [[3]]
        with pytest.raises(kiln.EndOfStreamError):
            stream.push([1], [1])


@pytest.mark.parametrize("low_latency", [False, True])
@pytest.mark.parametrize("depth", [1, 5])
def test_full_queues_hold_the_producer_back(depth, low_latency):
    with compiled(lambda x: -x, ONE).stream(depth=depth, low_latency=low_latency) as stream:
        with pytest.raises(TimeoutError):
            stream.pop(timeout=0.01)
        for value in range(2 * depth + 1):
            stream.push([value])
        with pytest.raises(TimeoutError):
            stream.push([-1], timeout=0.05)
        stream.close()
        assert [-y[0] for y in stream] == list(range(2 * depth + 1))


@pytest.mark.parametrize("options", [{}, {"replicas": 3}])
def test_keeping_the_last_never_waits_for_the_consumer(options):
    with compiled(lambda x: -x, ONE, **options).stream(keep_last=True) as stream:
        for value in range(200):
            stream.push([value])
        stream.close()
        seen = [-y[0] for y in stream]
    assert seen[-1] == 199
    assert len(seen) < 20
    assert seen == sorted(set(seen))


def test_cancelling_wakes_every_waiter():
    errors = []

    def wait():
        try:
            stream.pop()
        except kiln.CancelledError as error:
            errors.append(error)

    with compiled(lambda x: -x, ONE).stream() as stream:
        threads = [threading.Thread(target=wait) for _ in range(3)]
        for thread in threads:
            thread.start()
        stream.cancel()
        for thread in threads:
            thread.join()
        assert len(errors) == 3
        with pytest.raises(kiln.CancelledError):
            stream.push([1])


def test_an_error_of_the_source_comes_after_its_elements():
    def source():
        yield [1]
        raise KeyError("lost")

    stream = compiled(lambda x: -x, ONE).stream(source())
    assert stream.pop() == [-1]
    with pytest.raises(KeyError, match="lost"):
        stream.pop()


def test_the_repeat_count_ends_a_stream():
    assert len(list(compiled(lambda x: -x, ONE, repeat_count=7).stream(iter(lambda: [1], None)))) == 7


def running_sums(**options):
    total = kiln.Variable("total", np.zeros(2, "float32"))

    def serve():
        samples, gains = (
            ops.h2d_stream("samples", "float32", (2,)),
            ops.h2d_stream("gains", "float32", (), depth=1),
        )
        sums, latest = (
            ops.d2h_stream("sums", "float32", (2,), depth=1),
            ops.d2h_stream("latest", "float32", (2,), keep_last=True),
        )

        def trip(_):
            first, gain, second = ops.host_load(samples), ops.host_load(gains), ops.host_load(samples)
            total.write(total.read() + gain * (first - second))
            ops.host_store(sums, total.read())
            ops.host_store(latest, total.read())
            return []

        ops.while_loop(lambda _: ops.constant(True), trip, [])

    return compiled(serve, **options)


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_loop_in_the_program_ends_with_its_infeed(random, replicas):
    model = running_sums(replicas=replicas)
    assert (list(model.streamed_inputs), list(model.streamed_outputs)) == (
        ["samples", "gains"],
        ["sums", "latest"],
    )
    with pytest.raises(kiln.InputError, match="open a stream"):
        model()
    expected = np.zeros(2, "float32")
    for _ in range(2):
        with model.stream() as stream:
            with pytest.raises(kiln.InputError, match=r"'samples': expected f32\[2\], got f32\[3\]"):
                stream.push_to("samples", [1, 2, 3])
            with pytest.raises(kiln.InputError, match="busy with a stream"):
                model.variables["total"]
            for gain in range(6):
                first, second = random(2), random(2)
                for feed, value in ("samples", first), ("samples", second), ("gains", gain):
                    stream.push_to(feed, value)
                expected += gain * (first - second)
                np.testing.assert_allclose(stream.pop("sums"), expected, atol=1e-5)
            stream.push_to("samples", [9, 9])
            stream.close()
            assert not list(stream.elements("sums"))
            np.testing.assert_allclose(list(stream.elements("latest")), [expected], atol=1e-5)
        np.testing.assert_allclose(model.variables["total"], expected, atol=1e-5)


def test_adjacent_transfers_share_a_step(build, output_of, tmp_path):
    running_sums().save(tmp_path / "m.kiln")
    np.save(tmp_path / "samples.npy", np.arange(12, dtype="float32").reshape(6, 2))
    np.save(tmp_path / "gains.npy", np.array([1, 2, 3], "float32"))
    output_of(build / "bin/kiln-run", tmp_path / "m.kiln", "--inputs", tmp_path, "--outputs", tmp_path)
    assert np.load(tmp_path / "sums.npy").tolist() == [[-2, -2], [-6, -6], [-12, -12]]
    # A loop, its three loads, the old total's copy, one kernel, its two stores, and the condition's copies.
    assert "in 7 steps" in output_of(build / "bin/kiln", "inspect", tmp_path / "m.kiln")


def test_streams_must_be_declared_and_agree():
    with pytest.raises(kiln.CompileError, match="no h2d_stream is named 'typo'"):
        compiled(lambda: ops.host_load("typo"))
    with pytest.raises(kiln.CompileError, match=r"takes f32\[2\], got f32\[1\]"):
        compiled(lambda x: ops.host_store(ops.d2h_stream("y", "float32", (2,)), x), ONE)


def test_sends_and_receives_keep_their_order():
    mailbox = []
    kiln.register_custom_op("question", mailbox.append)
    kiln.register_custom_op("answer", lambda: mailbox.pop() * 10)

    def converse(x):
        for _ in range(3):
            ops.host_send("question", x + 1)
            x = ops.host_receive("answer", "float32", (1,))
        return x

    assert compiled(converse, ONE)([0]) == [1110]


def test_a_host_embedding_is_read_and_updated_where_it_lies(random):
    table, notices = random(10, 4), []
    original = table.copy()
    kiln.register_host_embedding("table", table, lambda: notices.append(table.copy()))

    def step(at):
        before = ops.host_embedding_lookup("table", at, 4)
        ops.host_embedding_update("table", at, -0.5 * before)
        ops.host_embedding_notify("table")
        return before, ops.host_embedding_lookup("table", at, 4)

    model = compiled(step, (np.array([1, 2, 3]),))
    before, after = model([7, 2, 7])
    np.testing.assert_array_equal(before, original[[7, 2, 7]])
    np.testing.assert_array_equal(after, [0 * original[7], original[2] / 2, 0 * original[7]])
    np.testing.assert_array_equal(notices, [table])
    with pytest.raises(kiln.RunError, match="index 10 is out of range for a table of 10 rows"):
        model([0, 10, 1])


def test_lookups_in_one_table_are_combined():
    calls = []

    def look_up(*indices):
        calls.append(len(indices))
        return tuple(np.repeat(at[..., None], 2, -1).astype("float32") for at in indices)

    kiln.register_custom_op("rows", look_up)

    def model(at):
        first, second = (ops.host_embedding_lookup("rows", at + k, 2) for k in (1, 2))
        return ops.host_embedding_lookup("rows", (first + second).astype("int64"), 2)

    assert compiled(model, (np.array(0),))(3).tolist() == [[9, 9], [9, 9]]
    assert calls == [2, 1]


def test_an_idle_stream_uses_no_processor():
    with compiled(lambda x: -x, ONE, replicas=2).stream(low_latency=True) as stream:
        stream.push([1])
        stream.pop()
        time.sleep(0.05)
        used = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - used < 0.1


@pytest.mark.parametrize("error", [kiln.CancelledError, kiln.EndOfStreamError, SystemExit])
def test_any_error_of_the_source_reaches_the_consumer(error):
    def source():
        yield [1]
        raise error("lost")

    with pytest.raises(error, match="lost"):
        list(compiled(lambda x: -x, ONE).stream(source()))


def test_a_stream_that_has_ended_frees_its_context():
    total = kiln.Variable("total", np.zeros(1, "float32"))
    model = compiled(lambda x: total.write(total.read() + x), ONE)
    ended = model.stream([[1], [2]])
    assert list(ended) == [None, None]
    cancelled = model.stream()
    cancelled.cancel()
    model([4])
    assert model.variables["total"] == [7]
    with pytest.raises(kiln.EndOfStreamError):
        ended.pop()


def test_cancelling_ends_an_endless_loop():
    model = compiled(lambda x: ops.while_loop(lambda y: y[0] > 0, lambda y: y[0] + 1, [x]), ONE)
    with model.stream() as stream:
        stream.push([1])
        with pytest.raises(TimeoutError):
            stream.pop(timeout=0.05)
        with pytest.raises(kiln.InputError, match="time-out"):
            stream.pop(timeout=float("nan"))
    assert model([-1]) == [-1]


def test_python_can_exit_with_a_stream_open(build, output_of, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(build / "python"))
    script = (
        "import kiln, numpy; x = numpy.ones(1, 'f'); s = kiln.compile(lambda x: -x, (x,)).stream([x] * 999)"
    )
    assert output_of(sys.executable, "-c", script + "; print(s.pop())") == "[-1.]\n"

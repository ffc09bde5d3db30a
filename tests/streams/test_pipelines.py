"""Every schedule and mapping against NumPy, and what a pipeline refuses."""

import json
import subprocess

import numpy as np
import pytest

import kiln
from kiln import ops

WEIGHTS = np.random.default_rng(1).standard_normal((6, 16, 16), np.float32) / 4
EXAMPLES = (np.ones((2, 16), "float32"), np.ones(16, "float32"))


def network(library, mark=lambda x, stage: x):
    """With a skip connection over every stage, an input that only the last needs, and an early output."""

    def model(x, bias):
        early = y = library.tanh(x @ WEIGHTS[0])
        for layer in range(1, 6):
            y = library.tanh(mark(y, layer // 2) @ WEIGHTS[layer])
        return y + early + bias, early

    return model


def compiled(function, examples=EXAMPLES, **options):
    return kiln.compile(function, examples, target="host", dims={"batch": (0, 8)}, **options)


CONFIGURATIONS = [
    {"stages": 2},
    {"stages": 6},
    {"stages": 3, "schedule": "interleaved", "selection_order": "hoof"},
    {"stages": 3, "schedule": "sequential"},
    {"stages": 3, "schedule": "sequential", "batch_serialization": 4},
    {
        "stages": 3,
        "batch_serialization": 2,
        "stage_option": {"1.threads": 1, "0.fifo_depth": 9, "2.scheduler": "clustering"},
    },
    {"stages": 4, "stage_option": {"3.device": 0, "2.device": 1}},
    {"stages": 4, "schedule": "interleaved", "stage_option": {"3.device": 0, "2.device": 1}},
    {"stages": 2, "replicas": 3},
    {"replicas": 5},
    {"stages": 3, "memory_budget": "2MiB", "offload_weights": True, "min_offload_size": 0},
]


@pytest.mark.parametrize("options", CONFIGURATIONS, ids=str)
def test_every_configuration_gives_the_plain_results(random, options):
    model = compiled(network(ops), **options)
    for threads, count in (1, 0), (2, 1), (7, 2), (2, 23):
        context = model.new_context(threads=threads)
        elements = [(random(rows % 9, 16), random(16)) for rows in range(3, 3 + count)]
        results = [*context.stream(elements), *(context(*element) for element in elements[:2])]
        for element, result in zip(elements + elements[:2], results, strict=True):
            np.testing.assert_allclose(result, network(np)(*element), atol=1e-5)


def test_marks_decide_the_stages(random, report_of):
    x, bias = random(3, 16), random(16)
    for options, launches in ({}, [2, 2, 2]), ({"stages": 1}, [6]):
        model = compiled(network(ops, ops.ipu_copy), **options)
        np.testing.assert_allclose(model(x, bias), network(np)(x, bias), atol=1e-5)
        stages = report_of(model)["stages"]
        assert [stage["launches"] for stage in stages] == launches


def test_cuts_balance_the_work_where_little_crosses(random, report_of):
    def model(x):
        for _ in range(4):
            x = ops.tanh(ops.tanh(x @ random(64, 1024)) @ random(1024, 64))
        return x

    stages = report_of(compiled(model, (random(8, 64),), stages=2))["stages"]
    assert [stage["launches"] for stage in stages] == [4, 4]
    assert stages[0]["fifos"] == [{"to": 1, "depth": 6, "bytes": 8 * 64 * 4}]


@pytest.mark.parametrize(
    ("options", "stalls"),
    [
        ({}, False),
        ({"schedule": "interleaved", "stage_option": {"1.device": 0}}, False),
        ({"stage_option": {"2.device": 0}}, True),
    ],
)
def test_the_signature_says_whether_it_can_stall(options, stalls):
    model = compiled(network(ops), stages=3, **options)
    assert model.can_stall == stalls
    with model.stream() as stream:
        stream.push(*EXAMPLES)
        if stalls:
            with pytest.raises(TimeoutError):
                stream.pop(timeout=0.05)
            stream.close()
        assert stream.pop()[0].shape == (2, 16)


def test_sizes_that_depend_on_data_cross_stages(random):
    def model(x, bias):
        chosen = ops.masked_select(x, x > 0)
        return ops.ipu_copy(bias, 1) * ops.arange(chosen.shape[0] * x.shape[0]).astype("float32")[
            :, None
        ], ops.ipu_copy(chosen, 2) * 2

    elements = [(random(rows, 16), random(16)) for rows in (3, 0, 8)]
    for (x, bias), (scaled, doubled) in zip(elements, compiled(model).stream(elements), strict=True):
        np.testing.assert_array_equal(doubled, x[x > 0] * 2)
        np.testing.assert_array_equal(
            scaled, bias * np.arange(len(doubled) * len(x), dtype="float32")[:, None]
        )


def feedback(mark):
    state = kiln.Variable("state", np.zeros(16, "float32"))

    def model(x, bias):
        y = mark(ops.softmax(x + state.read()), 1)
        state.write(ops.sum(ops.softmax(y * bias), 0))
        return y

    return model


def test_state_that_stages_share_needs_the_sequential_schedule(random):
    with pytest.raises(kiln.CompileError, match=r"they share 'state', which needs --schedule sequential"):
        compiled(feedback(ops.ipu_copy))
    elements = [(random(2, 16), random(16)) for _ in range(9)]
    expected = list(compiled(feedback(lambda x, _: x)).stream(elements))
    np.testing.assert_allclose(
        list(compiled(feedback(ops.ipu_copy), schedule="sequential").stream(elements)), expected, atol=1e-6
    )


def test_an_automatic_cut_keeps_state_in_one_stage(random):
    def model(x, bias):
        return network(ops)(inner(x, bias), bias)

    inner = feedback(lambda x, _: x)
    elements = [(random(2, 16), random(16)) for _ in range(9)]
    np.testing.assert_allclose(
        list(compiled(model, stages=5).stream(elements)), list(compiled(model).stream(elements)), atol=1e-6
    )


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        (
            lambda x, _: ops.ipu_copy(ops.exp(ops.ipu_copy(x, 2)), 1),
            {},
            r"test_pipelines.py:\d+: a tensor of stage 2 cannot go back to stage 1",
        ),
        (lambda x, _: ops.call(lambda given: [ops.ipu_copy(given[0], 1)], [x]), {}, "inside a call"),
        (network(ops, ops.ipu_copy), {"stages": 2}, "the model marks 3 stages"),
        (network(ops), {"stages": 50}, r"at most \d stages, not 50"),
        (network(ops), {"schedule": "sequential"}, "need a pipeline"),
        (network(ops), {"stages": 2, "stage_option": {"2.device": 0}}, "the last is 1"),
        (network(ops), {"stages": 2, "stage_option": {"1.colour": 0}}, "unknown stage option 'colour'"),
    ],
)
def test_refusals(model, options, complaint):
    with pytest.raises(kiln.CompileError, match=complaint):
        compiled(model, **options)


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_failing_stage_ends_the_stream_after_the_elements_before(replicas):
    def model(at):
        return ops.take(WEIGHTS[0, 0], ops.ipu_copy(at + 1, 1))

    model = kiln.compile(model, (np.array(0),), target="host", replicas=replicas)
    with model.stream(iter(range(10, 10**9))) as stream:
        assert [stream.pop() for _ in range(5)] == list(WEIGHTS[0, 0, 11:])
        for wait in stream.pop, lambda: stream.push(0):
            with pytest.raises(kiln.RunError, match="index 16 is out of range"):
                wait()
    assert model(0) == WEIGHTS[0, 0, 1]


def test_the_commands_show_stages_bubbles_and_queues(random, build, output_of, tmp_path):
    kiln_command, file = build / "bin/kiln", tmp_path / "m.kiln"
    kiln.capture(network(ops), EXAMPLES).save(tmp_path / "m.kir")
    assert "Pipeline, grouped" in output_of(
        kiln_command, "compile", tmp_path / "m.kir", "-o", file, "--stages=3"
    )
    assert output_of(
        kiln_command, "verify", tmp_path / "m.kir", "--stages=3", "--replicas=2", "--target=host"
    )
    report = json.loads(
        output_of(
            kiln_command,
            "bench",
            file,
            "--stream",
            "--json",
            "--profile",
            "--seconds=0.05",
            "--trace",
            tmp_path / "t",
        )
    )
    assert (
        [stage["stage"] for stage in report["stages"]]
        == sorted({step["stage"] for step in report["profile"]})
        == [0, 1, 2]
    )
    names = {event["name"] for event in json.loads((tmp_path / "t").read_text())["traceEvents"]}
    assert names >= {"stage 2", "bubble", "queue of stage 1"}
    output_of(kiln_command, "inspect", file, "--html", tmp_path / "m.html")
    assert "stage 2, element 7" in (tmp_path / "m.html").read_text()

    x, bias = random(5, 2, 16), random(5, 16)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "bias.npy", bias)
    run = [build / "bin/kiln-run", file, "--stream", "--inputs", tmp_path, "--outputs", tmp_path]
    output_of(*run)
    np.testing.assert_allclose(np.load(tmp_path / "output0.npy"), network(np)(x, bias[:, None])[0], atol=1e-5)
    np.save(tmp_path / "bias.npy", bias[:4])
    assert "'bias' has 4 elements" in subprocess.run(run, check=False, capture_output=True, text=True).stderr

"""A budget as a user meets it: the command's words, the process's size, the page and the trace."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pytest

import kiln
from bench.models.synthetic import GraphWriter
from kiln import ops

MIB = 1 << 20
NAME = "</title><script>alert(1)</script>&"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """48 MiB of weights, of which one has 16, and the result that NumPy gives."""
    folder = tmp_path_factory.mktemp("budget")
    graph = GraphWriter()
    x = expected = graph.normal(4, 1024)
    value = "x"
    for columns in [1024] * 8 + [4096]:
        weight = graph.normal(1024, columns) / 32
        value = graph.op("Tanh", graph.op("MatMul", value, graph.constant(weight), name=NAME))
        expected = np.tanh(expected @ weight)
    np.save(folder / "x.npy", x)
    return graph.save(folder / "model.onnx", ["batch", 1024], value, ["batch", 4096]), expected


@pytest.fixture
def compile_within(build, model, tmp_path):
    def run(budget, *options, dim="batch=1:4"):
        command = [build / "bin/kiln", "compile", model[0], "-o", tmp_path / "m.kiln", "--target=host"]
        command += [f"--memory-budget={budget}", f"--dim={dim}", *options]
        return subprocess.run(command, check=False, capture_output=True, text=True)

    return run


def test_the_process_grows_by_no_more_than_the_budget(build, model, compile_within, output_of, tmp_path):
    def peak_bytes(*arguments):
        output_of("time", "--format=%M", f"--output={tmp_path}/peak", build / "bin/kiln-run", *arguments)
        return 1024 * int((tmp_path / "peak").read_text())

    idle = peak_bytes("--version")
    for budget in 2, 24:
        chosen = compile_within(f"{budget}MiB").stdout
        assert f"of a budget of {budget}.0 MiB" in chosen
        assert "streamed in slices" in chosen
        peak = peak_bytes(tmp_path / "m.kiln", "--inputs", model[0].parent, "--outputs", tmp_path / "out")
        # A run touches more of the shared libraries than printing the version does.
        assert peak - idle < (budget + 1) * MIB
        np.testing.assert_allclose(np.load(next((tmp_path / "out").iterdir())), model[1], atol=1e-4)


def test_the_smallest_budget_that_is_named_is_the_smallest_that_works(compile_within, tmp_path):
    refusal = compile_within("100KiB")
    assert refusal.returncode == 1
    assert "f32[batch,1024]" in refusal.stderr
    smallest = int(re.search(r"the smallest that works is (\d+)KiB", refusal.stderr)[1])
    assert f"works is {smallest}KiB" in compile_within(f"{smallest - 1}KiB").stderr
    assert not (tmp_path / "m.kiln").exists()
    assert compile_within(f"{smallest}KiB").returncode == 0


def test_an_unbounded_dimension_is_named(compile_within):
    assert "give --dim batch=1:MAX" in compile_within("8M", "--slice=off", dim="batch=1:").stderr


@pytest.mark.parametrize(
    "option", ["--memory-budget=lots", "--scheduler=fastest", "--io-tiles=-1", "--recompute=2"]
)
def test_a_bad_value_is_wrong_usage(compile_within, option):
    result = compile_within("8M", option)
    assert result.returncode == 2
    assert f"got '{option.partition('=')[2]}'" in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        "--look-ahead-depth=2 --scheduler=post-order",
        "--look-ahead-search-space=2 --scheduler=clustering",
        "--io-memory=1M",
        "--io-tiles=2",
        "--io-tiles=2 --recompute=on",
        "--min-offload-size=0",
        "--merge-remote-buffers=off",
        "--merge-limit=0",
    ],
)
def test_an_option_with_nothing_to_act_on_is_refused(build, model, tmp_path, options):
    command = [build / "bin/kiln", "compile", model[0], "-o", tmp_path / "m.kiln", *options.split()]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    assert result.returncode == 1
    assert options.partition("=")[0] in result.stderr
    assert " need" in result.stderr


def test_the_recorded_options_make_the_same_file(build, model, compile_within, output_of, tmp_path):
    compile_within("0.01 GB", "--scheduler=clustering", "--recompute=off", "--io-tiles=2", "--io-memory=1M")
    report = json.loads(output_of(build / "bin/kiln", "inspect", tmp_path / "m.kiln", "--json"))
    assert (report["memory_budget"], report["io_workers"]) == (10_000_000, 2)
    (tmp_path / "options.json").write_text(json.dumps(report["options"]))
    output_of(
        build / "bin/kiln",
        "compile",
        model[0],
        "-o",
        tmp_path / "n.kiln",
        "--config",
        tmp_path / "options.json",
    )
    assert (tmp_path / "n.kiln").read_bytes() == (tmp_path / "m.kiln").read_bytes()


def test_the_page_keeps_names_as_text(build, compile_within, output_of, tmp_path):
    compile_within("8M")
    output_of(build / "bin/kiln", "inspect", tmp_path / "m.kiln", "--html", tmp_path / "m.html")
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed((tmp_path / "m.html").read_text())
    assert {"svg", "rect", "table"} <= tags
    assert "script" not in tags
    assert any(NAME in text for text in texts)
    assert "budget: 8.0 MiB" in texts


def test_the_trace_has_a_lane_for_each_kind_of_worker(build, compile_within, output_of, tmp_path):
    compile_within("8M")
    output_of(
        build / "bin/kiln",
        "bench",
        tmp_path / "m.kiln",
        "--threads=1",
        "--seconds=0.2",
        "--trace",
        tmp_path / "t",
    )
    events = json.loads((tmp_path / "t").read_text())["traceEvents"]
    assert {event["args"]["name"] for event in events if event["ph"] == "M"} == {"compute", "IO worker 1"}
    assert {(event["tid"], event["name"]) for event in events} >= {
        (0, "start load"),
        (0, "stall"),
        (1, "load"),
    }


def test_a_spill_file_has_no_name(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    total = kiln.Variable("total", np.ones(5000, "float32"))
    counter = kiln.compile(
        lambda x: total.write(total.read() + x), (np.ones(1, "float32"),), offload_variables=True
    )
    counter([2])
    assert (counter.variables["total"] == 3).all()
    assert not list(tmp_path.iterdir())

    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    with pytest.raises(kiln.Error, match="TMPDIR names the folder"):
        counter.new_context()([2])


@pytest.mark.parametrize(("dtype", "stored"), [("f32", "<f4"), ("f32", ">f4"), ("bf16", "<f4")])
def test_converting_files_takes_no_second_copy(build, output_of, tmp_path, dtype, stored):
    x = np.asfortranarray(np.arange(2000 * 2100).reshape(2000, 2100) % 251, stored)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "m.txt").write_text(f"graph(%x: {dtype}[2000,2100]) {{\n%y = neg %x\nreturn %y as y\n}}")
    output_of(build / "bin/kiln", "compile", tmp_path / "m.txt", "-o", tmp_path / "m.kiln", "--target=host")
    run = [build / "bin/kiln-run", tmp_path / "m.kiln", "--inputs", tmp_path, "--outputs", tmp_path]
    output_of("time", "--format=%M", f"--output={tmp_path}/peak", *run)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), -x)
    assert 1024 * int((tmp_path / "peak").read_text()) < 2 * x.size * (2 if dtype == "bf16" else 4) + 8 * MIB


def test_threads_share_a_remote_buffer():
    def count(x):
        total = ops.remote_load("total", "float32", (1,)) + x
        ops.remote_store("total", total)
        return total

    counter = kiln.compile(count, (np.ones(1, "float32"),))
    with ThreadPoolExecutor(3) as pool:
        assert sorted(total[0] for total in pool.map(counter, [[1]] * 600)) == list(range(1, 601))


def test_a_large_bound_on_a_late_size_counts():
    def total(n):
        return ops.sum(ops.cumsum(ops.arange(ops.to_size(n, 40_000_000)), 0))

    with pytest.raises(kiln.CompileError, match=r"the smallest that works is 3\d\dMiB"):
        kiln.compile(total, (np.array(4),), memory_budget="8M")

"""kiln.onnx in the place of onnxruntime."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln
import kiln.onnx
from kiln.onnx import InferenceSession, RunOptions, SessionOptions
from tests.onnx.sessions import expect_agreement, parse, reference_session

X = np.float32([[1, 2], [3, 4], [5, 6]])
METADATA = {"character": 'a\nж\t\x1b[0m"', "empty": ""}


@pytest.fixture
def model():
    model = parse(
        """(float[batch,2] x, int64[?] n, float[2] offset)
                => (float[batch,2] y, float total, seq(map(string, float)) shares) {
            y = Add(x, offset)
            total = ReduceSum<keepdims=0>(y)
            shares = ai.onnx.ml.ZipMap<classlabels_strings=["no", "yes"]>(y)
        }""",
        offset=np.float32([10, 20]),
    )
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "about the model", "about the graph"
    onnx.helper.set_model_props(model, METADATA)
    return model


FEEDS = {"x": X, "n": np.int64([1])}


def described(session):
    meta = session.get_modelmeta()
    fields = [
        "producer_name",
        "graph_name",
        "graph_description",
        "domain",
        "description",
        "version",
        "custom_metadata_map",
    ]
    args = [
        [(arg.name, arg.type, arg.shape) for arg in group]
        for group in (session.get_inputs(), session.get_outputs())
    ]
    return args, [getattr(meta, name) for name in fields], session.get_providers()


@pytest.mark.parametrize("kind", ["bytes", "path", "compiled", "compiled bytes"])
def test_it_describes_and_runs_a_model_as_onnx_runtime_does(model, tmp_path, kind):
    path = tmp_path / ("model.kiln" if "compiled" in kind else "model.onnx")
    kiln.compile(model, target="host").save(path) if "compiled" in kind else onnx.save(model, path)
    session = InferenceSession(
        path.read_bytes() if "bytes" in kind else path, providers=["CPUExecutionProvider"]
    )
    assert described(session) == described(reference_session(model))
    expect_agreement(model, FEEDS, {"x": X.tolist(), "n": [1]}, session=session)
    assert [np.shape(each) for each in session.run(["total", "y", "total"], FEEDS)] == [(), (3, 2), ()]


def test_a_compiled_file_needs_only_the_loader(model, tmp_path, build):
    kiln.compile(model, target="host").save(tmp_path / "model.kiln")
    program = """if True:
        import sys, kiln.onnx
        session = kiln.onnx.InferenceSession(sys.argv[1], kiln.onnx.SessionOptions())
        shares = session.run(["shares"], {"x": [[1, 2]], "n": [1]})
        print(shares, {"kiln._compiler", "onnx"} & set(sys.modules))"""
    command = [sys.executable, "-c", program, tmp_path / "model.kiln"]
    result = subprocess.run(command, cwd=build / "python", capture_output=True, text=True, check=True)
    assert result.stdout == "[[{'no': 11.0, 'yes': 22.0}]] set()\n"


def test_an_input_with_a_default_may_be_given(model):
    session = expect_agreement(model, FEEDS, FEEDS | {"offset": np.float32([1, 2])}, FEEDS)
    assert [arg.name for arg in session.get_overridable_initializers()] == ["offset"]


@pytest.mark.parametrize(
    ("names", "feeds", "complaint"),
    [
        (["z"], FEEDS, "no output \\['z'\\]"),
        (None, {"x": X}, "\\['n'\\] are missing"),
        (None, FEEDS | {"m": X}, "no input \\['m'\\]"),
        (None, FEEDS | {"x": X.astype(np.int32)}, "input 'x'"),
        (None, FEEDS | {"x": X.T}, "input 'x'"),
    ],
)
def test_bad_calls(model, names, feeds, complaint):
    with pytest.raises(kiln.InputError, match=complaint):
        InferenceSession(model.SerializeToString()).run(names, feeds)


def test_a_model_whose_inputs_decide_its_ranks_is_compiled_when_they_come(tmp_path):
    model = parse("(float[] x, int64[1] axis) => (float[] y) { y = ReduceSum<keepdims=0>(x, axis) }")
    onnx.save(model, tmp_path / "model.onnx")
    session = InferenceSession(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").unlink()
    calls = [{"x": x, "axis": np.int64([axis])} for x, axis in [(X, 0), (X, 1), (X[0], 0), (X[:2], 0)]]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda feeds: expect_agreement(model, feeds, session=session), calls))


def test_axes_of_one_name_that_broadcast():
    model = parse("(float[n,2] a, float[n,2] b) => (float[] y) { y = Add(a, b) }")
    session = expect_agreement(model, {"a": X, "b": X}, {"a": X, "b": X[:1]})
    with pytest.raises(kiln.InputError, match="input 'b'"):
        session.run(None, {"a": X, "b": X[:2]})


def test_options_that_are_honoured(model):
    options = SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    options.graph_optimization_level = kiln.onnx.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    options.add_free_dimension_override_by_name("batch", 3)
    options.add_free_dimension_override_by_name("unused", 5)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = InferenceSession(
            model.SerializeToString(), options, [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
        )
    assert session.get_inputs()[0].shape == [3, 2]
    with pytest.raises(kiln.InputError):
        session.run(None, FEEDS | {"x": X[:2]})


@pytest.mark.parametrize(
    "ask",
    [
        lambda: SessionOptions().add_session_config_entry("optimization.enable_gelu_approximation", "1"),
        lambda: SessionOptions().add_initializer("w", X),
        lambda: SessionOptions().register_custom_ops_library("ops.so"),
        lambda: RunOptions().add_active_adapter(None),
    ],
)
def test_options_that_could_change_results_are_refused(ask):
    with pytest.raises(kiln.CompileError, match="cannot honour"):
        ask()


def test_terminate_stops_a_run_and_leaves_the_session_usable():
    model = parse("""(float[3,2] x, int64 trips) => (float[] y) {
        y = Loop(trips, "", x)
                <body = b (int64 i, bool c, float[] old)
                => (bool d, float[] new) { d = Identity(c)\n new = Cos(old) }>
    }""")
    session, options = InferenceSession(model.SerializeToString()), RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for trips in 2**60, 1:
        with pytest.raises(kiln.CancelledError):
            session.run(None, {"x": X, "trips": np.array(trips)}, options)
    expect_agreement(model, {"x": X, "trips": np.array(2)}, session=session)


def test_metadata_survives_every_format(model, tmp_path, build, output_of):
    program = kiln.capture(model)
    program.save(tmp_path / "model.kir")
    (tmp_path / "model.txt").write_text(str(program))
    for source in "model.kir", "model.txt":
        executable = kiln.compile(
            tmp_path / source,
            target="host",
            stages=1,
            dims={"batch": (1, 4), "n_dim0": (1, 4)},
            memory_budget="64MiB",
        )
        assert executable.metadata.items() > METADATA.items()
    executable.save(tmp_path / "model.kiln")
    command = [build / "bin/kiln", "inspect", tmp_path / "model.kiln"]
    assert json.loads(output_of(*command, "--json"))["metadata"] == executable.metadata
    assert "\x1b" not in output_of(*command)


def test_an_executable_takes_a_dict_and_a_number_of_threads(model):
    executable = kiln.compile(model.SerializeToString(), target="host", threads=1)
    np.testing.assert_array_equal(executable(FEEDS)[0], executable(**FEEDS)[0])
    np.testing.assert_array_equal(executable({"n": [1]}, x=X)[0], X + np.float32([10, 20]))
    with pytest.raises(kiln.InputError, match="given twice"):
        executable(FEEDS, x=X)


def test_a_library_finds_it_under_onnx_runtimes_name(build, model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    program = f"""
import sys, kiln.onnx
sys.modules["onnxruntime"] = kiln.onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
try:
    onnxruntime.InferenceSession({str(tmp_path / "model.onnx")!r}).run(None, {{}})
except InvalidArgument:
    print(onnxruntime.__version__)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=build / "python", text=True)
    assert printed.split() == [onnxruntime.__version__]


def test_sequences_come_out_as_lists(tmp_path):
    model = parse("""(float[n,2] x) => (seq(float[]) pair, seq(float[]) rows, seq(float[]) none) {
        total = ReduceSum(x)
        pair = SequenceConstruct(x, total)
        rows = SplitToSequence<keepdims=0>(x)
        none = SequenceEmpty()
    }""")
    kiln.compile(model, target="host").save(tmp_path / "model.kiln")
    feeds = {"x": np.float32([[1, 2], [3, 4], [5, 6]])}
    got = InferenceSession(tmp_path / "model.kiln").run(None, feeds)
    np.testing.assert_equal(got, reference_session(model).run(None, feeds))
    assert [type(each) for each in got] == [list] * 3

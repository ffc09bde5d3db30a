"""Loading, calling, and how arrays cross."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
from kiln import TensorSpec, ops

X = np.arange(12, dtype=np.float32).reshape(4, 3)
BIAS = np.float32([10, 20, 30])


@pytest.fixture(scope="module")
def shift():
    examples = (TensorSpec("float32", ("batch", 3)), TensorSpec("float32", (3,)))
    return kiln.compile(lambda x, bias: x + bias, examples, dims={"batch": (0, 8)}, target="host")


@pytest.fixture(scope="module")
def counter_file(tmp_path_factory):
    total = kiln.Variable("total", np.int64([0, 100]))

    def add(amount):
        total.write(total.read() + amount)

    entries = {"add": add, "get": lambda: total.read()}
    path = tmp_path_factory.mktemp("counter") / "counter.kiln"
    kiln.compile(entries, {"add": TensorSpec("int64", ())}, target="host").save(path)
    return path


def test_inputs_go_by_position_or_by_name(shift):
    for result in shift(X, BIAS), shift(X, bias=BIAS), shift(bias=BIAS, x=X):
        assert_array_equal(result, X + BIAS, strict=True)


def test_the_signature_is_described(shift):
    assert shift.inputs == {"x": TensorSpec("float32", ("batch", 3)), "bias": TensorSpec("float32", (3,))}
    assert shift.outputs == {"output": TensorSpec("float32", ("batch", 3))}
    assert shift.dims == {"batch": (0, 8)}
    assert "main(x: float32[batch, 3], bias: float32[3])" in repr(shift)


def test_results_belong_to_the_caller(shift):
    first = shift(X, BIAS)
    second = shift(first, BIAS)
    second += 1
    assert_array_equal(first, X + BIAS)
    assert_array_equal(second, X + 2 * BIAS + 1)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


LAYOUTS = {
    "transposed": np.asfortranarray(X),
    "reversed": X[::-1, ::-1],
    "sliced": X[::2],
    "broadcast": np.broadcast_to(X[0], (4, 3)),
    "big-endian": X.astype(">f4"),
    "unaligned": unaligned(X),
    "field": field_of_records(X),
    "empty": X[:0],
    "list": X.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_layout_is_misread(shift, layout):
    assert_array_equal(shift(LAYOUTS[layout], BIAS), np.asarray(LAYOUTS[layout]) + BIAS)


def test_any_dlpack_producer_will_do(shift):
    assert_array_equal(shift(OnlyDlpack(X[::-1]), BIAS), X[::-1] + BIAS)
    assert_array_equal(kiln.jit(lambda x: -x)(OnlyDlpack(X)), -X)


def test_every_element_type_crosses_both_ways():
    dtypes = [np.bool_, *"bhiqBHIQefd", ml_dtypes.bfloat16]
    arrays = [np.arange(4).astype(dtype) for dtype in dtypes]
    results = kiln.jit(lambda arrays: [array[::-1] for array in arrays])(arrays)
    for array, result in zip(arrays, results, strict=True):
        assert result.dtype == array.dtype
        assert result.tobytes() == array[::-1].tobytes()


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((X.T, BIAS), {}, r"input 'x': expected f32\[batch, 3\], got f32\[3, 4\]"),
        ((X, BIAS.astype(float)), {}, r"input 'bias': expected f32\[3\], got f64\[3\]"),
        ((np.zeros((9, 3), "float32"), BIAS), {}, "batch"),
        ((X,), {}, r"input 'bias': expected f32\[3\], got nothing"),
        ((X, BIAS, X), {}, r"expected the inputs \(x, bias\), got 3"),
        ((X, BIAS), {"x": X}, "'x' is given twice"),
        ((X,), {"bais": BIAS}, "no input is named 'bais'; expected one of 'x', 'bias'"),
        ((X, None), {}, "'bias'.* got NoneType"),
        ((X, BIAS.astype("complex64")), {}, "'bias'.* complex64"),
        ((X, np.ma.masked_less(BIAS, 15)), {}, "'bias'.* mask"),
    ],
)
def test_a_wrong_argument_is_named(shift, args, kwargs, message):
    with pytest.raises(kiln.InputError, match=message):
        shift(*args, **kwargs)
    assert_array_equal(shift(X, BIAS), X + BIAS)


def test_a_failed_run_names_the_line_and_does_no_harm():
    lookup = kiln.jit(lambda indices: ops.take(BIAS, indices))
    with pytest.raises(kiln.RunError, match=r"test_executable\.py:\d+.*7"):
        lookup(np.int64([7]))
    assert lookup(np.int64([1])) == 20


def test_a_bad_file_is_a_load_error(shift, tmp_path):
    with pytest.raises(kiln.LoadError, match=r"missing\.kiln"):
        kiln.load(tmp_path / "missing.kiln")
    shift.save(tmp_path / "cut.kiln")
    os.truncate(tmp_path / "cut.kiln", 100)
    with pytest.raises(kiln.LoadError, match=r"cut\.kiln"):
        kiln.load(tmp_path / "cut.kiln")
    with pytest.raises(kiln.Error, match="cannot write"):
        shift.save(tmp_path / "no/such/folder.kiln")


def test_entry_points_share_the_variables(counter_file):
    counter = kiln.load(counter_file)
    assert counter(5) is None
    assert_array_equal(counter.entries["get"](), [5, 105])
    assert_array_equal(counter.new_context().variables["total"], [0, 100])
    counter.variables["total"] = [1, 2]
    counter.entries["add"](amount=1)
    assert_array_equal(counter.variables["total"], [2, 3])
    counter.variables.reset()
    assert_array_equal(counter.variables["total"], [0, 100])
    with pytest.raises(kiln.InputError, match=r"variable 'total': expected i64\[2\], got i64\[3\]"):
        counter.variables["total"] = [1, 2, 3]
    with pytest.raises(kiln.InputError, match=r"1\.5 does not fit in int64"):
        counter(1.5)


def test_threads_get_their_own_results(shift):
    def is_right(number):
        x = np.full((number % 8, 3), number, "float32")
        return all(np.array_equal(shift(x, BIAS), x + BIAS) for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(16)))


def test_python_can_exit_while_a_daemon_thread_is_in_a_call(build, output_of, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(build / "python"))
    script = """
import itertools, threading, time, kiln, numpy
x = numpy.ones((64, 64), "f")
model = kiln.compile(lambda x: x @ x, (x,))
threading.Thread(target=lambda: all(model(x).size for _ in itertools.count()), daemon=True).start()
time.sleep(0.1)
print("exiting")
"""
    assert output_of(sys.executable, "-c", script) == "exiting\n"


def test_threads_lose_no_update_of_a_variable(counter_file):
    counter = kiln.load(counter_file)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: [counter(1) for _ in range(500)], range(8)))
    assert_array_equal(counter.variables["total"], [4000, 4100])


def test_a_call_releases_the_gil(counter_file):
    counter, has_run, interval = kiln.load(counter_file), [], sys.getswitchinterval()
    one, gate = np.array(1), threading.Event()
    other = threading.Thread(target=lambda: has_run.append(gate.wait()))
    sys.setswitchinterval(1000)  # Now a thread runs only if the GIL is given up.
    try:
        other.start()
        gate.set()
        assert any(counter(one) or has_run for _ in range(5_000_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_loading_and_running_need_no_llvm(counter_file, build):
    script = f"import kiln; kiln.load({str(counter_file)!r})(1); print(open('/proc/self/maps').read())"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=build / "python", capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "_runtime" in result.stdout
    assert "LLVM" not in result.stdout


def test_load_takes_a_path_and_not_bytes():
    with pytest.raises(TypeError, match=r"expected the path of a \.kiln file as a str or a Path, got bytes"):
        kiln.load(b"\x89KILN")


def test_a_file_name_need_not_be_utf8(root, tmp_path):
    stem = tmp_path / os.fsdecode(b"caf\xe9")
    source = shutil.copy(root / "examples/spirals.onnx", f"{stem}.onnx")
    points = np.float32([[1, 2]])
    (expected,) = kiln.onnx.InferenceSession(source).run(None, {"points": points})
    kiln.capture(source).save(f"{stem}.kir")
    kiln.compile(f"{stem}.kir", target="host").save(f"{stem}.kiln")
    assert_array_equal(kiln.load(f"{stem}.kiln")(points), expected)
    with pytest.raises(kiln.LoadError, match="No such file"):
        kiln.load(f"{stem}.absent")

"""Tracing Python functions, checked against the same code on NumPy's arrays."""

import dataclasses
import inspect
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kiln
from kiln import TensorSpec, ops

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ROWS = TensorSpec("float32", ("n", 3))


def test_operators_mean_what_numpys_do():
    names = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne matmul"
    a, b = np.int32([[-7, 5], [3, 2]]), np.int32([[2, 3], [1, 2]])

    def apply_all(x, y):
        results = {"negative": -x, "abs": abs(x), "invert": ~x, "T": x.T, "weak": 2 - x, "list": list(x)[1]}
        for name in names.split():
            results[name] = getattr(operator, name)(x, y)
            results[f"reflected {name}"] = getattr(operator, name)(a, y)
        return results

    actual = kiln.jit(apply_all)(a, b)
    for name, expected in apply_all(a, b).items():
        assert_allclose(actual[name], expected, rtol=1e-6, err_msg=name)


def test_indexing_means_what_numpys_does():
    s, rows = np.s_, np.array([[1, 0], [-1, 1]])
    indices = [
        s[1],
        s[-1, 1:],
        s[..., ::-1],
        s[:, None, 2:0:-1],
        s[0, ..., -9:9:3],
        s[:, 5:],
        s[1, 2, 3],
        s[()],
    ]
    indices += [s[rows], s[:, [2, 0]], s[:, 0, rows], s[0, :, rows], s[None, rows, :, 1], s[:, 0, ..., rows]]
    for index, actual in zip(indices, kiln.jit(lambda x: [x[each] for each in indices])(X), strict=True):
        assert_array_equal(actual, X[index], strict=True, err_msg=str(index))


def test_options_enums_and_overloads_reach_the_ops():
    @kiln.jit
    def several(x):
        return (
            ops.max_pool(x, 2, stride=1),
            ops.pad(x, (0, 0, 1), (0, 0, 2), "reflect"),
            ops.pad(x, (0, 0, 1), (0, 0, 2), 7),
            ops.arange(3) + ops.arange(2, 8, step=2),
            ops.sum(x, (0, -1), keepdims=True) + ops.sum(x),
            ops.einsum("abc,abd->cd", [x, x]),
            ops.split(x, [1, 3], axis=2)[1].astype(np.int8).reshape(-1, 2),
        )

    padding = ((0, 0), (0, 0), (1, 2))
    expected = (
        X[..., 1:],
        np.pad(X, padding, "reflect"),
        np.pad(X, padding, constant_values=7),
        np.array([2, 5, 8]),
        X.sum((0, -1), keepdims=True) + X.sum(),
        np.einsum("abc,abd->cd", X, X),
        X[..., 1:].astype(np.int8).reshape(-1, 2),
    )
    for actual, wanted in zip(several(X), expected, strict=True):
        assert_array_equal(actual, wanted, strict=True)


def test_ops_have_the_signatures_and_comments_of_their_headers():
    assert inspect.signature(ops.softmax).parameters["axis"].default == -1
    assert "Ties go to the even neighbour" in ops.round.__doc__


def test_one_executable_serves_every_size():
    def halves(x):
        n = x.shape[0]
        return {"first": x[: n // 2], "mean": ops.sum(x, 0) / n, "flat": x.reshape(3 * n), "odd": n % 2}

    executable = kiln.compile(halves, X[0, :, :3], dims={"batch": (1, None)}, target="host")
    assert list(executable.outputs) == ["first", "mean", "flat", "odd"]
    for n in 1, 5:
        x = X.reshape(-1, 3)[:n]
        for actual, expected in zip(executable(x), (x[: n // 2], x.mean(0), x.ravel(), n % 2), strict=True):
            assert_allclose(actual, expected, rtol=1e-6)


def test_bounds_decide_comparisons_of_sizes_or_nothing_does():
    def compare(x):
        n = x.shape[0]
        assert [n > 0, n <= 8, n == n + 0, n != 9, bool(n)] == [True] * 5
        return x if n == 1 else -x

    with pytest.raises(kiln.CompileError, match=r"test_capture\.py:\d+: n == 1 is not known"):
        kiln.capture(compare, ROWS, dims={"n": (1, 8)})
    assert "f32[1,3]" in str(kiln.capture(compare, ROWS, dims={"n": 1}))


def test_jit_traces_once_for_each_signature():
    traces = []

    @kiln.jit
    def scale(parts, factor=1):
        traces.append(factor)
        return {"sum": parts["a"] * factor + parts["b"], "nothing": None}

    a, b = np.int32([1, 2]), np.int32([10, 20])
    assert_array_equal(scale({"a": a, "b": b}, 2)["sum"], [12, 24])
    assert_array_equal(scale(factor=2, parts={"a": b, "b": a})["sum"], [21, 42])
    assert scale({"a": a, "b": b}, 2.0)["sum"].dtype == np.float32
    assert scale({"a": a[:1], "b": b}, 2)["nothing"] is None
    assert len(traces) == 3


def test_jit_tells_integers_from_floats_inside_a_dataclass():
    settings = dataclasses.make_dataclass("Settings", ["factor"], frozen=True)
    scale = kiln.jit(lambda x, given: x * given.factor)
    assert [scale(np.int32([1]), settings(factor)).dtype for factor in (4, 4.0)] == [np.int32, np.float32]


def test_a_jit_function_becomes_part_of_its_caller():
    double = kiln.jit(lambda x: x * 2)
    assert_array_equal(kiln.jit(lambda x: double(double(x)))(X), 4 * X)


def test_an_array_is_a_constant_as_of_each_use(tmp_path):
    weight = np.ones((300, 300), np.float32)

    def changing(x):
        y = x @ weight @ weight
        weight[:] = 2
        return y @ weight

    kiln.capture(changing, weight[:1]).save(tmp_path / "model.kir")
    assert (tmp_path / "model.kir").stat().st_size // weight.nbytes == 2
    result = kiln.compile(tmp_path / "model.kir", target="host")(np.eye(1, 300, dtype="float32"))
    assert_array_equal(result, 2 * 300**2)


def test_a_saved_capture_compiles_on_the_command_line(tmp_path, build, output_of):
    program = kiln.capture(lambda x: ops.relu(x - 4), ROWS)
    assert f"test_capture.py:{inspect.currentframe().f_lineno - 1}" in str(program)
    program.save(tmp_path / "model.kir")
    output_of(
        build / "bin/kiln", "compile", tmp_path / "model.kir", "--dim=n=8", "-o", tmp_path / "model.kiln"
    )
    x = X.reshape(8, 3)
    assert_array_equal(kiln.load(tmp_path / "model.kiln")(x), np.maximum(x - 4, 0))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if ops.sum(x) > 0 else -x, kiln.CompileError, r"py:\d+: .*`if`.*kiln\.ops\.where"),
        (lambda x: float(x[0, 0, 0]), kiln.CompileError, "cannot become a Python number"),
        (lambda x: np.mean(x), kiln.CompileError, "Use kiln.ops in place of NumPy"),
        (lambda x: x + x[0, :2], kiln.CompileError, r"test_capture\.py:\d+: cannot broadcast"),
        (lambda x: ops.softmax(x, axis=None), TypeError, "argument 'axis' of softmax: expected .*integer"),
        (lambda x: ops.resize(x, 0, 4, mode="bilinear"), TypeError, "one of 'nearest', 'linear'"),
        (lambda x: ops.pad(x, 1), TypeError, "no form of pad"),
        (lambda x: x.astype("complex64"), TypeError, "'dtype' of cast"),
        (lambda x: x[x > 0], IndexError, "mask"),
        (lambda x: x[0, 0, 0, 0], IndexError, "too many indices"),
        (lambda x: "text", TypeError, "'output' of the result"),
        (lambda x: kiln.Variable("v", 1.0).read(), kiln.CompileError, "use kiln.compile"),
    ],
)
def test_a_mistake_is_explained(function, error, message):
    with pytest.raises(error, match=message):
        kiln.jit(function)(X)


def test_tensors_are_of_no_use_after_their_trace():
    leaked = []
    kiln.capture(lambda x: leaked.append(x) or x, X)
    with pytest.raises(kiln.CompileError, match="only inside a function"):
        leaked[0] + 1
    with pytest.raises(kiln.CompileError, match="another capture"):
        kiln.capture(lambda x: x + leaked[0], X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sin(x) + 1,
        lambda x: np.sum(x) + 1,
        lambda x: np.maximum(x, 0),
        lambda x: x / np.sqrt(x.shape[0]),
    ],
)
def test_a_function_of_numpy_points_to_the_ops(function):
    with pytest.raises(kiln.CompileError, match=r"Use kiln\.ops in place of NumPy"):
        kiln.capture(function, kiln.TensorSpec("float32", ("n",)))


def test_the_operators_of_numpy_take_tensors_and_sizes():
    a, x = np.array([1, 2], np.float32), np.array([3, 1], np.float32)

    def model(x):
        return a * x, a - x, a < x, a == x, a @ x, np.float32(2) ** x, np.float32(2) > x

    executable = kiln.compile(model, kiln.TensorSpec("float32", (2,)), target="host")
    for got, expected in zip(executable(x), model(x), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6)

    def with_size(x):
        n = x.shape[0]
        assert np.int64(0) < n and np.int64(9) != n and isinstance(np.int64(2) * n, type(n) | np.int64)
        return a / n, a - n, a * n, np.float32(3) / n * x

    executable = kiln.compile(
        with_size, kiln.TensorSpec("float32", ("n",)), dims={"n": (1, 8)}, target="host"
    )
    for got, expected in zip(executable(x), with_size(x), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6)

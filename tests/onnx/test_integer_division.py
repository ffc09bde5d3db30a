"""An integer division by zero fails the run and names its node, but only if the model itself does it."""

import numpy as np
import pytest

from kiln import Error, TensorSpec
from kiln import compile as compile_model
from kiln.onnx import Backend


def empty(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize("operator", ["Div", "Mod", "Mod<fmod = 1>"])
@pytest.mark.parametrize("divisor", ["b = Identity(given)", "b = Constant<value = int64[2] {2, 0}>()"])
def test_only_the_branch_that_runs_can_fail(kiln, operator, divisor):
    kiln.save(f"""(bool c, int64[2] given) => (int64[2] y) <int64[2] a = {{7, 9}}> {{
        y = If(c) <then_branch = t () => (int64[2] q) {{ {divisor} q = {operator}(a, b) }},
                   else_branch = e () => (int64[2] r) {{ r = Neg(a) }}> }}""")
    kiln.compile()
    given = np.int64([2, 0])
    assert kiln.attempt({"c": np.array(False), "given": given}, "model.kiln").returncode == 0
    assert kiln.output("y").tolist() == [-7, -9]
    message = kiln.attempt({"c": np.array(True), "given": given}, "model.kiln").stderr
    assert f"{operator[:3]}(q)" in message and "integer division by zero" in message


@pytest.mark.parametrize(("operator", "result"), [("Div", [3, 2]), ("Mod", [0, 0])])
def test_a_free_dimension_of_zero_is_caught(kiln, operator, result):
    prepared = Backend.prepare(
        kiln.save(f"(float[n, m] x) => (int64[2] y) {{ s = Shape(x) all = Size(x) y = {operator}(all, s) }}")
    )
    assert prepared.run([empty(2, 3)])[0].tolist() == result
    with pytest.raises(Error, match=rf"{operator}\(y\).*integer division by zero"):
        prepared.run([empty(0, 3)])


def test_so_is_one_in_a_traced_function():
    specs = TensorSpec("int64", ("n",)), TensorSpec("int64", ("m",))
    model = compile_model(lambda x, y: x + x.shape[0] // y.shape[0], specs, target="host")
    assert model(np.arange(4), np.arange(2)).tolist() == [2, 3, 4, 5]
    with pytest.raises(Error, match="integer division by zero"):
        model(np.arange(4), np.arange(0))


REFLECT = '<int64[4] p = {2, 0, 1, 0}> { y = Pad<mode = "reflect">(x, p) }'


@pytest.mark.parametrize(
    ("graph", "inputs", "expected"),
    [
        (f"(float[1, 2] x) => (float[4, 2] y) {REFLECT}", [np.float32([[1, 2]])], [[1, 2]] * 4),
        (f"(float[n, 2] x) => (float[m, 2] y) {REFLECT}", [np.float32([[1, 2]])], [[1, 2]] * 4),
        ("(float[n, m] x) => (int64[2, k] y) { y = NonZero(x) }", [empty(3, 0)], [[], []]),
        (
            "(int32[2, n] x) => (int32[2, 1] y) <int64[1] a = {1}> { y = ReduceMean(x, a) }",
            [empty(2, 0, dtype="int32")],
            [[0], [0]],
        ),
        (
            "(int64[n] x, int64 b) => (int64[n] y) { s = Shape(x) a = Expand(b, s) y = Div(a, b) }",
            [empty(0, dtype="int64"), np.array(0)],
            [],
        ),
        (
            "(int64[n] a, int64[n] b) => (int64[m] y) <int64[2] p = {1, 1}> { q = Div(a, b) y = Pad(q, p) }",
            [np.int64([4, 9, 8]), np.int64([2, 3, -8])],
            [0, 2, 3, -1, 0],
        ),
    ],
)
def test_nothing_else_divides_by_zero(kiln, graph, inputs, expected):
    assert Backend.run_model(kiln.save(graph), inputs)[0].tolist() == expected

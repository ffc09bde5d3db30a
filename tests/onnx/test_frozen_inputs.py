"""A value that is given for an input is used or refused, whether or not an initializer gives it a default."""

import json

import numpy as np
import pytest

import kiln as api
from kiln.onnx import Backend

SHIFT = "(float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }"
X, W = np.float32([10, 20]), np.float32([5, 7])
AT_ITS_DEFAULT = (
    "input 'w' was frozen when the model was compiled; to give it a value, compile with --keep-input w"
)
BY_OPTION = "input 'x' was frozen when the model was compiled; to give it a value, compile without --const x"


def test_running_the_model_uses_the_value_or_else_the_default(kiln):
    kiln.save(SHIFT)
    kiln.expect_like_onnx_runtime({"x": X})
    kiln.expect_like_onnx_runtime({"x": X, "w": W})
    named = ["--input", "x=in/w.npy", "--input", "w=in/x.npy"]
    assert kiln.command("run", "model.onnx", *named, "--outputs", "out").returncode == 0
    assert kiln.output("y").tolist() == [15, 27]
    report = json.loads(kiln.command("bench", "model.onnx", *named, "--seconds=0.01", "--json").stdout)
    assert [tensor["name"] for tensor in report["inputs"]] == ["x", "w"]


def test_verify_uses_the_value(kiln):
    kiln.save("(float[2] x, int64[1] at = {0}) => (float[1] y) { y = Gather(x, at) }")
    for at, status in (1, 0), (9, 1):
        kiln.attempt({"x": X, "at": np.int64([at])})
        assert kiln.command("verify", "model.onnx", "--inputs=in", "--target=host").returncode == status


def test_the_value_may_decide_a_shape_or_have_another(kiln):
    kiln.save("""(float[n] x, int64[2] shape = {1, -1}) => (float[?, ?] y) <float[2] x = {1, 2}>
        { y = Reshape(x, shape) }""")
    kiln.expect_like_onnx_runtime({"x": np.float32([1, 2, 3, 4]), "shape": np.int64([2, 2])})


def test_the_back_end_refuses_options(kiln):
    model = kiln.save(SHIFT)
    with pytest.raises(api.CompileError, match="no option 'precision'"):
        Backend.prepare(model, precision="bf16")
    with pytest.raises(api.CompileError, match="no option 'threads'"):
        Backend.prepare(model, rtol=1e-3, atol=0).run([X], threads=1)


def test_the_back_end_follows_what_each_run_is_given(kiln):
    prepared = Backend.prepare(kiln.save(SHIFT))
    for inputs, expected in [
        ([X], [11, 22]),
        ({"x": X, "w": W}, [15, 27]),
        ([X, X], [20, 40]),
        ({"x": X}, [11, 22]),
    ]:
        assert prepared.run(inputs)[0].tolist() == expected
    for inputs in {"w": W}, {"x": X, "v": W}, [X, W, W]:
        with pytest.raises(api.InputError, match=r"expected the inputs \['x'\], and any of \['w'\]"):
            prepared.run(inputs)


@pytest.mark.parametrize("options", [[], ["--stages=2"]], ids=str)
def test_a_file_refuses_a_value_for_what_it_has_frozen(kiln, options):
    kiln.save(
        """(float[2] x, float[2] w = {1, 2}) => (float[2] y) <float[2, 2] m = {1, 2, 3, 4}>
        { s = Add(x, w) t = MatMul(s, m) u = Sin(t) y = MatMul(u, m) }"""
    )
    kiln.compile(*options)
    kiln.expect_like_onnx_runtime({"x": X}, "model.kiln")
    assert AT_ITS_DEFAULT in kiln.attempt({"x": X, "w": W}, "model.kiln").stderr
    for command in "run", "bench":
        assert (
            AT_ITS_DEFAULT
            in kiln.command(command, "model.kiln", "--input=x=in/x.npy", "--input=w=in/w.npy").stderr
        )
    with pytest.raises(api.InputError, match=AT_ITS_DEFAULT):
        api.load(kiln.folder / "model.kiln")(X, w=W)


def test_what_const_has_frozen_takes_only_that_same_value(kiln):
    kiln.save("(float[2] x, float[2] v) => (float[2] y) { y = Sub(x, v) }")
    kiln.attempt({"x": X, "v": W})
    frozen = ["--const", "x=in/x.npy"]
    kiln.compile(*frozen)
    assert kiln.command("opt", "model.onnx", *frozen, "-o", "model.kir").returncode == 0
    (kiln.folder / "model.txt").write_text(kiln.command("opt", "model.onnx", *frozen).stdout)
    for file in "model.kiln", "model.kir", "model.txt":
        kiln.expect_like_onnx_runtime({"x": X, "v": W}, file)
        for other in W, X.reshape(1, 2), X.view("int32"):
            assert BY_OPTION in kiln.attempt({"x": other}, file).stderr
    assert BY_OPTION in kiln.command("verify", "model.kir", "--inputs=in").stderr
    with pytest.raises(api.InputError, match=BY_OPTION):
        api.compile(lambda x, v: x - v, (X, W), constants={"x": X}, target="host")(x=W, v=W)


def test_an_option_keeps_it_an_input(kiln):
    kiln.save(SHIFT)
    (kiln.folder / "options.json").write_text('{"keep-input": ["w"]}')
    for options in ["--keep-input", "w"], ["--config", "options.json"]:
        kiln.compile(*options)
        kiln.expect_like_onnx_runtime({"x": X, "w": W}, "model.kiln")
    assert json.loads(kiln.command("inspect", "model.kiln", "--json").stdout)["options"]["keep-input"] == [
        "w"
    ]
    assert api.compile(kiln.folder / "model.onnx", keep_input=["w"], target="host")(X, W).tolist() == [15, 27]
    assert "the model has no input 'v' to keep" in kiln.refusal("--keep-input=v")
    assert "input 'w' is frozen, so it cannot be kept" in kiln.refusal("--keep-input=w", "--const=w=in/w.npy")

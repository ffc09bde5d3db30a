"""Options, external data and bad input."""

import json

import numpy as np
import onnx
import pytest

from kiln.onnx import Backend

RESHAPE = (
    "(float[batch, ?] x, int64[1] shape, float[1] k) => (float[?] y) { t = Reshape(x, shape) y = Mul(t, k) }"
)


def input_names(kiln):
    return [
        tensor["name"]
        for tensor in json.loads(kiln.command("inspect", "model.kiln", "--json").stdout)["inputs"]
    ]


def test_an_input_that_decides_a_shape_must_be_frozen(kiln):
    kiln.save(RESHAPE)
    assert "Reshape(t): input 'shape' decides" in kiln.refusal()
    assert "--const shape=" in kiln.refusal()
    inputs = {"x": np.float32([[1, 2], [3, 4]]), "shape": np.int64([-1]), "k": np.float32([2])}
    kiln.expect_like_onnx_runtime(inputs)
    kiln.compile("--const", "shape=in/shape.npy", "--dim", "x_dim1=2")
    assert input_names(kiln) == ["x", "k"]
    assert "input 'shape': expected i64[1], got f32[1]" in kiln.refusal("--const", "shape=in/k.npy")
    assert "no input 'z'; it has 'k', 'shape', 'x'" in kiln.refusal("--const", "z=in/k.npy")
    assert "no free dimension 'n'; it has 'batch', 'x_dim1'" in kiln.refusal("--dim", "n=1")


def test_an_initializer_that_is_listed_as_an_input_is_a_constant(kiln):
    kiln.save("(float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }")
    kiln.compile()
    assert input_names(kiln) == ["x"]


def test_sparse_initializers_are_read(kiln):
    model = kiln.save("(float[2, 2] x) => (float[2, 2] y) { y = Add(x, w) }")
    values, indices = (
        onnx.numpy_helper.from_array(np.float32([5]), "w"),
        onnx.numpy_helper.from_array(np.int64([[1, 0]])),
    )
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    kiln.save(model)
    kiln.expect_like_onnx_runtime({"x": np.ones((2, 2), np.float32)})


@pytest.mark.parametrize(
    ("opset", "body", "message"),
    [
        (
            21,
            "a = local.Odd(x) b = local.Odd(a) y = StringConcat(b, b)",
            "StringConcat (1 node, 'StringConcat(y)'), local.Odd (2 nodes, such as 'Odd(a)')",
        ),
        (21, "[first] y = Relu<leak = 1>(x)", "first: attribute 'leak' of Relu is not supported"),
        (21, 'y = Gelu<approximate = "fast">(x)', "approximate 'fast' of Gelu is not supported"),
        (21, "y = Softmax<axis = 1.0>(x)", "attribute 'axis' has the wrong type"),
        (21, "y = Softmax<axis = 2>(x)", "Softmax(y): axis 2 is out of range for rank 2"),
        (21, "y = MatMul(x, x)", "cannot multiply the matrices f32[2,3] and f32[2,3]"),
        (21, "y = Relu(x, x)", "input 1 of Relu is not supported"),
        (21, "y = Relu(z)", "'z' is used, but nothing defines it"),
        (21, "y = Cast<to = 8>(x)", "the element type string is not supported"),
        (0, "y = Relu(x)", "expected an opset from 1 to 29, got 0"),
        (99, "y = Relu(x)", "expected an opset from 1 to 29, got 99"),
    ],
)
def test_what_cannot_be_imported_is_named(kiln, opset, body, message):
    kiln.save(f"(float[2, 3] x) => (float[2, 3] y) {{ {body} }}", opset)
    assert message in kiln.refusal()


def test_missing_foreign_and_truncated_files_get_one_line(kiln):
    assert "No such file" in kiln.refusal()
    path = kiln.folder / "model.onnx"
    path.write_text("<html>Not found</html>\n")
    assert "expected an ONNX model" in kiln.refusal()
    whole = kiln.save(RESHAPE).SerializeToString()
    for length in range(2, len(whole) - 20, 7):
        path.write_bytes(whole[:length])
        assert "truncated or damaged" in kiln.refusal()


def save_with_external_weight(kiln, location):
    model = kiln.save("(float[2] x) => (float[2] y) { y = Add(x, w) }")
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[2])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    weight.external_data.add(key="offset", value="1")
    (kiln.folder / "model.onnx").write_bytes(model.SerializeToString())


def test_external_data_is_read_through_the_links_of_a_download_cache(kiln):
    save_with_external_weight(kiln, "weights")
    assert "tensor 'w': cannot read its external data weights" in kiln.refusal()
    (kiln.folder / "snapshot").mkdir()
    (kiln.folder / "snapshot/model.onnx").symlink_to("../model.onnx")
    (kiln.folder / "snapshot/weights").symlink_to("../blob")
    (kiln.folder / "blob").write_bytes(bytes(8))
    assert "expected 8 bytes at offset 1 of weights, which has only 8" in kiln.refusal(
        file="snapshot/model.onnx"
    )
    (kiln.folder / "blob").write_bytes(bytes(1) + np.float32([10, 20]).tobytes())
    assert kiln.attempt({"x": np.float32([1, 2])}, "snapshot/model.onnx").returncode == 0
    np.testing.assert_array_equal(kiln.output("y"), [11, 22])


def test_external_data_may_not_leave_the_folder(kiln, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "weights"
    outside.write_bytes(bytes(9))
    (kiln.folder / "link").symlink_to(outside)
    for location in [str(outside), f"../{outside.parent.name}/weights", "link"]:
        save_with_external_weight(kiln, location)
        assert "lies outside the model's folder" in kiln.refusal()


def test_a_value_may_be_listed_as_two_outputs(kiln):
    model = kiln.save("(float[2] x) => (float[2] y, float[2] x, float[2] y) { y = Neg(x) }")
    assert np.array(Backend.run_model(model, [np.float32([1, 2])])).tolist() == [[-1, -2], [1, 2], [-1, -2]]

"""Runs a model in Kiln's session and in ONNX Runtime's, and compares all that they give."""

import numpy as np
import onnx
import onnxruntime

import kiln
from kiln.onnx import InferenceSession


def parse(graph, opset=18, ml=3, **initializers):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": {ml}, "com.microsoft": 1]> g '
    model = onnx.parser.parse_model(header + graph)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in initializers.items()
    )
    return model


def one_node(operator, inputs, outputs=1, opset=18, ml=3, **attributes):
    """A model whose first input stays free, and whose others are constants. One that is None is left out."""
    domain, _, op_type = operator.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    element = onnx.helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    model = parse(
        "() => () {}", opset, ml, **{name: x for name, x in zip(names[1:], inputs[1:], strict=True) if name}
    )
    model.graph.node.append(onnx.helper.make_node(op_type, names, results, domain=domain, **attributes))
    model.graph.input.append(onnx.helper.make_tensor_value_info("x0", element, inputs[0].shape))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    return model, {"x0": inputs[0]}


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def expect_same(got, expected, tolerance):
    assert type(got) is type(expected)
    if isinstance(expected, list):
        assert [list(row) for row in got] == [list(row) for row in expected]
        got, expected = (np.array([list(row.values()) for row in rows]) for rows in (got, expected))
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected, strict=True)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * largest, strict=True)


def expect_agreement(model, *calls, tolerance=1e-5, session=None):
    session, reference = session or InferenceSession(model.SerializeToString()), reference_session(model)
    for feeds in calls:
        for got, expected in zip(session.run(None, feeds), reference.run(None, feeds), strict=True):
            expect_same(got, expected, tolerance)
    return session


def expect_one_file_agrees(model, folder, *calls, tolerance=1e-5, **options):
    """With no compiler to fall back on."""
    kiln.compile(model, target="host", **options).save(folder / "model.kiln")
    return expect_agreement(
        model, *calls, tolerance=tolerance, session=InferenceSession(folder / "model.kiln")
    )

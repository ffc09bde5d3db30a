"""ONNX's node tests, through ONNX's own runner. Each passes or is listed here with its reason."""

import re
import warnings

import onnx.backend.test
import pytest
from onnx import TensorProto
from onnx.backend.test.loader import load_model_tests

from kiln import CompileError
from kiln.onnx import Backend

REFUSED = {
    r"image_decoder": "ImageDecoder",
}
DIFFERENT = {
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what ceil_mode adds as padding; ONNX Runtime and PyTorch do not"
    ),
    r"dft_inverse(_opset19)?$": "it expects NumPy's rounding error of 2e-7 where the result is exactly 0",
    r"bernoulli|training_dropout(_default)?(_mask)?$": "it expects the very numbers that NumPy draws",
}
PLAIN_TYPES = {
    value
    for name, value in TensorProto.DataType.items()
    if re.fullmatch(r"BOOL|U?INT\d+|FLOAT(16|4E2M1|8E[45]\w+)?|DOUBLE", name)
}


def has_plain_tensors(graph):
    inputs, outputs = (
        {value.type.tensor_type.elem_type for value in values} for values in (graph.input, graph.output)
    )
    domains = {node.domain for node in graph.node}
    return inputs <= PLAIN_TYPES and outputs <= PLAIN_TYPES and domains <= {"", "ai.onnx.ml"}


def listed(table, name):
    return next((entry for pattern, entry in table.items() if re.search(pattern, name)), None)


with warnings.catch_warnings(action="ignore"):
    NAMES = [case.name for case in load_model_tests(kind="node") if has_plain_tensors(case.model.graph)]
    RUNNER = onnx.backend.test.BackendTest(Backend).test_cases["OnnxBackendNodeModelTest"]()


@pytest.mark.parametrize("name", NAMES)
def test_node(name):
    run = getattr(RUNNER, f"{name}_cpu")
    if missing := listed(REFUSED, name):
        with pytest.raises(CompileError, match=missing):
            run()
        pytest.xfail(f"{missing} is refused by name")
    if reason := listed(DIFFERENT, name):
        with pytest.raises(AssertionError):
            run()
        pytest.xfail(reason)
    run()

"""Small quantised ONNX files, and what ONNX Runtime gives for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.quantization.blocks import RANDOM


def random_bytes(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def save(path, nodes, inputs, constants):
    """A graph whose output is y."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for k, v in inputs.items()
        ],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(
        onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets, ir_version=10)), path
    )
    return path


def onnx_runtime(path, inputs, *, optimizes=False):
    options = onnxruntime.SessionOptions()
    # Without VNNI, its default kernels saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, inputs)[0]

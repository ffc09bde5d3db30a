"""ONNX graphs of any size, written directly."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from bench.arrays import Array
from bench.workload import Workload

Shape = Sequence[int | str]


class GraphWriter:
    """Collects nodes over one input, "x", and seeded weights."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def normal(self, *shape: int) -> Array:
        return self._random.standard_normal(shape, np.float32)

    def constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def external(self, shape: list[int], file_name: str, offset: int) -> str:
        tensor = onnx.TensorProto(
            name=f"constant_{len(self._constants)}",
            data_type=onnx.TensorProto.FLOAT,
            dims=shape,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, value in {"location": file_name, "offset": offset, "length": 4 * np.prod(shape)}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._constants.append(tensor)
        return tensor.name

    def weight(self, *shape: int) -> str:
        return self.constant(0.05 * self.normal(*shape))

    def op(self, op_type: str, *inputs: str, name: str = "", **attributes: Any) -> str:  # noqa: ANN401
        result = f"{op_type}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, inputs, [result], name or result, **attributes))
        return result

    def save(
        self, path: Path, input_shape: Shape, output: str, output_shape: Shape, dtype: DTypeLike = np.float32
    ) -> Path:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        x = helper.make_tensor_value_info("x", element, input_shape)
        y = helper.make_tensor_value_info(output, element, output_shape)
        graph = helper.make_graph(self._nodes, path.stem, [x], [y], self._constants)
        onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)]), path)
        return path


def matrix_product(path: Path, m: int, k: int, n: int, dtype: DTypeLike = np.float32) -> Workload:
    graph = GraphWriter()
    x, weight = graph.normal(m, k).astype(dtype), graph.normal(k, n).astype(dtype)
    graph.save(path, [m, k], graph.op("MatMul", "x", graph.constant(weight)), [m, n], dtype)
    return Workload(path, {"x": x}, x.astype(np.float32) @ weight.astype(np.float32))


def transformer_stack(path: Path, depth: int) -> Path:
    """Narrow blocks, so that compiling them is work on the graph and not copying weights."""
    length, width, heads = 32, 64, 4
    graph = GraphWriter()

    def linear(x: str, inputs: int = width, outputs: int = width) -> str:
        return graph.op("Add", graph.op("MatMul", x, graph.weight(inputs, outputs)), graph.weight(outputs))

    def norm(x: str) -> str:
        return graph.op("LayerNormalization", x, graph.weight(width), graph.weight(width))

    def reshape(x: str, *shape: int) -> str:
        return graph.op("Reshape", x, graph.constant(np.array(shape)))

    def project_heads(x: str, order: list[int]) -> str:
        return graph.op("Transpose", reshape(linear(x), 1, length, heads, -1), perm=order)

    x = "x"
    for _ in range(depth):
        scores = graph.op("MatMul", project_heads(x, [0, 2, 1, 3]), project_heads(x, [0, 2, 3, 1]))
        mixed = graph.op("MatMul", graph.op("Softmax", scores), project_heads(x, [0, 2, 1, 3]))
        merged = reshape(graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), 1, length, width)
        x = norm(graph.op("Add", x, linear(merged)))
        hidden = graph.op("Gelu", linear(x, outputs=4 * width))
        x = norm(graph.op("Add", x, linear(hidden, inputs=4 * width)))
    return graph.save(path, [1, length, width], x, [1, length, width])


def residual_stack(path: Path, depth: int) -> Path:
    channels = 32
    shape = [1, channels, 28, 28]
    graph = GraphWriter()

    def normalized_convolution(x: str) -> str:
        x = graph.op("Conv", x, graph.weight(channels, channels, 3, 3), pads=[1] * 4)
        scale, bias, mean = (graph.weight(channels) for _ in range(3))
        variance = graph.constant(1 + graph.normal(channels) ** 2)
        return graph.op("BatchNormalization", x, scale, bias, mean, variance)

    x = "x"
    for _ in range(depth):
        branch = normalized_convolution(graph.op("Relu", normalized_convolution(x)))
        x = graph.op("Relu", graph.op("Add", x, branch))
    return graph.save(path, shape, x, shape)


def tangle(path: Path, nodes: int) -> Path:
    """GraphIr text whose every node is a kernel, with operands from near and far, so that order matters."""
    random = np.random.default_rng(0)
    lines = ["graph(%v0: f32[8,8], %w8: f32[8,32], %w32: f32[32,8]) {"]
    by_width: dict[int, list[str]] = {8: ["%v0"], 32: []}
    unused = {"%v0": 8}
    for i in range(1, nodes):
        other, width = next(iter(unused.items()))
        if len(unused) > 40 and width == 8:
            nearby = by_width[8][-1]
            lines.append(f"%v{i} = matmul {other}, {nearby}")
            unused.pop(nearby, None)
        else:
            if len(unused) <= 40:
                width = 32 if by_width[32] and random.random() < 0.5 else 8
                other = by_width[width][-min(int(random.geometric(0.05)), len(by_width[width]))]
            lines.append(f"%v{i} = matmul {other}, %w{width}")
            width = 40 - width
        unused.pop(other, None)
        unused[f"%v{i}"] = width
        by_width[width].append(f"%v{i}")
    path.write_text("\n".join([*lines, f"return {', '.join(unused)}", "}"]))
    return path


def external_stack(path: Path, layers: int, width: int) -> Path:
    """Square products whose weights lie in one file beside the model, which is written a layer at a time."""
    graph = GraphWriter()
    weights = path.with_suffix(".data")
    weight = graph.normal(width, width) / width**0.5
    x = "x"
    with weights.open("wb") as file:
        for layer in range(layers):
            x = graph.op("MatMul", x, graph.external([width, width], weights.name, file.tell()))
            np.roll(weight, layer, axis=0).tofile(file)
    return graph.save(path, [1, width], x, [1, width])

"""The kinds of model that each image is tried on."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime

import kiln

ONE_FREE_SIZE = [{"n": 1}, {"n": 4}, {"n": 13}, {"n": 70}]


@dataclass
class Call:
    inputs: dict[str, np.ndarray]
    expected: dict[str, np.ndarray]


def random_tensor(value, sizes, random):
    """Bytes take any value. Wider integers lie in 0..10, so that they can be indices."""
    tensor = value.type.tensor_type
    shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if dtype.kind == "f":
        return random.standard_normal(shape).astype(dtype)
    return random.integers(0, 256 if dtype.itemsize == 1 else 11, shape).astype(dtype)


def onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


@dataclass
class OnnxCase:
    """A graph in ONNX's text syntax, whose inputs named w... become weights. ONNX Runtime has its answers."""

    text: str
    shows: list[str]
    """Words that its graph or its schedules must have, lest a change in the passes leave code untested."""
    free_sizes: list[dict[str, int]] = field(default_factory=lambda: [{}])
    values: dict[str, Callable] = field(default_factory=dict)
    """What to make of the random values of some inputs and weights, given those and a generator."""
    tolerance: float = 1e-4
    """As a share of an output's largest value. Integers must be equal."""

    def draw(self, value, sizes, random):
        drawn = random_tensor(value, sizes, random)
        return (
            self.values[value.name](drawn, random).astype(drawn.dtype) if value.name in self.values else drawn
        )

    def prepare(self, folder, *, fixes_sizes=False):
        """Saves the model, and gives the arguments that compile it and the calls that try it."""
        random = np.random.default_rng(0)
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g ' + self.text)
        for weight in [value for value in model.graph.input if value.name.startswith("w")]:
            model.graph.input.remove(weight)
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(self.draw(weight, {}, random), weight.name)
            )
        onnx.save(model, folder / "model.onnx")

        largest = max(self.free_sizes, key=lambda sizes: sum(sizes.values()))
        options = [f"--dim={symbol}={size}" for symbol, size in largest.items() if fixes_sizes]
        names, calls = [output.name for output in model.graph.output], []
        for sizes in [largest] if fixes_sizes else self.free_sizes:
            inputs = {value.name: self.draw(value, sizes, random) for value in model.graph.input}
            calls.append(Call(inputs, dict(zip(names, onnx_runtime(model, inputs), strict=True))))
        return [folder / "model.onnx", *options], calls


@dataclass
class CapturedCase:
    """A function of rows `x`, for what ONNX cannot say."""

    make: Callable
    """Gives the function, and its like in NumPy."""
    width: int
    shows: list[str]
    options: list[str] = field(default_factory=list)
    tolerance: float = 1e-5
    free_sizes = ({"n": 1}, {"n": 3}, {"n": 13})

    def prepare(self, folder, *, fixes_sizes=False):
        random = np.random.default_rng(0)
        function, reference = self.make(random)
        counts = [sizes["n"] for sizes in self.free_sizes][-1 if fixes_sizes else 0 :]
        rows = kiln.TensorSpec("float32", (counts[0] if fixes_sizes else "n", self.width))
        kiln.capture(function, (rows,)).save(folder / "model.kir")
        inputs = [random.standard_normal((count, self.width), np.float32) for count in counts]
        return [folder / "model.kir", *self.options], [
            Call({"x": x}, {"output": reference(x)}) for x in inputs
        ]


class SuppressionCase:
    """The primitive alone. What ONNX's operator puts around it has gathers that Bochs cannot read."""

    shows = ("suppression",)
    tolerance = 0
    TEXT = """graph(%boxes: f32[1,n,4], %count: i64[1], %limit: i64[], %overlap: f32[]) {
        %taken = suppress %boxes, %count, %limit, %overlap
        return %taken as taken
    }"""
    IN_ONNX = """<ir_version: 10, opset_import: ["": 21]>
        g (float[1,n,4] boxes, float[1,1,n] scores, int64 limit, float overlap) => (int64[?,3] y) {
            y = NonMaxSuppression(boxes, scores, limit, overlap)
        }"""

    def call(self, count):
        random = np.random.default_rng(count)
        low, sides = random.uniform(0, 200, (1, count, 2)), random.uniform(0, 20, (1, count, 2))
        inputs = {"boxes": np.float32(np.dstack([low, low + sides])), "limit": np.array(900)}
        inputs["overlap"] = np.array(0.3, np.float32)
        scores = np.arange(count, 0, -1, np.float32)[None, None]
        (kept,) = onnx_runtime(onnx.parser.parse_model(self.IN_ONNX), inputs | {"scores": scores})
        return Call(
            inputs | {"count": np.array([count])}, {"taken": np.isin(np.arange(count), kept[:, 2])[None]}
        )

    def prepare(self, folder, *, fixes_sizes=False):
        (folder / "model.txt").write_text(self.TEXT)
        if fixes_sizes:
            return [folder / "model.txt", "--dim=n=1500"], [self.call(1500)]
        return [folder / "model.txt"], [self.call(count) for count in (1, 70, 1500)]

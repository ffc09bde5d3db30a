"""Whether an executable gives what ONNX Runtime gives for a published file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench.arrays import TOLERANCE, Array, Arrays, checked_error, least_cosine
from bench.errors import BenchmarkError
from bench.programs import run_for_all_outputs
from bench.runtimes.onnxruntime import reference_outputs
from bench.session import Session


@dataclass(frozen=True)
class Rule:
    """docs/benchmark-method.md gives the reason for each."""

    tolerance: float | None = TOLERANCE
    """Of the file's outputs. With None, they need only be finite."""
    cosine: float | None = None
    """The least that such outputs may have with ONNX Runtime's."""
    inner_values: tuple[str, ...] = ()
    """These are compared too."""
    stepwise_tolerance: float | None = None
    """Of the values between one rounding to bytes and the next."""
    has_detections: bool = False


KOKORO_BEFORE_PHASE = (
    "/encoder/Div_output_0",
    "/encoder/F0_proj/Conv_output_0",
    "/decoder/decoder/generator/ups.0/ConvTranspose_output_0",
)
KOKORO_PHASE = "/decoder/decoder/generator/Concat_3_output_0"
RULES = {
    "kokoro": Rule(None, cosine=0.75, inner_values=KOKORO_BEFORE_PHASE),
    "kokoro-quantized": Rule(None, inner_values=KOKORO_BEFORE_PHASE, stepwise_tolerance=1e-2),
    **dict.fromkeys(
        ("minilm-quantized", "minilm-uint8", "minilm-o2-qint8"), Rule(0.15, stepwise_tolerance=TOLERANCE)
    ),
    "minilm-fp16": Rule(1e-2),
    **dict.fromkeys(("piper", "ocr-det"), Rule(1e-3)),
    **dict.fromkeys(("fasterrcnn", "ssdlite"), Rule(1e-3, has_detections=True)),
}


def _in_order_of(expected: Arrays, outputs: Arrays) -> Arrays:
    """Pairs each expected detection with the nearest one, which must leave none over."""

    def rows(arrays: Arrays) -> Array:
        return np.column_stack([arrays[name] / np.abs(expected[name]).max() for name in expected])

    nearest = np.abs(rows(expected)[:, None] - rows(outputs)).max(axis=2).argmin(axis=1)
    if sorted(nearest) != list(range(len(rows(outputs)))):
        raise BenchmarkError("Kiln found other objects than ONNX Runtime")
    return {name: array[nearest] for name, array in outputs.items()}


def _largest_error(outputs: Arrays, expected: Arrays, tolerance: float) -> float:
    return max(checked_error(f"Kiln's {name}", outputs[name], expected[name], tolerance) for name in expected)


def _save_with_outputs(model: onnx.ModelProto, names: Iterable[str], path: Path) -> Path:
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names))
    onnx.save(model, path)
    return path


def _cut_at_roundings(model: onnx.ModelProto, inputs: Arrays, scratch: Path) -> tuple[Arrays, list[str]]:
    """Each node that rounds to bytes then reads ONNX Runtime's value. Gives those, and what they replace."""
    rounding = [node for node in model.graph.node if node.op_type.startswith("DynamicQuantize")]
    values = reference_outputs(
        _save_with_outputs(model, (node.input[0] for node in rounding), scratch), inputs
    )
    given = {}
    for number, node in enumerate(rounding):
        value, node.input[0] = values[node.input[0]], f"given{number}"
        given[node.input[0]] = value
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, value.shape)
        )
    return given, [name for name in values if name != KOKORO_PHASE]


def _inner_error(session: Session, file: Path, inputs: Arrays, rule: Rule) -> float:
    model, changed = onnx.load(file), session.scratch / "inner.onnx"
    given, steps = _cut_at_roundings(model, inputs, changed) if rule.stepwise_tolerance else ({}, [])
    _save_with_outputs(model, (*rule.inner_values, *steps), changed)
    outputs = run_for_all_outputs(session.compile(changed, "--target=host", name="inner"), inputs | given)
    return _largest_error(
        outputs, reference_outputs(changed, inputs | given), rule.stepwise_tolerance or TOLERANCE
    )


def errors_against_onnx_runtime(
    session: Session, model: Path, executable: Path, inputs: Arrays
) -> tuple[float | None, float | None]:
    """The largest of any output, and of any inner value. Each must be within the file's tolerance."""
    rule = RULES.get(model.parent.name, Rule())
    outputs, outer, inner = run_for_all_outputs(executable, inputs), None, None
    if rule.tolerance:
        expected = reference_outputs(model, inputs)
        outer = _largest_error(
            _in_order_of(expected, outputs) if rule.has_detections else outputs, expected, rule.tolerance
        )
    elif not all(np.isfinite(array).all() and array.any() for array in outputs.values()):
        raise BenchmarkError("Kiln's output is silent or not finite")
    if rule.cosine:
        for name, wanted in reference_outputs(model, inputs).items():
            if outputs[name].shape != wanted.shape or least_cosine(outputs[name], wanted) < rule.cosine:
                raise BenchmarkError(f"Kiln's {name} has a cosine below {rule.cosine} with ONNX Runtime's")
    if rule.inner_values or rule.stepwise_tolerance:
        inner = _inner_error(session, model, inputs, rule)
    return outer, inner

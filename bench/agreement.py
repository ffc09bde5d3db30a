"""Whether an executable gives what ONNX Runtime gives for a published file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench.arrays import TOLERANCE, Array, Arrays, checked_error
from bench.errors import BenchmarkError
from bench.programs import run_for_all_outputs
from bench.runtimes.onnxruntime import reference_outputs
from bench.session import Session


@dataclass(frozen=True)
class Rule:
    tolerance: float = TOLERANCE
    inner_values: tuple[str, ...] = ()
    """Compared in the place of outputs that are ill-conditioned."""
    detections: bool = False
    """The outputs' rows are sorted by a score, so near ties may come in either order."""


# Activations are rounded to 8 bits as these run. One that rounds the other way shifts the next layer's too,
# until two runtimes differ by about as much as either does from f32.
ROUNDED_TO_BYTES = 5e-2
DURATIONS, PITCH = "/encoder/Div_output_0", "/encoder/F0_proj/Conv_output_0"
RULES = {
    "kokoro": Rule(
        inner_values=(DURATIONS, PITCH, "/decoder/decoder/generator/ups.0/ConvTranspose_output_0")
    ),
    # Its durations are then rounded to whole frames, so even the lengths of later values may differ.
    "kokoro-quantized": Rule(ROUNDED_TO_BYTES, (DURATIONS, "/encoder/text_encoder/lstm/LSTM_output_0")),
    **dict.fromkeys(("minilm-quantized", "minilm-uint8", "minilm-o2-qint8"), Rule(ROUNDED_TO_BYTES)),
    "minilm-fp16": Rule(5e-3),
    **dict.fromkeys(("fasterrcnn", "ssdlite"), Rule(detections=True)),
}


def _in_order_of(expected: Arrays, outputs: Arrays) -> Arrays:
    """Pairs each expected detection with the nearest one, which must leave none over."""

    def rows(arrays: Arrays) -> Array:
        return np.column_stack([arrays[name] / np.abs(expected[name]).max() for name in expected])

    nearest = np.abs(rows(expected)[:, None] - rows(outputs)).max(axis=2).argmin(axis=1)
    if sorted(nearest) != list(range(len(rows(outputs)))):
        raise BenchmarkError("Kiln found other objects than ONNX Runtime")
    return {name: array[nearest] for name, array in outputs.items()}


def _with_outputs(model: Path, names: tuple[str, ...], copy: Path) -> Path:
    changed = onnx.load(model)
    del changed.graph.output[:]
    changed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(changed, copy)
    return copy


def error_against_onnx_runtime(session: Session, model: Path, executable: Path, inputs: Arrays) -> float:
    """The largest error of any output, which must be within the file's tolerance."""
    rule = RULES.get(model.parent.name, Rule())
    outputs = run_for_all_outputs(executable, inputs)
    if rule.inner_values:
        if not all(np.isfinite(array).all() and array.any() for array in outputs.values()):
            raise BenchmarkError("Kiln's output is silent or not finite")
        model = _with_outputs(model, rule.inner_values, session.scratch / "inner.onnx")
        outputs = run_for_all_outputs(session.compile(model, "--target=host", name="inner"), inputs)
    expected = reference_outputs(model, inputs)
    if rule.detections:
        outputs = _in_order_of(expected, outputs)
    return max(
        checked_error(f"Kiln's {name}", outputs[name], expected[name], rule.tolerance) for name in expected
    )

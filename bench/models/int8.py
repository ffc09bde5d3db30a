"""Models as ONNX Runtime's own tools quantise them."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime import quantization

from bench.arrays import Arrays
from bench.drafts import drafting


def quantize_dynamically(model: Path, target: Path) -> None:
    """MatMulInteger, with each input's range found as it runs. It is the advice for transformers."""
    quantization.quantize_dynamic(
        model, target, ["MatMul", "Gather"], weight_type=quantization.QuantType.QInt8
    )


def quantize_statically(model: Path, samples: Sequence[Arrays], target: Path) -> None:
    """QDQ with u8 activations and a scale for each channel, batch norms folded: the advice for CNNs."""
    prepared = target.with_suffix(".prepared")
    # Older operator sets have no scale for each channel.
    source = onnx.load(model)
    if max(each.version for each in source.opset_import if each.domain == "") < 13:
        source = onnx.version_converter.convert_version(source, 13)
    onnx.save(source, prepared)
    quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
    remaining = iter(samples)
    quantization.quantize_static(
        prepared,
        target,
        SimpleNamespace(get_next=lambda: next(remaining, None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    prepared.unlink()


def int8_model(model: Path, samples: Sequence[Arrays]) -> Path:
    """It is made once, beside the original."""
    target = model.with_suffix(".int8.onnx")
    if not target.exists():
        kinds = [node.op_type for node in onnx.load(model).graph.node]
        with drafting(target) as draft:
            if kinds.count("Conv") > kinds.count("MatMul"):
                quantize_statically(model, samples, draft)
            else:
                quantize_dynamically(model, draft)
    return target

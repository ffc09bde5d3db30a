"""MiniLM in each form that ONNX Runtime's optimiser and quantisers give it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoTokenizer

from bench.models.pretrained_minilm import REPOSITORY
from bench.models.published.samples import TEXTS
from bench.models.published.sources import Made, from_hub


def _in_bytes(model: onnx.ModelProto, **options: object) -> onnx.ModelProto:
    with NamedTemporaryFile(suffix=".onnx") as file:
        quantization.quantize_dynamic(model, file.name, **options)
        return onnx.load(file.name)


def _in_blocks(kind: type, model: onnx.ModelProto, **options: object) -> Any:  # noqa: ANN401
    quantizer = kind(model, **options)
    quantizer.process()
    return quantizer.model.model


def _fused(source: Path, *, approximates_gelu: bool = False) -> Any:  # noqa: ANN401
    options = FusionOptions("bert")
    options.enable_gelu_approximation = approximates_gelu
    return optimize_model(
        str(source), num_heads=12, hidden_size=384, optimization_options=options, opt_level=2
    ).model


def make(name: str, _tools: Path) -> Made:
    source = from_hub(REPOSITORY, "onnx/model.onnx")
    plain = partial(onnx.load, source)
    forms: dict[str, Callable[[], Path | onnx.ModelProto]] = {
        "minilm": lambda: source,
        "minilm-quantized": lambda: from_hub(REPOSITORY, "onnx/model_quantized.onnx"),
        "minilm-fp16": lambda: convert_float_to_float16(plain(), keep_io_types=True),
        "minilm-uint8": lambda: _in_bytes(plain(), weight_type=quantization.QuantType.QUInt8),
        "minilm-q4": lambda: _in_blocks(MatMulNBitsQuantizer, plain(), block_size=32, is_symmetric=True),
        "minilm-bnb4": lambda: _in_blocks(
            MatMulBnb4Quantizer, plain(), quant_type=MatMulBnb4Quantizer.NF4, block_size=64
        ),
        "minilm-o2": lambda: _fused(source),
        "minilm-o3": lambda: _fused(source, approximates_gelu=True),
        "minilm-o2-qint8": lambda: _in_bytes(
            _fused(source), extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}
        ),
    }
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    return forms[name](), dict(tokenizer(list(TEXTS), padding=True, return_tensors="np"))

"""From a model of transformers to its executable."""

import os
from collections.abc import Mapping
from typing import Any

import transformers

from kiln import _compiler
from kiln._arrays import TensorSpec, spec_of
from kiln._compile import Program, compile
from kiln._errors import CompileError
from kiln._executable import Executable, PathLike
from kiln._options import Dims, parse_options
from kiln.transformers._calibration import with_samples
from kiln.transformers._capture import Capturer
from kiln.transformers._model import LanguageModel, description_of
from kiln.transformers._tokenizer import description_of_tokenizer

LIMIT_NAMES = ("max_target_positions", "max_position_embeddings", "max_seq_len")
# What a model may be trained for would take many gigabytes.
DEFAULT_CONTEXT, DEFAULT_CONTEXT_AFTER_ENCODER, DEFAULT_SOURCE = 4096, 512, 1024
BEAMS_OF_PIPELINES = 5
# `kiln.compile` takes these itself, and passes the others on to the compiler.
PYTHON_KEYWORDS = ("calibration", "cache", "threads", "gpu")


def from_pretrained(name: PathLike) -> Any:
    """It runs no code that comes with a model. For such a one, load it yourself."""
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        kinds = (
            transformers.AutoModelForSeq2SeqLM,
            transformers.AutoModelForSpeechSeq2Seq,
            transformers.AutoModelForImageTextToText,
        )
        kind = next(
            (kind for kind in kinds if config.is_encoder_decoder and type(config) in kind._model_mapping),
            transformers.AutoModelForCausalLM,
        )
        return kind.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot load '{os.fspath(name)}': {error}") from error


def trained_length(config: Any, names: tuple[str, ...] = LIMIT_NAMES) -> int | None:
    return next(
        (length for name in names if isinstance(length := getattr(config, name, None), int) and length > 0),
        None,
    )


def room(dims: Dims, name: str, most: int | None, default: int) -> int:
    given = dims.get(name, min(most or default, default))
    size = given[1] if isinstance(given, tuple | list) else given
    if not isinstance(size, int) or size < 1 or size > (most or size):
        limit = f"from 1 to {most}, which the model is trained for" if most else "from 1 on"
        raise CompileError(f"dimension '{name}' must be a number {limit}, got {given}")
    return size


def encoder_specs(model: Any, given: Mapping[str, Any] | None) -> dict[str, TensorSpec]:
    if not model.config.is_encoder_decoder:
        if given:
            raise CompileError(f"{type(model).__name__} has no encoder for `encoder_inputs`")
        return {}
    if "attention_mask" in (given or {}):
        raise CompileError(
            "leave 'attention_mask' out of `encoder_inputs`: each sequence runs without its padding"
        )
    if given:
        return {
            name: example if isinstance(example, TensorSpec) else spec_of(example)
            for name, example in given.items()
        }
    name, config = model.main_input_name, model.get_encoder().config
    if name == "input_ids":
        return {name: TensorSpec("int64", ("source",))}
    if name == "input_features" and hasattr(config, "num_mel_bins"):
        return {name: TensorSpec("float32", (config.num_mel_bins, 2 * config.max_source_positions))}
    if name == "pixel_values" and isinstance(getattr(config, "image_size", None), int):
        return {name: TensorSpec("float32", (config.num_channels, config.image_size, config.image_size))}
    raise CompileError(
        f"give an example of the encoder's input, without a batch axis: encoder_inputs={{'{name}': ...}}"
    )


def compile_model(
    model: Any, dims: Dims, encoder_inputs: Mapping[str, Any] | None, options: dict[str, Any]
) -> Executable:
    if not (isinstance(model, transformers.PreTrainedModel) and model.can_generate()):
        raise CompileError(f"expected a model of transformers that can generate, got {type(model).__name__}")
    if isinstance(model, LanguageModel):
        raise CompileError("the model is compiled already")
    specs = encoder_specs(model, encoder_inputs)
    config = model.config.get_text_config(decoder=True)
    context = room(
        dims, "context", trained_length(config), DEFAULT_CONTEXT_AFTER_ENCODER if specs else DEFAULT_CONTEXT
    )
    source = (
        room(dims, "source", trained_length(model.get_encoder().config, LIMIT_NAMES[1:]), DEFAULT_SOURCE)
        if specs
        else 0
    )
    beams = max(model.generation_config.num_beams or 1, BEAMS_OF_PIPELINES if specs else 1)
    dims = {**({"batch": (1, beams)} if beams > 1 else {}), **dims, "context": context}
    if isinstance(dims.get("source"), int):
        dims = {**dims, "source": (1, source)}
    # Where the weights are rounded to a few bits, more digits in the cache would only cost time.
    cache_type = options.pop("cache_type", None) or ("f16" if options.get("quantize") else "f32")
    shaping = parse_options(dims, options={"cache_type": cache_type})
    # Capturing takes long, so a wrong option is refused before it.
    parse_options(options={name: value for name, value in options.items() if name not in PYTHON_KEYWORDS})

    parts = Capturer(model, context, source, specs).parts()
    program = Program(
        _compiler.language_model(parts, shaping, description_of(model) | description_of_tokenizer(model))
    )
    ranks = {name: len(spec.shape) for name, spec in specs.items()}
    return compile(program, **with_samples(options, ranks, has_slots="batch" in dims))

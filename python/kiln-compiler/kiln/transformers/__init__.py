"""Hugging Face's language models, each as one executable that `generate` and `pipeline` drive.

model = kiln.transformers.compile("HuggingFaceTB/SmolLM2-135M-Instruct", quantize="q8_0")
tokens = model.generate(**tokenizer("A kiln is", return_tensors="pt"), max_new_tokens=20)
"""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import kiln
from kiln._executable import PathLike
from kiln.transformers._calibration import with_samples
from kiln.transformers._model import LanguageModel, language_model
from kiln.transformers._tokenizer import tokenizer_of

if TYPE_CHECKING:
    from kiln._options import Dims

__all__ = ["LanguageModel", "compile", "load", "tokenizer_of"]


def compile(
    model: Any,
    *,
    dims: "Dims | None" = None,
    encoder_inputs: Mapping[str, Any] | None = None,
    **options: Any,
) -> LanguageModel:
    """Compiles a causal language model or an encoder-decoder.

    model: A model of `transformers`, its name or its folder; or a GGUF file or an ONNX decoder.
    dims: "context" is how many tokens a sequence can have, and "batch" how many sequences run at once, as in
        `{"context": 2048, "batch": (1, 8)}`. "tokens" bounds a piece of a prompt, and "source" an encoder's
        input.
    encoder_inputs: An example or a `kiln.TensorSpec` of each input of the encoder, by name and without a
        batch axis. It is needed only where they are not tokens, Whisper's features or an image.

    The other options are those of `kiln.compile`. An item of `calibration` is a sequence of tokens, or for an
    encoder-decoder a dict of the encoder's inputs and "decoder_input_ids".
    """
    if isinstance(model, str | os.PathLike) and os.fspath(model).endswith((".gguf", ".onnx")):
        if encoder_inputs:
            raise kiln.CompileError("`encoder_inputs` has no effect: a GGUF or ONNX decoder has no encoder")
        as_decoder = {"generation": True} if os.fspath(model).endswith(".onnx") else {}
        options = with_samples(options | as_decoder, {}, has_slots="batch" in (dims or {}))
        return language_model(kiln.compile(model, dims=dims, **options))
    # Loading a compiled model needs none of this.
    from kiln.transformers._compile import compile_model, from_pretrained

    source = from_pretrained(model) if isinstance(model, str | os.PathLike) else model
    return language_model(compile_model(source, dims or {}, encoder_inputs, options), source)


def load(path: PathLike, **options: Any) -> LanguageModel:
    """Loads the .kiln file of a language model from any source. The options are those of `kiln.load`."""
    return language_model(kiln.load(path, **options))

"""An executable in the shape of a model of transformers."""

import copy
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutputWithPast, Seq2SeqLMOutput

from kiln._arrays import Array
from kiln._errors import InputError, LoadError
from kiln._executable import Executable, PathLike
from kiln.transformers._history import extended, new_cache
from kiln.transformers._slots import Slots, Source, Text

CLASS, CONFIG, GENERATION_CONFIG = (
    "transformers.class",
    "transformers.config",
    "transformers.generation_config",
)


class Unencoded(BaseModelOutput):
    """The encoder's inputs. It runs only once their sequences have slots."""


class DeferredEncoder(torch.nn.Module):
    def __init__(self, names: list[str]) -> None:
        super().__init__()
        self._names = names

    def forward(self, **inputs: Any) -> Unencoded:
        if missing := [name for name in self._names if inputs.get(name) is None]:
            raise InputError(f"the encoder needs the input '{missing[0]}'")
        first, *others = self._names
        outputs = Unencoded(last_hidden_state=inputs[first])
        for name in others:
            outputs[name] = inputs[name]
        return outputs


def unpadded(rows: torch.Tensor, mask: torch.Tensor | None) -> list[Array]:
    if mask is None:
        return list(rows.numpy())
    if mask.shape != rows.shape[:2]:
        raise InputError(
            f"expected an attention mask of the shape {tuple(rows.shape[:2])}, got {tuple(mask.shape)}"
        )
    return [row[is_kept] for row, is_kept in zip(rows.numpy(), mask.numpy().astype(bool), strict=True)]


class LanguageModel(torch.nn.Module):
    """What `kiln.transformers.compile` and `load` give. It is also an instance of the source model's class,
    with that class's `generate`, but its parameters are empty: an executable does all the work.
    """

    __module__ = "kiln.transformers"
    _executable: Executable
    config: Any
    generation_config: Any
    main_input_name: str
    _slots: Slots

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    @property
    def metadata(self) -> dict[str, str]:
        return self._executable.metadata

    @cached_property
    def executable(self) -> Executable:
        """For calling the entry points yourself. Its cache is not the one that `generate` keeps track of."""
        return self._executable.new_context()

    def save(self, path: PathLike) -> None:
        """Writes the .kiln file, which `kiln.transformers.load`, `kiln.load` and the C loader all take."""
        self._executable.save(path)

    def save_pretrained(self, *_: Any, **__: Any) -> None:
        raise TypeError("a compiled model has no weights for transformers to save; use save(path)")

    def to(self, *_: Any, **__: Any) -> "LanguageModel":
        """Pipelines move a model to their device. This one runs where it was compiled for."""
        return self

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        """That of transformers."""
        # Between two steps, PyTorch's idle threads would spin on the cores that the executable needs.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return super().generate(*args, **kwargs)
        finally:
            torch.set_num_threads(threads)

    def get_encoder(self, *_: Any, **__: Any) -> DeferredEncoder:
        return DeferredEncoder(list(self._executable.entries["encode"].inputs))

    def _prepare_cache_for_generation(
        self, generation_config: Any, model_kwargs: dict[str, Any], *_: Any, **__: Any
    ) -> None:
        if model_kwargs.get("cache") is None and generation_config.use_cache is not False:
            model_kwargs["cache"] = new_cache(self.config)

    def forward(
        self,
        input_ids: torch.Tensor | None = None,
        attention_mask: torch.Tensor | None = None,
        decoder_input_ids: torch.Tensor | None = None,
        decoder_attention_mask: torch.Tensor | None = None,
        encoder_outputs: Unencoded | None = None,
        cache: Any = None,
        use_cache: bool | None = None,
        logits_to_keep: int = 0,
        return_dict: bool | None = None,
        **others: Any,
    ) -> Any:
        """The logits after each of the last `logits_to_keep` tokens, or after all. Each takes one step."""
        tokens, mask, sources = input_ids, attention_mask, None
        if self.config.is_encoder_decoder:
            encoder_inputs = {
                name: others.pop(name, None) for name in self._executable.entries["encode"].inputs
            }
            if "input_ids" in encoder_inputs:
                encoder_inputs["input_ids"] = input_ids
            unencoded = self.get_encoder()(**encoder_inputs) if encoder_outputs is None else encoder_outputs
            tokens, mask, sources = (
                decoder_input_ids,
                decoder_attention_mask,
                self._sources(unencoded, attention_mask),
            )
        if cache is None:
            cache = others.pop("past_key_values", None)
        if refused := [name for name, value in others.items() if value is not None and value is not False]:
            raise InputError(f"a compiled model does not take '{refused[0]}'")
        if tokens is None or tokens.ndim != 2 or tokens.is_floating_point():
            raise InputError("expected tokens as integers of [batch, length]")

        cache = new_cache(self.config) if cache is None else cache
        conversation, history, mask = extended(cache, tokens, mask, self.config)
        try:
            texts = [
                Text(conversation, sources[row] if sources else None, own)
                for row, own in enumerate(unpadded(history, mask))
            ]
            logits = torch.from_numpy(
                self._slots.logits(texts, min(logits_to_keep or tokens.shape[1], tokens.shape[1]))
            )
        except BaseException:
            cache.crop(-tokens.shape[1])
            raise
        kind = Seq2SeqLMOutput if sources else CausalLMOutputWithPast
        outputs = kind(logits=logits, cache=None if use_cache is False else cache)
        return outputs.to_tuple() if return_dict is False else outputs

    def _sources(self, unencoded: Unencoded, mask: torch.Tensor | None) -> list[Source]:
        if not isinstance(unencoded, Unencoded):
            raise InputError("a compiled model runs its own encoder, and takes no 'encoder_outputs'")
        # Whisper's mask lies along another axis than the first, and its encoder ignores it.
        columns = {
            name: unpadded(
                rows.float() if rows.is_floating_point() else rows,
                mask
                if spec.shape[:1] == ("source",) or getattr(mask, "shape", ()) == rows.shape[:2]
                else None,
            )
            for (name, spec), rows in zip(
                self._executable.entries["encode"].inputs.items(), unencoded.values(), strict=True
            )
        }
        return [
            Source.of(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
        ]


class CausalLanguageModel(transformers.PreTrainedModel, transformers.GenerationMixin):
    """For a model that has no class in transformers, such as one from a GGUF file."""

    config_class = transformers.PreTrainedConfig

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.gives_its_dtype = torch.nn.Parameter(torch.empty(0))
        self.post_init()


def description_of(model: Any) -> dict[str, str]:
    """The metadata from which `language_model` can make the model's shell again."""
    ends = model.generation_config.eos_token_id
    config = {
        key: value
        for key, value in json.loads(model.config.to_json_string(use_diff=False)).items()
        if key != "_name_or_path"
    }
    return {
        CLASS: type(model).__name__,
        CONFIG: json.dumps(config),
        GENERATION_CONFIG: model.generation_config.to_json_string(),
        "generation.end_tokens": ",".join(map(str, np.ravel([] if ends is None else ends))),
    }


def _class_and_config(executable: Executable, metadata: Mapping[str, str]) -> tuple[type, Any]:
    known: Any = getattr(transformers, metadata.get(CLASS, "_"), None)
    if transformers.PreTrainedModel in getattr(known, "__mro__", ()):
        return known, known.config_class.from_dict(json.loads(metadata[CONFIG]))
    (vocabulary,) = executable.entries["decode"].outputs["logits"].shape
    config = transformers.PreTrainedConfig(
        vocab_size=vocabulary, num_hidden_layers=1, is_encoder_decoder="encode" in executable.entries
    )
    return CausalLanguageModel, config


def _generation_config(metadata: Mapping[str, str]) -> Any:
    if GENERATION_CONFIG in metadata:
        return transformers.GenerationConfig.from_dict(json.loads(metadata[GENERATION_CONFIG]))
    ends = json.loads(f"[{metadata.get('generation.end_tokens', '')}]")
    return transformers.GenerationConfig(eos_token_id=ends or None, pad_token_id=ends[0] if ends else None)


def language_model(executable: Executable, source: Any = None) -> LanguageModel:
    metadata = executable.metadata
    if "generation.context" not in metadata:
        raise LoadError(
            "the file holds no language model with the entry points of generation; compile its source again"
        )
    base, config = (
        (type(source), copy.deepcopy(source.config))
        if source is not None
        else _class_and_config(executable, metadata)
    )
    with torch.device("meta"):
        model: LanguageModel = base(config)
    # Pipelines know a model by the name of its class.
    model.__class__ = type(base.__name__, (LanguageModel, base), {"__module__": base.__module__})
    model._executable, model._slots = executable, Slots(executable)
    model.generation_config = _generation_config(metadata)
    model.eval()
    return model

"""A model's own code as the parts of the decoder that capture/generation/decoder.h describes."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
import transformers

from kiln.transformers._traced_cache import Tensors, TracedCache, new_cache, source_rows

ENCODED = "source"
"""The encoder's result, as a cache."""


@contextmanager
def as_plain_code(model: Any) -> Iterator[None]:
    """Picks the model's code that is all ordinary operators, where the passes find attention and experts."""
    with ExitStack() as stack:

        def replace(owner: object, name: str, value: object) -> None:
            stack.enter_context(mock.patch.object(owner, name, value, create=True))

        for module in model.modules():
            replace(module, "training", False)
            if isinstance(config := getattr(module, "config", None), transformers.PreTrainedConfig):
                replace(config, "_attn_implementation_internal", "eager")
                replace(config, "_experts_implementation_internal", "batched_mm")
            # It changes the frequencies only beyond the trained length, which no context exceeds.
            if getattr(module, "rope_type", None) == "dynamic":
                replace(module, "rope_type", "default")
        yield


def takes(model: Any, name: str) -> bool:
    return name in inspect.signature(model.forward).parameters


def decoder_inputs(model: Any, tokens: torch.Tensor, position: int) -> Tensors:
    """`generate` passes the positions, and some models would count from 0 in each step without them."""
    positions = torch.arange(tokens.shape[0])[None] + position
    return {"input_ids": tokens[None]} | ({"position_ids": positions} if takes(model, "position_ids") else {})


class InFloat32(torch.nn.Module):
    """Weights of halves are widened within the trace, so the file keeps them as they are."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def run(self, **inputs: Any) -> Any:
        def own(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.float() if tensor.is_floating_point() else tensor

        weights = {name: own(weight) for name, weight in self.model.named_parameters()}
        # Some models work out a buffer anew in each call, which is then no state.
        buffers = {name: own(buffer).clone() for name, buffer in self.model.named_buffers()}
        keeps_last = {"logits_to_keep": 1} if takes(self.model, "logits_to_keep") else {}
        return torch.func.functional_call(
            self.model,
            weights | buffers,
            (),
            {**inputs, **keeps_last, "use_cache": True, "return_dict": True},
        )


class Step(InFloat32):
    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__(model)
        self.names = names

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor, *caches: torch.Tensor) -> Tensors:
        inputs, length = dict(zip(self.names, caches, strict=True)), mask.shape[0]
        for name, rows in inputs.items():
            if name.startswith(("keys.", "values.")):
                torch._check(rows.shape[-2] == length)
            elif name.startswith(ENCODED):
                torch._check(rows.shape[-2] == inputs[ENCODED].shape[-2])
        position = length - tokens.shape[0]
        traced = TracedCache(self.model.config, inputs, position, length)
        if self.model.config.is_encoder_decoder:
            encoded = transformers.modeling_outputs.BaseModelOutput(last_hidden_state=inputs[ENCODED])
            outputs = self.run(decoder_input_ids=tokens[None], encoder_outputs=encoded, cache=traced.cache)
        else:
            outputs = self.run(**decoder_inputs(self.model, tokens, position), cache=traced.cache)
        return {"logits": outputs.logits[0, -1].float(), **traced.outputs()}


class Encode(InFloat32):
    """The decoder runs too, on any token, for the keys and values that it makes of the source."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__(model)
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> Tensors:
        return self.with_cache(dict(zip(self.names, inputs, strict=True)))[0]

    def with_cache(self, inputs: Mapping[str, torch.Tensor]) -> tuple[Tensors, Any]:
        cache, batched = new_cache(self.model.config), {name: tensor[None] for name, tensor in inputs.items()}
        outputs = self.run(**batched, decoder_input_ids=torch.zeros((1, 1), dtype=torch.long), cache=cache)
        return {ENCODED: outputs.encoder_last_hidden_state, **source_rows(cache)}, cache

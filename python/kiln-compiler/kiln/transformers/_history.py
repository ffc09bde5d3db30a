"""What transformers takes for the cache. The keys and values stay in the executable, so this holds the
tokens in their place, and transformers itself reorders, repeats and crops them."""

import itertools
from typing import Any

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer, EncoderDecoderCache

from kiln._errors import InputError

_conversations = itertools.count()


class Tokens(DynamicLayer):
    def __init__(self) -> None:
        super().__init__()
        self.conversation = next(_conversations)


def new_cache(config: Any) -> Any:
    return (
        EncoderDecoderCache(DynamicCache(), DynamicCache()) if config.is_encoder_decoder else DynamicCache()
    )


def _empty_layers(count: int, rows: int) -> list[DynamicLayer]:
    layers = [DynamicLayer() for _ in range(count)]
    for layer in layers:
        layer.update(torch.empty(rows, 1, 0, 1), torch.empty(rows, 1, 0, 1))
    return layers


def extended(
    cache: Any, tokens: torch.Tensor, mask: torch.Tensor | None, config: Any
) -> tuple[int, torch.Tensor, torch.Tensor]:
    """Adds the tokens. Gives the cache's conversation, all its tokens, and which of them are not padding.

    Some models are given a mask only with their prompt, so the cache remembers it.
    """
    own = getattr(cache, "self_attention_cache", cache)
    if not (own.layers and isinstance(own.layers[0], Tokens)):
        if own.get_seq_length() > 0:
            raise InputError(
                "the cache comes from another model; a compiled model continues only one that it has filled"
            )
        own.layers[:] = [Tokens()]
        if own is not cache:  # Whisper goes through every layer when it splits a batch's results.
            count = config.get_text_config(decoder=True).num_hidden_layers
            own.layers += _empty_layers(count - 1, len(tokens))
            cache.cross_attention_cache.layers[:] = _empty_layers(count, len(tokens))
    layer = own.layers[0]
    if layer.get_seq_length() > 0 and len(layer.keys) != len(tokens):
        raise InputError(f"the cache holds {len(layer.keys)} sequences, and the tokens are for {len(tokens)}")
    shape = (len(tokens), layer.get_seq_length() + tokens.shape[1])
    if mask is not None and mask.shape != shape:
        raise InputError(f"expected an attention mask of the shape {shape}, got {tuple(mask.shape)}")
    rows = tokens[:, None, :, None].long()
    layer.update(rows, torch.ones_like(rows))
    if mask is not None:
        layer.values = mask[:, None, :, None].to(torch.long, copy=True)
    return layer.conversation, layer.keys[:, 0, :, 0], layer.values[:, 0, :, 0]

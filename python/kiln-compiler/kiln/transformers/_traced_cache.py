"""Makes the tensors in a cache of transformers the inputs and outputs of a trace."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import torch
from transformers import cache_utils

from kiln._arrays import TensorSpec
from kiln._errors import CompileError

Tensors: TypeAlias = dict[str, torch.Tensor]

STATES = {"conv_states": "is_conv_states_initialized", "recurrent_states": "is_recurrent_states_initialized"}


def new_cache(config: Any) -> Any:
    cache = cache_utils.DynamicCache(config=config.get_text_config(decoder=True))
    if not config.is_encoder_decoder:
        return cache
    # A layer sees the whole source, even if it has a sliding window over its own tokens.
    of_source = cache_utils.DynamicCache()
    of_source.layers += [cache_utils.DynamicLayer() for _ in cache.layers]
    return cache_utils.EncoderDecoderCache(cache, of_source)


def own_layers(cache: Any) -> list[Any]:
    return list(getattr(cache, "self_attention_cache", cache).layers)


def _rows(layers: list[Any], prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    for number, layer in enumerate(layers):
        if isinstance(getattr(layer, "keys", None), torch.Tensor):
            yield from ((f"{prefix}keys.{number}", layer.keys), (f"{prefix}values.{number}", layer.values))


def source_rows(cache: Any) -> Tensors:
    return (
        dict(_rows(cache.cross_attention_cache.layers, "source_"))
        if hasattr(cache, "cross_attention_cache")
        else {}
    )


def states(cache: Any) -> Tensors:
    return {
        f"{kind}.{number}.{index}": state
        for number, layer in enumerate(own_layers(cache))
        for kind in STATES
        for index, state in getattr(layer, kind, {}).items()
        if state is not None
    }


def spec_with_length(rows: torch.Tensor, length: int | str) -> TensorSpec:
    return TensorSpec("float32", (*rows.shape[:-2], length, rows.shape[-1]))


def specs_of(filled: Any, source_is_free: bool) -> dict[str, TensorSpec]:
    """The inputs that stand for a cache like this one, which a model has filled."""
    for layer in own_layers(filled):
        if isinstance(layer, cache_utils.DynamicCompressedLayer):
            raise CompileError(f"a cache with a {type(layer).__name__} is not supported")
    return {
        **{name: spec_with_length(rows, "length") for name, rows in _rows(own_layers(filled))},
        **{
            name: spec_with_length(rows, "source" if source_is_free else rows.shape[-2])
            for name, rows in source_rows(filled).items()
        },
        **{name: TensorSpec("float32", tuple(state.shape)) for name, state in states(filled).items()},
    }


class TracedCache:
    """A cache that holds `inputs`, in which the new tokens' rows count as being in their place already."""

    def __init__(self, config: Any, inputs: Mapping[str, torch.Tensor], position: int, length: int) -> None:
        self.cache = new_cache(config)
        self._inputs = inputs
        self._new_rows: Tensors = {}
        for number, layer in enumerate(own_layers(self.cache)):
            # A sliding window is left to the mask.
            layer.get_seq_length = lambda: position
            layer.get_mask_sizes = lambda _: (length, 0)
            if f"keys.{number}" in inputs:
                layer.update = self._updater(layer, number)
            self._give_states(layer, number)
            if f"source_keys.{number}" in inputs:
                source = self.cache.cross_attention_cache.layers[number]
                source.keys, source.values = (
                    inputs[f"source_keys.{number}"],
                    inputs[f"source_values.{number}"],
                )
                source.is_initialized = self.cache.is_updated[number] = True

    def outputs(self) -> Tensors:
        return self._new_rows | states(self.cache)

    def _updater(self, layer: Any, number: int) -> Callable[..., tuple[torch.Tensor, torch.Tensor]]:
        names = f"keys.{number}", f"values.{number}"

        def update(
            key_states: torch.Tensor, value_states: torch.Tensor, *_: Any, **__: Any
        ) -> tuple[torch.Tensor, torch.Tensor]:
            if names[0] in self._new_rows:
                raise CompileError(f"the model writes to layer {number} of its cache twice in one step")
            self._new_rows.update(zip(names, (key_states, value_states), strict=True))
            layer.keys, layer.values = (self._inputs[name] for name in names)
            layer.is_initialized = True
            return layer.keys, layer.values

        return update

    def _give_states(self, layer: Any, number: int) -> None:
        """To a recurrent layer, a state of zeros is the same as none."""
        for kind, flags in STATES.items():
            for index in getattr(layer, kind, {}):
                if (state := self._inputs.get(f"{kind}.{number}.{index}")) is not None:
                    getattr(layer, kind)[index] = state.clone()
                    getattr(layer, flags)[index] = layer.has_previous_state[index] = True
                    if kind == "conv_states":
                        layer.conv_kernel_size[index] = state.shape[-1]

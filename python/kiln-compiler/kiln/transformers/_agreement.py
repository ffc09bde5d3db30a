"""Makes sure that a decoder needs nothing but what its captured steps will be given."""

import copy
from typing import Any

import torch

from kiln._errors import CompileError
from kiln.transformers._steps import decoder_inputs
from kiln.transformers._traced_cache import new_cache

PROMPT = (1, 3, 2)
# They override whatever the model's own settings say.
TWO_GREEDY_STEPS = {
    "min_new_tokens": 2,
    "max_new_tokens": 2,
    "stop_strings": None,
    "do_sample": False,
    "num_beams": 1,
    "num_return_sequences": 1,
    "use_cache": True,
    "cache_implementation": None,
    "output_logits": True,
    "return_dict_in_generate": True,
}


def differ(first: torch.Tensor, second: torch.Tensor, dtype: torch.dtype) -> bool:
    """By more than the rounding of a model in that type."""
    rounding = torch.finfo(dtype).eps ** 0.5 * float(first.nan_to_num(0, 0, 0).abs().max())
    return bool((first - second).abs().gt(rounding).any())


def filled_cache(model: Any) -> Any:
    """Takes two steps as the executable will, and holds them against the model's own `generate`."""

    def logits_after(tokens: torch.Tensor, position: int, cache: Any) -> torch.Tensor:
        logits: torch.Tensor = model(
            **decoder_inputs(model, tokens, position), cache=cache, use_cache=True
        ).logits
        return logits[0, -1]

    prompt, cache = torch.tensor([PROMPT]), new_cache(model.config)
    expected = model.generate(prompt, attention_mask=torch.ones_like(prompt), **TWO_GREEDY_STEPS)
    logits_after(prompt[0], 0, cache)
    first, again = (
        logits_after(expected.sequences[0, -2:-1], len(PROMPT), copy.deepcopy(cache)) for _ in range(2)
    )
    # Such state would be shared by all sequences, and never start again.
    if differ(first, again, model.dtype):
        raise CompileError("it keeps state outside the cache that it is given")
    if differ(first, expected.logits[-1][0], model.dtype):
        raise CompileError("its `generate` gives it more than tokens, their positions and a cache")
    return cache

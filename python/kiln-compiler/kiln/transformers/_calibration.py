"""From sequences of tokens to the calls that generating them would make."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from kiln._arrays import Array
from kiln._errors import CompileError

DECODED = 4
MOST_SEQUENCES = 20  # Their calls are about as many as calibration takes.


def _of_one_sequence(values: Any, rank: int) -> Array:
    """A tokenizer's tensors have a batch of one."""
    array = np.asarray(values)
    return array[0] if array.ndim == rank + 1 and len(array) == 1 else array


def _calls(
    item: Any, encoder_ranks: Mapping[str, int], has_slots: bool
) -> Iterator[Mapping[str, Sequence[Any]]]:
    name = "decoder_input_ids" if encoder_ranks else "input_ids"
    given = item if isinstance(item, Mapping) else {"input_ids": item}
    if missing := [key for key in (*encoder_ranks, name) if key not in given]:
        raise CompileError(f"calibration: an item lacks '{missing[0]}'")
    tokens = _of_one_sequence(given[name], 1)
    if tokens.ndim != 1 or len(tokens) < 2:
        raise CompileError(
            f"calibration: expected one sequence of two tokens or more, got the shape {tokens.shape}"
        )
    source = [_of_one_sequence(given[key], rank) for key, rank in encoder_ranks.items()]
    prompt = max(len(tokens) - DECODED, 1)

    if source:
        yield {"encode": tuple(source)}
    yield {"prefill": (tokens[:prompt], 0)}
    yield from ({"decode": (tokens[position], position)} for position in range(prompt, len(tokens)))
    if has_slots:
        if source:
            yield {"encode_slot": (*source, 0)}
        yield {"prefill_slot": (tokens[:prompt], 0, 0)}
        yield from (
            {"decode_slots": ([tokens[position]], [position], [0])} for position in range(prompt, len(tokens))
        )


def with_samples(
    options: Mapping[str, Any], encoder_ranks: Mapping[str, int], has_slots: bool
) -> dict[str, Any]:
    """The options, with a `calibration` that `kiln.compile` takes."""
    items: Iterable[Any] | None = options.get("calibration")
    if items is None:
        return dict(options)
    calls = [
        call for item in islice(items, MOST_SEQUENCES) for call in _calls(item, encoder_ranks, has_slots)
    ]
    return {**options, "calibration": calls}

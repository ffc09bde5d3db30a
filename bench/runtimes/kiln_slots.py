"""Decodes the `continuation` in every slot at once. Only the first run reads the `prompt`."""

from pathlib import Path

import kiln
from bench.arrays import Array
from bench.runtimes import Run
from bench.runtimes.language import as_run


def load(file: Path, threads: int) -> Run:
    model = kiln.load(file, threads=threads)
    slots = list(range(int(model.metadata["generation.slots"])))

    def next_logits(tokens: list[int], position: int) -> Array:
        if len(tokens) > 1:
            logits = [model.entries["prefill_slot"](tokens, position, slot) for slot in slots]
        else:
            logits = model.entries["decode_slots"](tokens * len(slots), [position] * len(slots), slots)
        last: Array = logits[-1]
        return last

    return as_run(next_logits)

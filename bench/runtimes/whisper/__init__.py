"""Greedy transcription as a `Run`. From `features`, the text's `start` and its `end`, it gives tokens."""

from collections.abc import Callable

import numpy as np

from bench.arrays import Array, Arrays

MOST_TOKENS = 200


def greedy_tokens(inputs: Arrays, logits: Array, decode: Callable[[int, int], Array]) -> Array:
    tokens = inputs["start"].tolist()
    while (token := int(logits.argmax())) != inputs["end"] and len(tokens) < MOST_TOKENS:
        logits = decode(token, len(tokens))
        tokens.append(token)
    return np.array(tokens[len(inputs["start"]) :])

"""Through the `generate` of transformers, with all its rules for Whisper."""

from itertools import count
from pathlib import Path

import torch

import kiln.transformers
from bench.arrays import Array, Arrays
from bench.runtimes import Run


def load(file: Path, threads: int) -> Run:
    model, runs = kiln.transformers.load(file, threads=threads), count()

    def run(inputs: Arrays) -> Array:
        features = torch.tensor(inputs["features"])
        features[0, 0, -1] += 1e-6 * (next(runs) % 2)  # The same speech would not be encoded again.
        tokens: Array = model.generate(features, language="en", task="transcribe")[0].numpy()
        return tokens

    return run

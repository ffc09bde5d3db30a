"""The published ONNX export of all-MiniLM-L6-v2, whose batch and length are free."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from bench.arrays import Arrays
from bench.models.published.sources import from_hub
from bench.workload import Workload

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WORDS = range(1000, 30522)  # Lower tokens are special or unused.


def download() -> Path:
    return from_hub(REPOSITORY, "onnx/model.onnx")


def padded_sentences(batch: int, length: int) -> Arrays:
    """The rows run from full length down to one token. A single row is three quarters full."""
    random = np.random.default_rng([batch, length])
    used = np.linspace(length, 1, batch) if batch > 1 else np.array([0.75 * length])
    mask = (np.arange(length) < used[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(WORDS.start, WORDS.stop, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": (np.arange(length) > used[:, None] / 2) * mask,
    }


def workloads(model: Path, shapes: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int, Workload]]:
    """Each batch and length with a workload that expects what ONNX Runtime computes."""
    from bench.runtimes.onnxruntime import load

    reference = load(model, threads=1)  # With no workers, nothing spins while others are timed.
    for batch, length in shapes:
        inputs = padded_sentences(batch, length)
        yield batch, length, Workload(model, inputs, reference(inputs))

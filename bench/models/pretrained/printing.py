"""PaddleOCR's recogniser, on batches of printed lines."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.arrays import Arrays
from bench.models.pretrained.text import passages
from bench.models.published import packaged
from bench.models.published.samples import printed

LINES = 4


def samples(_name: str, part: str, _tools: Path) -> Iterator[Arrays]:
    random = np.random.default_rng(0)
    for passage in passages(part, count=16, sentences=2):
        clean = np.stack([printed(line, 48, 400) for line in textwrap.wrap(passage, 26)[:LINES]])
        # A scan has less contrast than that, and some grain.
        scanned = clean * random.uniform(0.6, 0.95) + random.normal(0, 0.02, clean.shape)
        yield {"x": scanned.astype(np.float32)}


def model(name: str, path: Path, tools: Path) -> None:
    published, _ = packaged.make(name, tools)
    assert isinstance(published, Path)
    path.symlink_to(published.resolve())

"""Pretrained models, each with samples to calibrate on and others that calibration never sees."""

import importlib
from collections.abc import Iterator
from pathlib import Path

from bench.arrays import Arrays, load_arrays, save_arrays
from bench.drafts import drafting

FAMILY_OF = {
    "minilm": "text",
    "distilbert-sst2": "text",
    "resnet50": "pictures",
    "vit-base": "pictures",
    "whisper-encoder": "speech",
    "ocr-rec": "printing",
}
"""Each is a module here, with `model(name, path, tools)` and `samples(name, part, tools)`."""

CALIBRATION, UNSEEN = PARTS = ("calibration", "unseen")
"""The two parts share no sentence and no photograph."""


def write(name: str, folder: Path) -> None:
    """Makes model.onnx and PART/NUMBER/INPUT.npy."""
    tools = folder.parent / ".tools"
    tools.mkdir(parents=True, exist_ok=True)
    family = importlib.import_module(f"{__name__}.{FAMILY_OF[name]}")
    with drafting(folder) as draft:
        for part in PARTS:
            for number, inputs in enumerate(family.samples(name, part, tools)):
                save_arrays(draft / part / f"{number:02}", inputs)
        family.model(name, draft / "model.onnx", tools)


def read_samples(folder: Path) -> Iterator[Arrays]:
    return map(load_arrays, sorted(folder.iterdir()))

"""ONNX files as their makers publish them, or as the makers' tools write them, each with realistic inputs."""

import importlib
from pathlib import Path

import onnx

from bench.arrays import save_arrays
from bench.drafts import drafting

FAMILIES = {
    "voices": ("piper", "kokoro", "kokoro-quantized"),
    "embeddings": (
        "minilm",
        *(f"minilm-{form}" for form in ("quantized", "fp16", "uint8", "q4", "bnb4", "o2", "o3", "o2-qint8")),
    ),
    "packaged": ("silero", "silero-op15", "silero-sequence", "ocr-det", "ocr-rec", "ocr-cls", "magika"),
    "decoders": (
        "distilgpt2-past",
        *(
            f"{model}-{part}"
            for model in ("whisper", "t5")
            for part in ("encoder", "decoder", "past", "merged")
        ),
    ),
    "detectors": ("detr", "fasterrcnn", "ssdlite"),
    "tabular": tuple(
        f"sklearn-{kind}" for kind in ("boosting", "forest", "logistic", "logistic-zipmap", "mlp")
    ),
    "trees": ("xgboost", "xgboost-classes", "lightgbm", "deep-forest"),
}
"""Each is a module here, whose `make(name, tools)` gives a `sources.Made`."""

FAMILY_OF = {name: family for family, names in FAMILIES.items() for name in names}
PUBLISHED = tuple(name for name, family in FAMILY_OF.items() if family != "trees")


def write(name: str, folder: Path) -> None:
    """Makes model.onnx and inputs/NAME.npy. What several files are made from is kept beside the folder."""
    tools = folder.parent / ".tools"
    tools.mkdir(parents=True, exist_ok=True)
    model, inputs = importlib.import_module(f"{__name__}.{FAMILY_OF[name]}").make(name, tools)
    with drafting(folder) as draft:
        save_arrays(draft / "inputs", inputs)
        if isinstance(model, Path):
            (draft / "model.onnx").symlink_to(model.resolve())
        else:
            onnx.save(model, draft / "model.onnx")

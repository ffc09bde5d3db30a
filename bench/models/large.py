"""Models with inputs so large that their activations outweigh their weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bench.arrays import Array, Arrays, checked_error, load_arrays
from bench.drafts import drafting
from bench.programs import run_executable
from bench.session import Session
from bench.workload import Workload

PEER_TOLERANCE = 2e-3
"""On the largest page, ONNX Runtime is 1.2e-3 away from itself with its global pools in f64."""


@dataclass(frozen=True)
class LargeCall:
    model: Path
    inputs: Arrays
    options: tuple[str, ...] = ()
    """They bound the free dimensions at about these inputs."""

    def workload(self, unsliced: Path, of_peer: Array) -> Workload:
        """Slices are held to the unsliced executable's output, and that to ONNX Runtime's."""
        expected = run_executable(unsliced, self.inputs)
        checked_error("Kiln", expected, of_peer, PEER_TOLERANCE)
        return Workload(self.model, self.inputs, expected)


def _published(session: Session, name: str) -> tuple[Path, Arrays]:
    folder = session.published(name)
    return folder / "model.onnx", load_arrays(folder / "inputs")


def _scanned_page(session: Session, side: int) -> LargeCall:
    model, inputs = _published(session, "ocr-det")
    page = np.ascontiguousarray(np.tile(inputs["x"], (3, 3))[..., :side, :side])
    bounds = ("1", f"1:{side}", f"1:{side}")
    options = [f"--dim=p2o.DynamicDimension.{number}={bound}" for number, bound in enumerate(bounds)]
    return LargeCall(model, {"x": page}, tuple(options))


def _long_texts(session: Session) -> LargeCall:
    batch, length = 32, 512
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    options = (f"--dim=batch_size=1:{batch}", f"--dim=sequence_length=1:{length}")
    return LargeCall(_published(session, "minilm")[0], inputs, options)


def _long_speech(session: Session) -> LargeCall:
    """Nothing bounds the length of the sound, which depends on the phonemes."""
    phonemes = 1024
    model, inputs = _published(session, "piper")
    text = {"input": np.resize(inputs["input"], (1, phonemes)), "input_lengths": np.array([phonemes])}
    return LargeCall(model, {**inputs, **text}, ("--dim=batch_size=1", f"--dim=phonemes=1:{phonemes}"))


def _images(session: Session, workload: str, batch: int, side: int) -> LargeCall:
    """One of the catalogue's models, exported for this size."""
    model = session.workloads_folder / "large" / f"{workload}-{batch}x{side}.onnx"
    images = np.random.default_rng(0).standard_normal((batch, 3, side, side), np.float32)
    if not model.exists():
        # PyTorch takes seconds to import, and most runs don't need it.
        import torch

        from bench.models.catalogue import example_of
        from bench.models.export import save_onnx

        with drafting(model) as draft:
            save_onnx(replace(example_of(workload), inputs={"x": torch.from_numpy(images)}), draft)
    return LargeCall(model, {"x": images})


LARGE_CALLS: dict[str, Callable[[Session], LargeCall]] = {
    "ocr-det 640x640": partial(_scanned_page, side=640),
    "ocr-det 2048x2048": partial(_scanned_page, side=2048),
    "minilm 32x512": _long_texts,
    "piper 1024 phonemes": _long_speech,
    "u-net 2048x2048": partial(_images, workload="odd_unet", batch=1, side=2048),
    "mobilenet_v2 1 image": partial(_images, workload="mobilenet_v2", batch=1, side=224),
    "mobilenet_v2 32 images": partial(_images, workload="mobilenet_v2", batch=32, side=224),
    "resnet18 32 images": partial(_images, workload="resnet18", batch=32, side=224),
}

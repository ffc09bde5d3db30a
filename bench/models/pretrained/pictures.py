"""Two image classifiers, on pieces of the photographs that come with scikit-image."""

from collections.abc import Iterator
from pathlib import Path

import torch
import transformers as hf
from PIL import Image
from torchvision import transforms

from bench.arrays import Arrays
from bench.models.catalogue import with_output
from bench.models.export import save_onnx
from bench.models.pretrained import CALIBRATION, UNSEEN
from bench.models.published.sources import unpacked

REPOSITORIES = {"resnet50": "microsoft/resnet-50", "vit-base": "google/vit-base-patch16-224"}
PHOTOGRAPHS = {
    CALIBRATION: "astronaut.png coffee.png coins.png motorcycle_left.png brick.png retina.jpg "
    "moon.png ihc.png",
    UNSEEN: "chelsea.png rocket.jpg camera.png grass.png clock_motion.png hubble_deep_field.jpg",
}
PIECES = 3


def samples(name: str, part: str, tools: Path) -> Iterator[Arrays]:
    folder = unpacked(tools, "scikit-image==0.26.0") / "skimage/data"
    processor = hf.AutoImageProcessor.from_pretrained(REPOSITORIES[name])
    piece_of = transforms.RandomResizedCrop(256, scale=(0.3, 1))
    torch.manual_seed(0)
    for file in PHOTOGRAPHS[part].split() * PIECES:
        piece = piece_of(Image.open(folder / file).convert("RGB"))
        yield {"pixel_values": processor(piece, return_tensors="pt")["pixel_values"].numpy()}


def model(name: str, path: Path, _tools: Path) -> None:
    classifier = hf.AutoModelForImageClassification.from_pretrained(REPOSITORIES[name])
    save_onnx(with_output("logits", classifier, pixel_values=torch.zeros(1, 3, 224, 224)), path)

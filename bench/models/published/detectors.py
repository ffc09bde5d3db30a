"""Object detectors. DETR is pretrained, and torchvision's two have seeded random weights."""

import io
from pathlib import Path

import numpy as np
import onnx
import torch
import torchvision

from bench.models.published.samples import portrait
from bench.models.published.sources import Made, exported, inputs_among

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TORCHVISION = {
    # Untrained scores would not pass the usual threshold.
    "fasterrcnn": ("fasterrcnn_mobilenet_v3_large_320_fpn", {"box_score_thresh": 0}),
    "ssdlite": ("ssdlite320_mobilenet_v3_large", {}),
}


def make(name: str, tools: Path) -> Made:
    picture = torch.from_numpy(portrait())
    if name == "detr":
        model = exported(tools, "facebook/detr-resnet-50", "object-detection") / "model.onnx"
        pixels = torchvision.transforms.functional.normalize(picture[None], IMAGENET_MEAN, IMAGENET_DEVIATION)
        known = {"pixel_values": pixels.numpy(), "pixel_mask": np.ones((1, 64, 64), np.int64)}
        return model, inputs_among(known, model)

    torch.manual_seed(0)
    architecture, options = TORCHVISION[name]
    detector = torchvision.models.get_model(architecture, weights_backbone=None, **options).eval()
    # Unless the batch norms have seen a picture, the activations fade away and every score is the same.
    for norm in (layer for layer in detector.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
        norm.momentum, norm.training = 1, True
    with torch.no_grad():
        detector([picture, picture.flip(2)])
    file = io.BytesIO()
    torch.onnx.export(
        detector.eval(),
        ([picture],),
        file,
        input_names=["image"],
        dynamic_axes={"image": {1: "height", 2: "width"}},
        opset_version=17,
        dynamo=False,
    )
    return onnx.load_from_string(file.getvalue()), {"image": picture.numpy()}

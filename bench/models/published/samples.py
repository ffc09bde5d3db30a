"""Text, speech and pictures for the models to work on."""

import matplotlib.cbook
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.signal import resample_poly

from bench.arrays import Array
from bench.models.published.voices import piper
from bench.runtimes.onnxruntime import reference_outputs

TEXTS = (
    "Where can I change my address?",
    "Our order came a week late with two plates broken, so please send new ones or give us the money back.",
    "Potters dry their work for several days before the first firing, because water that is trapped in the "
    "clay turns to steam and can burst a pot. The glaze goes on later and melts in a second, hotter firing.",
    "The shop opens at nine on weekdays.",
)
PRINTED_LINES = (
    "Order 88213, sent 2 June",
    "Amount due: 412.90 GBP",
    "Please keep this receipt",
    "Sheet 3 of 7",
)


def speech() -> Array:
    """Piper's sentence, taken from 22,050 to 16,000 samples a second."""
    (wave,) = reference_outputs(*piper()).values()
    return np.asarray(resample_poly(wave.ravel(), 16000, 22050), np.float32)


def _channels_first(picture: Image.Image) -> Array:
    return np.moveaxis(np.asarray(picture.convert("RGB"), np.float32) / 255, -1, 0).copy()


def portrait() -> Array:
    """Matplotlib's sample photograph, from 0 to 1."""
    return _channels_first(Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))


def printed(text: str, height: int, width: int) -> Array:
    """Black on white, from -1 to 1."""
    sheet = Image.new("L", (width, height), 255)
    ImageDraw.Draw(sheet).multiline_text((10, 8), text, 0, ImageFont.load_default(28), spacing=28)
    return np.asarray(2 * _channels_first(sheet) - 1)

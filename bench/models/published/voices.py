"""Text to speech."""

import json
from pathlib import Path

import numpy as np

from bench.arrays import Arrays
from bench.models.published.sources import Made, from_hub

PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
# "The potter fires her bowls in a small brick kiln."
PHONEMES = "ðə pˈɑːɾɚ fˈaɪɚz hɜː bˈoʊlz ɪn ɐ smˈɔːl bɹˈɪk kˈɪln."  # noqa: RUF001


def piper() -> tuple[Path, Arrays]:
    numbers = json.loads(from_hub(PIPER[0], f"{PIPER[1]}.json").read_text())["phoneme_id_map"]
    ids = np.concatenate([numbers[symbol] for symbol in "_".join(f"^{PHONEMES}$")])
    noiseless = np.array([0, 1, 0], np.float32)
    return from_hub(*PIPER), {"input": ids[None], "input_lengths": np.array(ids.shape), "scales": noiseless}


def make(name: str, _tools: Path) -> Made:
    if name == "piper":
        return piper()
    numbers = json.loads(from_hub(KOKORO, "tokenizer.json").read_text())["model"]["vocab"]
    return from_hub(KOKORO, "onnx/model.onnx" if name == "kokoro" else "onnx/model_quantized.onnx"), {
        "input_ids": np.pad([numbers[symbol] for symbol in PHONEMES], 1)[None],
        "style": 0.1 * np.random.default_rng(0).standard_normal((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    }

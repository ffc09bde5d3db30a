"""Whisper's encoder, on sentences that Piper reads aloud."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from scipy.signal import resample_poly

from bench.arrays import Arrays
from bench.models.catalogue import with_output
from bench.models.export import save_onnx
from bench.models.pretrained.text import passages
from bench.models.published.sources import from_hub, unpacked
from bench.models.published.voices import PIPER

REPOSITORY = "openai/whisper-tiny"


def samples(_name: str, part: str, tools: Path) -> Iterator[Arrays]:
    sys.path.append(str(unpacked(tools, "piper-tts==1.8.0")))
    import piper

    voice = piper.PiperVoice.load(from_hub(*PIPER), from_hub(PIPER[0], f"{PIPER[1]}.json"))
    noiseless = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0)
    extractor = hf.AutoFeatureExtractor.from_pretrained(REPOSITORY)
    for passage in passages(part, count=8, sentences=5):
        wave = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(passage, noiseless)])
        wave = resample_poly(wave, extractor.sampling_rate, voice.config.sample_rate)
        yield dict(extractor(wave, sampling_rate=extractor.sampling_rate, return_tensors="np"))


def model(_name: str, path: Path, _tools: Path) -> None:
    encoder = hf.WhisperModel.from_pretrained(REPOSITORY).encoder
    save_onnx(with_output("last_hidden_state", encoder, input_features=torch.zeros(1, 80, 3000)), path)

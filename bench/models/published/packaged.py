"""Models that come inside their makers' Python packages: voice detection, OCR and file types."""

import textwrap
from pathlib import Path

import numpy as np

from bench.models.published.samples import PRINTED_LINES, printed, speech
from bench.models.published.sources import Made, unpacked


def _silero(name: str, tools: Path) -> Made:
    folder = unpacked(tools, "silero-vad==6.3") / "silero_vad/data"
    wave, window, hop = speech(), 576, 512
    frames = np.stack([wave[start : start + window] for start in range(0, len(wave) - window, hop)])
    state = np.zeros((2, 1, 128), np.float32)
    if name == "silero-sequence":
        return folder / "silero_vad_16k_sequence.onnx", {"input": frames, "h": state[:1], "c": state[1:]}
    file = "silero_vad.onnx" if name == "silero" else "silero_vad_16k_op15.onnx"
    return folder / file, {"input": frames[16:17], "state": state, "sr": np.array(16000)}


def _paddle(name: str, tools: Path) -> Made:
    stem, pictures = {
        "ocr-det": ("ch_PP-OCRv4_det", [printed("\n".join(PRINTED_LINES), 736, 736)]),
        "ocr-rec": ("ch_PP-OCRv4_rec", [printed(line, 48, 400) for line in PRINTED_LINES]),
        "ocr-cls": ("ch_ppocr_mobile_v2.0_cls", [printed(line, 48, 192) for line in PRINTED_LINES]),
    }[name]
    folder = unpacked(tools, "rapidocr-onnxruntime==1.4.4") / "rapidocr_onnxruntime/models"
    return folder / f"{stem}_infer.onnx", {"x": np.stack(pictures)}


def make(name: str, tools: Path) -> Made:
    if name != "magika":
        return (_silero if name.startswith("silero") else _paddle)(name, tools)
    program = np.fromfile(textwrap.__file__, np.uint8)
    both_ends = np.concatenate([program[:1024], program[-1024:]], dtype=np.int32)
    return unpacked(tools, "magika==1.0.3") / "magika/models/standard_v3_3/model.onnx", {
        "bytes": both_ends[None]
    }

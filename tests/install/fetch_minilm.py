"""Writes the pretrained MiniLM into a folder, with inputs and ONNX Runtime's answer to them."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

folder = Path(sys.argv[1])
model = shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "minilm.onnx")

ids = np.random.default_rng(0).integers(1000, 20000, (2, 19))
ids[1, 12:] = 0
inputs = {"input_ids": ids, "attention_mask": np.int64(ids != 0), "token_type_ids": np.zeros_like(ids)}
(folder / "inputs").mkdir()
for name, array in inputs.items():
    np.save(folder / "inputs" / name, array)
np.save(folder / "expected", onnxruntime.InferenceSession(model).run(None, inputs)[0])

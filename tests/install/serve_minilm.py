"""Runs minilm.kiln in each way that the wheels offer, in the folder that fetch_minilm.py has written."""

import json
import subprocess
import urllib.request
from pathlib import Path

import numpy as np

import kiln.onnx

inputs = {file.stem: np.load(file) for file in Path("inputs").iterdir()}
answers = {
    "load": kiln.load("minilm.kiln")(inputs),
    "session": kiln.onnx.InferenceSession("minilm.onnx").run(None, inputs)[0],
}

subprocess.run(["kiln-run", "minilm.kiln", "--inputs", "inputs", "--outputs", "outputs"], check=True)
answers["kiln-run"] = np.load("outputs/last_hidden_state.npy")

tensors = [
    {"name": name, "datatype": "INT64", "shape": array.shape, "data": array.ravel().tolist()}
    for name, array in inputs.items()
]
with subprocess.Popen(
    ["kiln-server", "minilm.kiln", "--port=0"], stdout=subprocess.PIPE, text=True
) as server:
    try:
        url = f"{server.stdout.readline().split()[2]}/v2/models/minilm/infer"
        with urllib.request.urlopen(url, json.dumps({"inputs": tensors}).encode()) as response:
            (output,) = json.load(response)["outputs"]
    finally:
        server.terminate()
answers["kiln-server"] = np.reshape(output["data"], output["shape"])

for way, answer in answers.items():
    np.testing.assert_allclose(answer, np.load("expected.npy"), atol=1e-4, err_msg=way)

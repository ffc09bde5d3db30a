"""Where the files come from: Hugging Face, their makers' packages, and Optimum's exporter."""

import sys
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download

from bench.arrays import Arrays
from bench.drafts import drafting
from bench.errors import BenchmarkError
from bench.programs import output_of

Made = tuple[Path | onnx.ModelProto, Arrays]

# The exporter needs an older transformers than the rest of the benchmark.
OPTIMUM = (
    "optimum==2.1.0",
    "optimum-onnx==0.1.0",
    "transformers==4.57.6",
    "huggingface_hub==0.36.2",
    "tokenizers==0.22.2",
)


def from_hub(repository: str, file: str) -> Path:
    try:
        return Path(hf_hub_download(repository, file))
    except OSError as error:
        raise BenchmarkError(f"cannot download {repository}: {error}") from error


def _made_once(folder: Path, *command: str | Path) -> Path:
    """The command takes the folder to fill as its last argument."""
    if not folder.exists():
        with drafting(folder) as draft:
            output_of(*command, draft)
    return folder


def unpacked(tools: Path, *packages: str) -> Path:
    """A folder with these packages and none of their dependencies."""
    return _made_once(
        tools / packages[0], sys.executable, "-m", "pip", "install", "--no-deps", *packages, "--target"
    )


def exported(tools: Path, repository: str, task: str) -> Path:
    python = ("env", f"PYTHONPATH={unpacked(tools, *OPTIMUM)}", sys.executable)
    folder = tools / Path(repository).name
    return _made_once(folder, *python, "-m", "optimum.exporters.onnx", "--model", repository, "--task", task)


def inputs_among(known: Arrays, model: Path) -> Arrays:
    return {value.name: known[value.name] for value in onnx.load(model).graph.input}

"""The runtimes under test, behind one interface.

Each module has `load(file, threads)`, which gives a `Run`. That of a peer on a GPU also takes the `device`,
and may have a `caveat()`. A process imports only the one that it hosts.
"""

import os
import sys
from collections.abc import Callable

from bench.arrays import Array, Arrays

# Both peers report their use over the network by default. OpenVINO doesn't if this import fails.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

Run = Callable[[Arrays], Array]
"""Binds the inputs, runs, and gives the first output. No runtime is asked to copy either."""

KILN, ONNX_RUNTIME, OPENVINO = "Kiln", "ONNX Runtime", "OpenVINO"
PEERS = (ONNX_RUNTIME, OPENVINO)
EXACT_ONNX_RUNTIME = "Exact ONNX Runtime"
KILN_LANGUAGE, LLAMA_CPP, LLAMA_CPP_FLASH = "Kiln on text", "llama.cpp", "llama.cpp with flash attention"
KILN_SLOTS, KILN_WHISPER, KILN_WHISPER_GENERATE = (
    "Kiln on slots",
    "Kiln on speech",
    "Kiln's generate on speech",
)
ONNX_RUNTIME_WHISPER = "ONNX Runtime on speech"
IREE, NCNN, PYTORCH, PYTORCH_COMPILED = "IREE", "ncnn", "Eager PyTorch", "Compiled PyTorch"
MODULES = {
    KILN: "bench.runtimes.kiln",
    ONNX_RUNTIME: "bench.runtimes.onnxruntime",
    EXACT_ONNX_RUNTIME: "bench.runtimes.exact_onnxruntime",
    OPENVINO: "bench.runtimes.openvino",
    KILN_LANGUAGE: "bench.runtimes.kiln_language",
    LLAMA_CPP: "bench.runtimes.llama_cpp",
    LLAMA_CPP_FLASH: "bench.runtimes.llama_cpp_flash",
    KILN_SLOTS: "bench.runtimes.kiln_slots",
    KILN_WHISPER: "bench.runtimes.whisper.kiln",
    KILN_WHISPER_GENERATE: "bench.runtimes.whisper.generate",
    ONNX_RUNTIME_WHISPER: "bench.runtimes.whisper.onnxruntime",
    IREE: "bench.runtimes.iree",
    NCNN: "bench.runtimes.ncnn",
    PYTORCH: "bench.runtimes.pytorch",
    PYTORCH_COMPILED: "bench.runtimes.pytorch_compiled",
}

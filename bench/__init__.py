"""Measures Kiln against ONNX Runtime and OpenVINO. docs/benchmark-method.md describes the method."""

import sys
from pathlib import Path

# `import kiln` gives the development build's package, in every process of the benchmark.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "build/python"))

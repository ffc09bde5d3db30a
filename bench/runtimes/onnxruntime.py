from pathlib import Path

import numpy as np
import onnxruntime

from bench.arrays import Arrays
from bench.runtimes import Run


def session_for(file: Path, threads: int, is_exact: bool) -> onnxruntime.InferenceSession:
    """As it comes, its sums of bytes saturate on CPUs without dot products. The exact mode is slower."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Some files make it warn on every call, which would be timed.
    if is_exact:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def load(file: Path, threads: int, *, is_exact: bool = False) -> Run:
    session = session_for(file, threads, is_exact)
    return lambda inputs: session.run(None, inputs)[0]


def reference_outputs(file: Path, inputs: Arrays) -> Arrays:
    """All outputs, with ZipMap's dicts as rows, and with sums of bytes that do not saturate."""
    session = session_for(file, threads=1, is_exact=True)
    return {
        output.name: np.array([list(row.values()) for row in value]) if isinstance(value, list) else value
        for output, value in zip(session.get_outputs(), session.run(None, inputs), strict=True)
    }

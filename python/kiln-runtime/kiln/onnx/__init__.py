"""Kiln in the place of ONNX Runtime, and as a back end of the `onnx` package.

import kiln.onnx as onnxruntime

session = onnxruntime.InferenceSession("model.onnx")
outputs = session.run(None, {"x": x})
"""

import importlib
from typing import TYPE_CHECKING

from kiln._installation import require_compiler
from kiln.onnx._description import ModelMetadata, NodeArg
from kiln.onnx._environment import (
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from kiln.onnx._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from kiln.onnx._session import InferenceSession

__all__ = [
    "Backend",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "PreparedModel",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
# Libraries compare this with the releases of ONNX Runtime, so it names the one whose calls these are.
__version__ = "1.32.0"

# These need the compiler and the `onnx` package, so they are imported on first use.
if TYPE_CHECKING:
    from kiln.onnx._backend import Backend, PreparedModel
else:

    def __getattr__(name: str) -> object:
        if name not in ("Backend", "PreparedModel"):
            raise AttributeError(f"module 'kiln.onnx' has no attribute '{name}'")
        require_compiler(f"kiln.onnx.{name}", AttributeError)
        return getattr(importlib.import_module("kiln.onnx._backend"), name)

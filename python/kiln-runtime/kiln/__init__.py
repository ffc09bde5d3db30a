"""Kiln compiles tensor programs ahead of time, into one file that a small library runs.

executable = kiln.compile(module_or_function_or_path, (example,), dims={"batch": (1, 32)})
executable.save("model.kiln")
y = kiln.load("model.kiln")(x)
"""

import importlib
from typing import TYPE_CHECKING

from kiln import _runtime
from kiln._arrays import TensorSpec
from kiln._arrays import numpy_dtype as dtype
from kiln._errors import (
    CancelledError,
    CompileError,
    EndOfStreamError,
    Error,
    InputError,
    LoadError,
    RunError,
)
from kiln._executable import Entry, Executable, Variables, load, register_custom_op, register_host_embedding
from kiln._installation import has_compiler, require_compiler
from kiln._stream import Stream

__all__ = [
    "CancelledError",
    "CompileError",
    "Dim",
    "Effect",
    "EndOfStreamError",
    "Entry",
    "Error",
    "Executable",
    "InputError",
    "LoadError",
    "MutableTensor",
    "Program",
    "RunError",
    "Stream",
    "Tensor",
    "TensorSpec",
    "TrainingStep",
    "Variable",
    "Variables",
    "capture",
    "compile",
    "compile_training",
    "custom_op",
    "dtype",
    "grad",
    "jit",
    "load",
    "ops",
    "optim",
    "register_custom_op",
    "register_host_embedding",
    "value_and_grad",
]
__version__ = _runtime.version()

# These come with kiln-compiler and load LLVM, so they are imported on first use.
if TYPE_CHECKING:
    from kiln import ops, optim
    from kiln._compile import Program, capture, compile
    from kiln._custom import Effect, custom_op
    from kiln._dim import Dim
    from kiln._gradients import grad, value_and_grad
    from kiln._jit import jit
    from kiln._mutable import MutableTensor
    from kiln._tensor import Tensor
    from kiln._tracing import Variable
    from kiln._training import TrainingStep, compile_training
else:
    _HOMES = {
        "Dim": "_dim",
        "Effect": "_custom",
        "MutableTensor": "_mutable",
        "Program": "_compile",
        "Tensor": "_tensor",
        "TrainingStep": "_training",
        "Variable": "_tracing",
        "capture": "_compile",
        "compile": "_compile",
        "compile_training": "_training",
        "custom_op": "_custom",
        "grad": "_gradients",
        "jit": "_jit",
        "value_and_grad": "_gradients",
    }

    _COMPILER_MODULES = ("ops", "optim", "transformers")
    if not has_compiler():
        __all__ = [name for name in __all__ if name not in (*_HOMES, *_COMPILER_MODULES)]

    def __getattr__(name: str) -> object:
        if name == "onnx":
            return importlib.import_module("kiln.onnx")
        if name not in (*_HOMES, *_COMPILER_MODULES):
            raise AttributeError(f"module 'kiln' has no attribute '{name}'")
        require_compiler(f"kiln.{name}", AttributeError)
        if name in _COMPILER_MODULES:
            return importlib.import_module(f"kiln.{name}")
        return getattr(importlib.import_module(f"kiln.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

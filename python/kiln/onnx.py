"""Kiln as a back end of the `onnx` package, which lets ONNX's own test runner drive it."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.backend.base

from kiln import _compiler
from kiln._errors import CompileError, InputError
from kiln._executable import Executable, registered_custom_ops
from kiln._options import parse_options

__all__ = ["Backend", "PreparedModel"]


class PreparedModel(onnx.backend.base.BackendRep):
    """Compiles in memory on its first run.

    An input that decides a rank, an axis or a shape is frozen, and the model is compiled again whenever such
    an input changes. All others reach the compiled kernels. An input that has an initializer may be left
    out, and the model is compiled again when a run leaves out others than the run before.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        initialized = {tensor.name for tensor in model.graph.initializer}
        initialized |= {tensor.values.name for tensor in model.graph.sparse_initializer}
        self._names = [value.name for value in model.graph.input]
        self._required = [name for name in self._names if name not in initialized]
        self._executable: Executable | None = None
        self._frozen: dict[str, Any] = {}

    def run(self, inputs: Sequence[Any] | Mapping[str, Any], **_: Any) -> tuple[Any, ...]:
        """Takes the inputs by name or in order, and gives the outputs in order.

        A list holds either all of the graph's inputs, or those that have no initializer.
        """
        arrays = self._by_name(inputs)
        if self._executable is None or not self._suits(self._executable, arrays):
            self._executable = self._compile(arrays)
            self._frozen = {name: arrays[name].copy() for name in arrays.keys() - self._executable.inputs}
        results = self._executable(*(arrays[name] for name in self._executable.inputs))
        named = dict(
            zip(self._executable.outputs, results if isinstance(results, tuple) else (results,), strict=True)
        )
        return tuple(named[value.name] for value in self._model.graph.output)

    def _suits(self, executable: Executable, arrays: Mapping[str, Any]) -> bool:
        return arrays.keys() == {*executable.inputs, *self._frozen} and all(
            np.array_equal(arrays[name], value) for name, value in self._frozen.items()
        )

    def _by_name(self, inputs: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(inputs, np.ndarray):
            inputs = [inputs]
        names = self._names if len(inputs) == len(self._names) else self._required
        named = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=False))
        if len(inputs) != len(named) or not set(self._required) <= named.keys() <= set(self._names):
            optional = [name for name in self._names if name not in self._required]
            raise InputError(
                f"expected the inputs {self._required}" + (f", and any of {optional}" if optional else "")
            )
        return {name: np.asarray(value) for name, value in named.items()}

    def _compile(self, arrays: Mapping[str, Any]) -> Executable:
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            path = Path(folder, "model.onnx")
            onnx.save(self._model, path)
            module = _compiler.load_model_freezing(str(path), parse_options(None, arrays, {}))
            return Executable(module.compile_just_in_time(registered_custom_ops()))


class Backend(onnx.backend.base.Backend):
    """`Backend.prepare(model).run(inputs)`, or `Backend.run_model(model, inputs)`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **_: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise CompileError(f"the device '{device}' is not supported; use 'CPU'")
        return PreparedModel(model)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

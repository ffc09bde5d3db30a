"""Kiln as a back end of the `onnx` package, which lets ONNX's own test runner drive it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.backend.base

from kiln import _compiler
from kiln._errors import CompileError, InputError
from kiln._executable import Executable, registered_custom_ops
from kiln.onnx._variants import Variants

# ONNX's test runner passes these on, although only it has a use for them.
RUNNERS_TOLERANCES = {"rtol", "atol"}


def expect_none_of(options: Collection[str]) -> None:
    """The interface takes any keyword."""
    if options:
        raise CompileError(f"the back end takes no option '{min(options)}'; use kiln.compile")


def compile_in_memory(module: _compiler.Module) -> Executable:
    return Executable(module.compile_just_in_time(registered_custom_ops()))


class PreparedModel(onnx.backend.base.BackendRep):
    """Compiles in memory on its first run.

    An input that decides a rank, an axis or a shape is frozen, and the model is compiled again for each new
    value of such an input. All others reach the compiled kernels. An input that has an initializer may be
    left out, and the model is compiled again when a run leaves out others than the run before.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self._outputs = [value.name for value in model.graph.output]
        initialized = {tensor.name for tensor in model.graph.initializer}
        initialized |= {tensor.values.name for tensor in model.graph.sparse_initializer}
        self._names = [value.name for value in model.graph.input]
        self._required = [name for name in self._names if name not in initialized]
        self._variants = Variants(_compiler.OnnxModel(model.SerializeToString(), ""), {}, compile_in_memory)

    def run(self, inputs: Sequence[Any] | Mapping[str, Any], **options: Any) -> tuple[Any, ...]:
        """Takes the inputs by name or in order, and gives the outputs in order.

        A list holds either all of the graph's inputs, or those that have no initializer.
        """
        expect_none_of(options)
        return tuple(self._variants.run(self._outputs, self._by_name(inputs)))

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


class Backend(onnx.backend.base.Backend):
    """`Backend.prepare(model).run(inputs)`, or `Backend.run_model(model, inputs)`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> PreparedModel:
        expect_none_of(options.keys() - RUNNERS_TOLERANCES)
        if not cls.supports_device(device):
            raise CompileError(f"the device '{device}' is not supported; use 'CPU'")
        return PreparedModel(model)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

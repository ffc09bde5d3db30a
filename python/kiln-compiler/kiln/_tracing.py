"""Runs Python functions on tensors, to record what they compute."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy.typing as npt

from kiln import _compiler
from kiln._arrays import TensorSpec
from kiln._errors import CompileError
from kiln._examples import Call
from kiln._recording import at_users_line, current
from kiln._tensor import Operand, Tensor
from kiln._tree import leaves, map_leaves


class Variable:
    """State that a compiled program keeps from call to call, with the type and shape of `initial`.

    Traced functions read and write it, and `Executable.variables` has it under `name`.
    """

    __module__ = "kiln"

    def __init__(self, name: str, initial: npt.ArrayLike) -> None:
        self._name = name
        self._initial = initial

    def read(self) -> Tensor:
        return at_users_line(lambda: self._state().read())

    def write(self, value: Operand) -> None:
        """`value` must have the variable's type and shape, unless it is a number."""
        at_users_line(lambda: self._state().write(value))

    def _state(self) -> _compiler.State:
        recording = current()
        if self not in recording.states:
            recording.states[self] = recording.capture.variable(self._name, self._initial)
        return recording.states[self]


def named_outputs(result: Any) -> dict[str, object]:
    outputs: dict[str, object] = {}
    for path, leaf in leaves(result):
        name = f"output{path}" if not path or path[0].isdigit() else path
        if name in outputs:
            raise CompileError(f"two outputs are named '{name}'")
        if leaf is not None:
            outputs[name] = leaf
    return outputs


def declare_input(name: str, spec: TensorSpec, bounds: Mapping[str, tuple[int, int]]) -> Tensor:
    shape = [
        _compiler.symbol(size, *bounds.get(size, (0, _compiler.UNBOUNDED))) if isinstance(size, str) else size
        for size in spec.shape
    ]
    return current().capture.input(name, spec.dtype, shape)


def trace_entry(
    name: str, function: Callable[..., Any], call: Call, bounds: Mapping[str, tuple[int, int]]
) -> Any:
    """Adds an entry point to the current recording, and gives what the function returned."""
    capture = current().capture
    inputs: list[Tensor] = []

    def as_input(path: str, leaf: Any) -> Any:
        if not isinstance(leaf, TensorSpec):
            return leaf
        inputs.append(declare_input(path, leaf, bounds))
        return inputs[-1]

    bound = inspect.signature(function).bind(*call.args, **call.kwargs)
    for parameter, value in bound.arguments.items():
        is_keywords = bound.signature.parameters[parameter].kind is inspect.Parameter.VAR_KEYWORD
        bound.arguments[parameter] = map_leaves(as_input, value, "" if is_keywords else parameter)
    result = function(*bound.args, **bound.kwargs)
    capture.end_entry(name, inputs, named_outputs(result))
    return result

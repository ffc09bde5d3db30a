import dataclasses
import functools
import inspect
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any

from kiln import _compiler, _recording
from kiln._arrays import is_array, spec_of
from kiln._errors import CompileError
from kiln._examples import Call, describe_examples
from kiln._executable import Executable, registered_custom_ops
from kiln._tracing import trace_entry
from kiln._tree import map_leaves


def signature_of(value: Any, arrays: list[Any]) -> Hashable:
    """What decides whether a trace can be used again. Adds the arrays to `arrays`."""
    if is_array(value):
        arrays.append(value)
        described = value if hasattr(value, "dtype") else spec_of(value)
        return described.dtype, tuple(described.shape)
    if isinstance(value, dict):
        return dict, *((key, signature_of(item, arrays)) for key, item in value.items())
    if isinstance(value, tuple | list):
        return type(value), *(signature_of(item, arrays) for item in value)
    if not isinstance(value, Hashable):
        raise TypeError(f"kiln.jit takes arrays and hashable values, got {type(value).__name__}")
    # To Python, 1 equals 1.0, 0.0 equals -0.0, and NaN equals nothing.
    if dataclasses.is_dataclass(type(value)):
        return value, repr(value)
    return type(value), value.hex() if isinstance(value, float) else value


class Specialization:
    """A function compiled for one signature."""

    def __init__(self, function: Callable[..., Any], call: Call) -> None:
        def trace(_: _compiler.Capture) -> None:
            result = trace_entry("main", function, call, {})
            self.is_output = map_leaves(lambda _, leaf: leaf is not None, result)
            if _recording.current().states:
                raise CompileError(
                    "each signature would get its own variables; use kiln.compile, not kiln.jit"
                )

        self.executable = Executable(_recording.record(trace).compile_just_in_time(registered_custom_ops()))

    def __call__(self, arrays: list[Any]) -> Any:
        result = self.executable(*arrays)
        outputs = iter(result if isinstance(result, tuple) else [result])
        return map_leaves(lambda _, is_output: next(outputs) if is_output else None, self.is_output)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of tensors into one of arrays, which is compiled in memory for this CPU.

    It is traced once for each signature: the types and shapes of its arrays, which may lie in tuples, lists
    and dicts, and the values of its other arguments. Whatever else it reads is fixed at that time. Called
    from another traced function, it becomes part of that one.
    """
    parameters = inspect.signature(function)
    compiled: dict[Hashable, Specialization] = {}
    # By process, since a fork can find its parent's lock taken for good.
    compiling: dict[int, threading.RLock] = {}

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _recording.thread.recording:
            return function(*args, **kwargs)
        if kwargs:
            bound = parameters.bind(*args, **kwargs)  # puts them in the order of the executable's inputs
            args, kwargs = bound.args, bound.kwargs
        arrays: list[Any] = []
        signature = signature_of((args, kwargs), arrays)
        if signature not in compiled:
            with compiling.setdefault(os.getpid(), threading.RLock()):
                if signature not in compiled:
                    described = Call(*describe_examples((args, kwargs), ()).args)
                    compiled[signature] = Specialization(function, described)
        return compiled[signature](arrays)

    return call

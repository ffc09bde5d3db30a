"""The capture that this thread is recording, and the way from Python into it."""

import inspect
import threading
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from kiln import _compiler
from kiln._errors import CompileError

Result = TypeVar("Result")


@dataclass
class Recording:
    capture: _compiler.Capture
    states: dict[object, _compiler.State] = field(default_factory=dict)
    included: set[_compiler.Module] = field(default_factory=set)
    literals: dict[int, list[_compiler.Literal]] = field(default_factory=dict)


class ThreadState(threading.local):
    recording: Recording | None = None


thread = ThreadState()


def current() -> Recording:
    if thread.recording is None:
        raise CompileError(
            "tensors, ops and variables work only inside a function that kiln.jit, kiln.compile or "
            "kiln.capture is tracing, and on its thread"
        )
    return thread.recording


def record(body: Callable[[_compiler.Capture], None]) -> _compiler.Module:
    def as_current(capture: _compiler.Capture) -> None:
        outer, thread.recording = thread.recording, Recording(capture)
        try:
            at_users_line(lambda: body(capture))
        finally:
            thread.recording = outer

    return _compiler.record(as_current)


def literals_made_from(array: object) -> list[_compiler.Literal]:
    """Candidates only: the array may have changed since, or be another at the same address."""
    return current().literals.setdefault(id(array), [])


def users_line() -> str:
    """The innermost line outside this package. With no folder, so that files are the same on any machine."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == "kiln":
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "python"


def at_users_line(body: Callable[[], Result]) -> Result:
    """New nodes and errors name that line."""
    current()
    return _compiler.with_source(users_line(), body)


def call_op(name: str, overload: int, arguments: dict[str, Any]) -> Any:
    return at_users_line(lambda: _compiler.call_op(name, overload, arguments))


def call_overloaded(op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls the first form of `op` that takes these arguments."""
    refusals = []
    for form in typing.get_overloads(op):
        try:
            return form(*args, **kwargs)
        except TypeError as error:
            refusals.append(str(error))
    raise TypeError(f"no form of {op.__name__} takes these arguments: {'; '.join(refusals)}")

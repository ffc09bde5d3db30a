class Error(Exception):
    """The base of Kiln's exceptions."""

    __module__ = "kiln"


class CompileError(Error):
    """A model cannot be captured, imported or compiled, or an option is wrong."""

    __module__ = "kiln"


class NeedsInputsError(CompileError):
    """An ONNX model can be compiled only for given shapes or values of its inputs."""


class LoadError(Error):
    """A .kiln file is missing, damaged or too new, or has no code for this CPU."""

    __module__ = "kiln"


class InputError(Error, ValueError):
    """An argument has the wrong name, type or shape. Nothing has run."""

    __module__ = "kiln"


class RunError(Error):
    """A run stopped, as it does for an index that is out of range."""

    __module__ = "kiln"


class EndOfStreamError(Error, EOFError):
    """A stream has no more elements to give, or takes no more."""

    __module__ = "kiln"


class CancelledError(Error):
    """A stream or a run has been cancelled."""

    __module__ = "kiln"

"""ONNX Runtime's names for the exceptions that a session raises."""

from kiln import _errors

# An invalid argument may show only during the run, as an index that is out of range does.
Fail = InvalidArgument = _errors.Error
RuntimeException = EPFail = _errors.RunError
InvalidGraph = InvalidProtobuf = NoSuchFile = NotImplemented = _errors.CompileError

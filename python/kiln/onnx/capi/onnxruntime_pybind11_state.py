"""ONNX Runtime's names for the exceptions that a session raises."""

from kiln import _errors

Fail = _errors.Error
InvalidArgument = _errors.InputError
RuntimeException = EPFail = _errors.RunError
InvalidGraph = InvalidProtobuf = NoSuchFile = NotImplemented = _errors.CompileError

"""The modules of ONNX Runtime that programs import its exceptions from."""

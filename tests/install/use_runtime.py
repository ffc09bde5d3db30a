"""Runs spirals.kiln where only kiln-runtime is installed, and expects compiling to name what is missing."""

import inspect
import sys
import unittest

import numpy as np

import kiln
import kiln.onnx

assert kiln.__file__.startswith(sys.prefix), kiln.__file__

x = np.float32([[1, -2], [-3, 4]])
y = kiln.load("spirals.kiln")(x)
np.testing.assert_allclose(y.sum(axis=1), 1, rtol=1e-5)
np.testing.assert_array_equal(kiln.onnx.InferenceSession("spirals.kiln").run(None, {"points": x})[0], y)

names = dict(inspect.getmembers(kiln))
assert "load" in names and "compile" not in names and not hasattr(kiln, "compile")
for compiles in (lambda: kiln.compile, lambda: kiln.ops, lambda: kiln.onnx.InferenceSession("spirals.onnx")):
    with unittest.TestCase().assertRaisesRegex(
        (AttributeError, ImportError), "needs the package kiln-compiler"
    ):
        compiles()

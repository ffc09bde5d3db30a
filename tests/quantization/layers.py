"""Products of every kind that a narrow format takes, for which ONNX Runtime has the exact answers."""

import functools
import os
import zlib

import numpy as np

from tests.images.cases import ONE_FREE_SIZE, OnnxCase


@functools.cache
def generator_of(test):
    return np.random.default_rng(zlib.crc32(test.encode()))


def normal(*shape):
    """Each test draws numbers of its own, whichever others have run."""
    return generator_of(os.environ.get("PYTEST_CURRENT_TEST", "")).standard_normal(shape, np.float32)


def convolution(image, weights, attributes="", shows=(), before="Identity"):
    rank = image.count(",") + 1
    return OnnxCase(
        f"""(float{image} x, float{weights} w) => (float[{",".join("?" * rank)}] y) {{
            image = {before}(x)  y = Conv<{attributes or "group=1"}>(image, w)
        }}""",
        list(shows),
        ONE_FREE_SIZE if "n" in image else [{}],
    )


LAYERS = {
    "matmul": OnnxCase(
        "(float[2,n,77] x, float[77,83] w) => (float[2,n,83] y) { y = MatMul(x, w) }", [], ONE_FREE_SIZE
    ),
    "deep": OnnxCase("(float[9,9001] x, float[9001,20] w) => (float[9,20] y) { y = MatMul(x, w) }", []),
    "transposed": OnnxCase(
        "(float[70,n] x, float[33,70] w) => (float[n,33] y) { y = Gemm<transA=1, transB=1>(x, w) }",
        [],
        ONE_FREE_SIZE,
    ),
    "after_a_norm": OnnxCase(
        """(float[n,50] x, float[50] w_gain, float[50,40] w) => (float[n,40] y) {
            normal = LayerNormalization(x, w_gain)  y = MatMul(normal, w)
        }""",
        [],
        ONE_FREE_SIZE,
    ),
    "separable": OnnxCase(
        """(float[2,35,5,n] x, float[35,1,3,3] w_each, float[24,35,1,1] w) => (float[2,24,5,n] y) {
            each = Conv<group=35, pads=[1,1,1,1]>(x, w_each)  y = Conv(each, w)
        }""",
        [],
        ONE_FREE_SIZE,
    ),
    "strided_pixels": convolution("[2,40,7,n]", "[20,40,1,1]", "strides=[2,2]"),
    "strided_window": convolution(
        "[1,24,n,9]", "[40,24,3,3]", "strides=[2,2], pads=[1,0,1,1]", before="Relu"
    ),
    "image": convolution("[2,3,20,n]", "[32,3,7,7]", "strides=[2,2], pads=[3,3,3,3]"),
    "patches": convolution("[1,3,32,24]", "[48,3,8,8]", "strides=[8,8]"),
    "signal": convolution("[2,21,n]", "[37,21,5]", "dilations=[2], pads=[4,4]"),
    "volume": convolution("[1,6,5,6,7]", "[32,6,2,2,3]", "pads=[0,1,1,0,0,1]"),
    "winograd": convolution("[1,66,22,19]", "[70,66,3,3]", "pads=[1,1,1,1]"),
}


def prepared(case, folder):
    """The model's path, and its calls."""
    (path,), calls = case.prepare(folder)
    return path, calls

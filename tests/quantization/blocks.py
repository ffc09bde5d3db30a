"""Blocks as the gguf package sees them, and what the tests of this folder compare with."""

import gguf
import numpy as np

import kiln
from bench.models.llama import ggml_type
from kiln import ops

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def assert_close(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def rounded_to_bytes(x):
    """As a product with blocks rounds its input."""
    chunks = x.reshape(*x.shape[:-1], -1, 32)
    most = np.abs(chunks).max(axis=-1, keepdims=True)
    return (np.round(chunks * (127 / most)) * (most / 127)).reshape(x.shape)


def quantized(numbers, name):
    return kiln.jit(lambda: ops.quantize_blocks(ops.constant(numbers), name))()


def decoded(blocks):
    return gguf.dequantize(blocks.view(np.uint8), ggml_type(blocks.dtype.names[0]))


def random_blocks(name, rows, width, *, largest=None):
    """Any bits at all, or only blocks whose numbers are all within `largest`."""
    numbers, size = gguf.GGML_QUANT_SIZES[ggml_type(name)]
    count = rows * width // numbers
    drawn = count if largest is None else 40 * count + 200
    blocks = np.random.default_rng(0).integers(0, 256, (drawn, size), np.uint8).view(kiln.dtype(name))
    if largest is not None:
        with np.errstate(all="ignore"):
            blocks = blocks[np.abs(decoded(blocks)).max(axis=1) < largest][:count]
    return blocks.reshape(rows, -1)


def error_of(actual, expected):
    """The root mean square of the difference, as a share of that of what is expected."""
    assert actual.shape == expected.shape
    return np.linalg.norm(actual.astype(float) - expected) / np.linalg.norm(expected.astype(float))

"""The shaders of levels that a device may lack. Only `make test-gpu` has a validator that knows them."""

import re

import numpy as np
import pytest

import kiln
from kiln import ops

# From the magic number and the version, to OpReturn and OpFunctionEnd.
MODULE = re.compile(rb"\x03\x02\x23\x07\x00\x05\x01\x00.*?\xfd\x00\x01\x00\x38\x00\x01\x00", re.DOTALL)


@pytest.mark.parametrize("level", ["16x16x32", "16x16x16", "8x8x8"])
def test_products_of_matrices_are_valid(level, root, build, tmp_path, output_of):
    def products(halves, codes):
        weights = np.arange(96 * 200).reshape(96, 200) % 7
        of_bytes = ops.subtract_zero_point(codes) @ ops.subtract_zero_point(weights.astype(np.int8))
        return halves @ weights.astype(np.float16), ops.transpose(halves) @ halves, of_bytes

    inputs = kiln.TensorSpec("float16", ("n", 96)), kiln.TensorSpec("uint8", ("n", 96))
    kiln.capture(products, inputs).save(tmp_path / "m.kir")
    target = f"--target=vulkan-matrix-{level}"
    output_of(build / "bin/kiln", "compile", tmp_path / "m.kir", "-o", tmp_path / "m.kiln", target)
    modules = MODULE.findall((tmp_path / "m.kiln").read_bytes())
    assert sum(b"SPV_KHR_cooperative_matrix" in module for module in modules) >= 5
    for module in modules:
        (tmp_path / "m.spv").write_bytes(module)
        output_of(root / "build-vulkan/bin/spirv-val", "--target-env", "vulkan1.3", tmp_path / "m.spv")

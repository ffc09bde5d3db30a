"""An integer division by zero fails the run and names its node, as in ONNX Runtime and PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
from kiln import ops


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
@pytest.mark.parametrize("divide", [lambda a, b: a // b, lambda a, b: a % b], ids=["quotient", "remainder"])
def test_a_zero_is_found_in_any_lane_and_in_no_padding(divide, dtype):
    spec = kiln.TensorSpec(dtype, ("n",))
    model = kiln.compile(divide, (spec, spec), target="host")
    for count in 1, 7, 67:
        a, b = np.arange(50, 50 + count).astype(dtype), np.arange(1, 1 + count).astype(dtype)
        assert_array_equal(model(a, b), divide(a, b))
        for at in 0, count - 1:
            with pytest.raises(kiln.RunError, match=r"test_division\.py:\d+: integer division by zero"):
                model(a, b * (np.arange(count) != at))


def test_a_zero_is_found_inside_a_sum_and_after_a_product():
    ones = np.ones((5, 19), "int32")
    for function in lambda a, b: ops.sum(a // b, [1]), lambda a, b: (a @ a.T) // b[:, :5]:
        model = kiln.compile(function, (ones, ones), target="host")
        assert model(ones, ones).min() == 19
        with pytest.raises(kiln.RunError, match="integer division by zero"):
            model(ones, ones - np.eye(5, 19, dtype="int32"))


def test_a_division_that_does_not_run_does_not_fail():
    def guarded(a, b, trips):
        (looped,) = ops.repeat(ops.to_size(trips), lambda _, carried: carried[0] + a // b, [a])
        return ops.conditional(b != 0, lambda: a // b, lambda: looped)

    assert kiln.compile(guarded, (np.array(1),) * 3, target="host")(6, 0, 0) == 6


def test_a_free_size_can_be_the_zero():
    model = kiln.compile(lambda a, x: a // x.shape[0], (np.array(6), kiln.TensorSpec("float32", ("n",))))
    assert model(6, np.ones(2, "float32")) == 3
    with pytest.raises(kiln.Error):
        model(6, np.ones(0, "float32"))

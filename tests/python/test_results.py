"""The memory of large results is recycled, but only once Python has dropped them."""

import numpy as np
import pytest

import kiln
from kiln import ops

ROWS = kiln.TensorSpec("float32", ("n", 1000))


def test_a_result_that_is_kept_never_changes():
    model = kiln.compile(lambda x: (x + 1, x), (ROWS,), target="host")
    kept = []
    for step in range(12):
        grown, passed = model(np.full((100 + step, 1000), step, np.float32))
        if step % 3 == 0:
            kept.append((step, grown[5:], passed))
    del model
    for step, grown, passed in kept:
        assert (grown == step + 1).all()
        assert (passed == step).all()


def test_a_dropped_result_serves_the_next_call():
    model, x = kiln.compile(lambda x: x + 1, (ROWS,), target="host"), np.zeros((100, 1000), np.float32)
    assert len({model(x).ctypes.data for _ in range(5)}) == 1


def test_results_whose_sizes_depend_on_data():
    model = kiln.compile(lambda x: ops.nonzero(x), (ROWS,), target="host")
    inputs = [
        np.float32(np.random.default_rng(0).random((200, 1000)) < share)
        for share in (0.9, 0, 0.001, 0.9, 0.5)
    ]
    for x, result in zip(inputs, [model(x) for x in inputs], strict=True):
        np.testing.assert_array_equal(result, np.argwhere(x))


def test_a_result_that_cannot_be_allocated_states_its_size():
    cube = kiln.compile(
        lambda x: x[:, None, None] * x[:, None] * x, kiln.TensorSpec("float32", ("n",)), target="host"
    )
    with pytest.raises(MemoryError, match=f"cannot allocate {4 << 57} bytes"):
        cube(np.ones(1 << 19, np.float32))
    assert cube(np.ones(2, np.float32)).shape == (2, 2, 2)

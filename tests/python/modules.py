"""Functions as PyTorch modules."""

import pytest

nn = pytest.importorskip("torch", reason="these tests need PyTorch").nn


class Function(nn.Module):
    """Its inputs are named after the function's parameters."""

    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def module_of(function):
    """It has one input, x."""
    return Function(lambda x: function(x))

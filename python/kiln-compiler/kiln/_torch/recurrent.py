"""Export learns the shapes that a recurrent layer gives by unrolling it, which fixes the sequence's length.

The graph holds the layer as one node either way, so the shapes are all that export needs.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch._C import DispatchKey

aten = torch.ops.aten
LAYERS = aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input


def shapes_of_layer(unroll: Callable[..., Any], x: torch.Tensor, *arguments: Any) -> Any:
    is_batch_first = arguments[-1]
    length_axis = int(is_batch_first)
    if isinstance(x.shape[length_axis], int):
        return unroll(x, *arguments)
    first, *states = unroll(x.narrow(length_axis, 0, 1), *arguments)
    # The steps lie one after the other in memory, even if the batch comes first.
    steps = first.transpose(0, length_axis).repeat(x.shape[length_axis], 1, 1)
    return steps.transpose(0, length_axis), *states


@contextmanager
def keeping_lengths_free() -> Iterator[None]:
    with ExitStack() as patches:
        for layer in LAYERS:
            keys = layer.py_kernels.keys() & {DispatchKey.CompositeImplicitAutograd, DispatchKey.Autograd}
            kernels = {key: functools.partial(shapes_of_layer, layer.py_kernels[key]) for key in keys}
            patches.enter_context(mock.patch.dict(layer.py_kernels, kernels))
            patches.callback(layer._dispatch_cache.clear)
            layer._dispatch_cache.clear()
        yield

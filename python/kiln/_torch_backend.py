"""`torch.compile(backend="kiln")`, which finds this module through the package's entry point."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm

from kiln._arrays import Array
from kiln._compile import compile


def to_torch(array: Array, traced: torch.Tensor) -> torch.Tensor:
    """With the strides that PyTorch has assumed, on which later views may depend."""
    is_bfloat16 = traced.dtype == torch.bfloat16
    tensor = torch.from_numpy(array.view(np.int16) if is_bfloat16 else array).view(traced.dtype)
    if not all(
        isinstance(size, int) for size in traced.shape
    ):  # The size depends on data, as that of nonzero.
        order = compute_elementwise_output_logical_to_physical_perm(traced)[0]
        return torch.empty_permuted(tensor.shape, order, dtype=traced.dtype).copy_(tensor)
    if traced.is_contiguous() or 0 in traced.stride():
        return tensor
    return torch.empty_strided(traced.shape, traced.stride(), dtype=traced.dtype).copy_(tensor)


class Specialization:
    """A graph compiled for one set of shapes and numbers. The weights are among its inputs."""

    def __init__(self, graph: torch.fx.GraphModule, args: Sequence[Any], options: Mapping[str, Any]) -> None:
        examples = tuple(arg.detach() if isinstance(arg, torch.Tensor) else arg for arg in args)
        exported = torch.export.export(graph, examples)
        (results,) = exported.graph.output_node().args
        self.results = [each.meta["val"] if isinstance(each, torch.fx.Node) else each for each in results]
        self.executable = compile(exported, **{"target": "host", **options})

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        if "random_draws" in self.executable.variables:
            # So that torch.manual_seed decides the numbers, and no two graphs draw the same.
            self.executable.variables["random_draws"] = int(torch.randint(2**62, ()))
        returned = self.executable(*(arg for arg in args if isinstance(arg, torch.Tensor)))
        arrays = returned if isinstance(returned, tuple) else (returned,)
        outputs = iter(arrays)
        return [None if traced is None else from_output(next(outputs), traced) for traced in self.results]


def from_output(array: Array, traced: object) -> object:
    """A number that the graph reads from a tensor is only a symbol in the trace."""
    if isinstance(traced, torch.Tensor):
        return to_torch(array, traced)
    return array.item() if isinstance(traced, torch.SymInt | torch.SymFloat | torch.SymBool) else traced


def spell_casts_in_aten(graph: torch.fx.GraphModule) -> None:
    """PyTorch adds these after its decompositions, where it has turned a Python float into a tensor."""
    for node in graph.graph.find_nodes(
        op="call_function", target=torch.ops.prims.convert_element_type.default
    ):
        tensor, dtype = node.args
        node.target, node.args, node.kwargs = torch.ops.aten._to_copy.default, (tensor,), {"dtype": dtype}
    graph.recompile()


def backend(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """PyTorch keeps mutation, aliasing and autograd to itself, and hands Kiln pure graphs."""

    def compile_lazily(pure: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        spell_casts_in_aten(pure)
        compiled: dict[Hashable, Specialization] = {}

        def run(args: list[Any]) -> list[Any]:
            # To Python, 0.0 equals -0.0, and NaN equals nothing.
            signature = tuple(
                (arg.shape, arg.stride()) if isinstance(arg, torch.Tensor) else repr(arg) for arg in args
            )
            if signature not in compiled:
                compiled[signature] = Specialization(pure, args, options or {})
            return compiled[signature](args)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    # With gradients on, a norm also returns the statistics that its backward step needs.
    aten = torch.ops.aten
    batch_norms = [aten._native_batch_norm_legit_no_training, aten._native_batch_norm_legit]
    norms = [*batch_norms, aten.native_layer_norm, aten.native_group_norm]
    decompositions = get_decompositions(norms if torch.is_grad_enabled() else [])
    differentiate = aot_autograd(fw_compiler=compile_lazily, decompositions=decompositions)
    compiled_graph: Callable[..., Any] = differentiate(graph, examples)
    return compiled_graph

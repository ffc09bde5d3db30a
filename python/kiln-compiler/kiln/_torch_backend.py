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
from kiln._options import target_here


def to_torch(array: Array, traced: torch.Tensor) -> torch.Tensor:
    """With the strides that PyTorch has assumed, on which later views may depend."""
    is_bfloat16 = traced.dtype == torch.bfloat16
    tensor = torch.from_numpy(array.view(np.int16) if is_bfloat16 else array).view(traced.dtype)
    # A size may depend on data, as that of nonzero does.
    if not all(isinstance(size, int) for size in traced.shape):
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
        self.executable = compile(exported, **{"target": target_here(), **options})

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


def reads_storage(graph: torch.fx.GraphModule) -> bool:
    """PyTorch passes inputs that overlap as their common base, and finds them there by their offsets."""
    graphs = [each.graph for each in graph.modules() if isinstance(each, torch.fx.GraphModule)]
    return any("as_strided" in str(node.target) for each in graphs for node in each.nodes)


def backend(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """PyTorch keeps mutation, aliasing and autograd to itself, and hands Kiln pure graphs."""

    def compile_lazily(pure: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        compiled: dict[Hashable, Specialization] = {}

        offsets_matter = reads_storage(pure)

        def signature_of(arg: object) -> Hashable:
            if isinstance(arg, torch.Tensor):
                return arg.shape, arg.stride(), offsets_matter and arg.storage_offset()
            return repr(arg)  # To Python, 0.0 equals -0.0, and NaN equals nothing.

        def run(args: list[Any]) -> list[Any]:
            signature = tuple(map(signature_of, args))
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

"""Replaces each operator that the importer lacks with those that PyTorch writes it from.

`run_decompositions` would trace the whole program again, which loses its writes, its `no_grad` regions and
what `sizes.py` has changed. Here each node is traced alone, and all others stay as they are.
"""

import copy
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import fx
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._ops import OpOverload
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from kiln import _compiler
from kiln._torch.sizes import is_above_one
from kiln._torch.strides import in_python

aten = torch.ops.aten


class Expansion(NamedTuple):
    """What stands for a node. The graph takes the node's `all_input_nodes`."""

    graph: fx.Graph
    # What tracing assumed about sizes, in Python.
    guards: list[str]


def is_lacking(node: fx.Node) -> bool:
    if not isinstance(node.target, OpOverload) or node.target.namespace == "kiln":
        return False
    values = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    is_complex = any(isinstance(each, torch.Tensor) and each.is_complex() for each in values)
    return not _compiler.has_torch_operator(str(node.target), is_complex)


def is_composite(op: OpOverload) -> bool:
    """Such an operator has no kernel: eager PyTorch itself runs it as calls of others."""
    return bool(op._can_decompose())


def rule_of(op: OpOverload) -> Callable[..., Any] | None:
    def composite(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():  # The tracer's hook would call the operator itself.
            return op.decompose(*args, **kwargs)

    if is_composite(op):
        return composite
    # PyTorch's decompositions may end in its `prims`, each of which knows its form in ATen. That of a cast
    # would stop gradients.
    if op is torch.ops.prims.convert_element_type.default:
        return lambda x, dtype: x.to(dtype)
    return decomposition_table.get(op) or getattr(op, "impl_aten", None)


@contextmanager
def collecting_guards(guards: list[str]) -> Iterator[None]:
    """Keeps them out of the program's ShapeEnv, which belongs to the caller."""
    evaluate = ShapeEnv.evaluate_sym_node

    def collecting(shapes: ShapeEnv, node: Any, *args: Any, **kwargs: Any) -> Any:
        with shapes.suppress_guards():
            outcome = evaluate(shapes, node, *args, **kwargs)
        is_assumed = node.hint is not None and shapes._maybe_evaluate_static(node.expr) is None
        if is_assumed and not is_above_one(node):
            if node.pytype is not bool:
                raise NotImplementedError("the decomposition needs a fixed size")
            guards.append(in_python(node.expr, outcome))
        return outcome

    with mock.patch.object(ShapeEnv, "evaluate_sym_node", collecting):
        yield


def inline_numbers(traced: fx.GraphModule) -> None:
    """A program holds constant tensors only among its inputs, so those of one element become nodes."""
    for node in traced.graph.find_nodes(op="get_attr"):
        constant = getattr(traced, node.target)
        with traced.graph.inserting_before(node):
            arguments = list(constant.shape), constant.item()
            number = traced.graph.call_function(aten.full.default, arguments, {"dtype": constant.dtype})
        number.meta = node.meta
        node.replace_all_uses_with(number)
        traced.graph.erase_node(node)


def trace_rule(node: fx.Node, rule: Callable[..., Any], fake_mode: Any) -> Expansion | None:
    def call(*values: Any) -> Any:
        value_of = dict(zip(node.all_input_nodes, values, strict=True))
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), value_of.__getitem__)
        own_lists = [list(each) if isinstance(each, list) else each for each in args]  # fx freezes its own
        return pytree.tree_leaves(rule(*own_lists, **kwargs))

    guards: list[str] = []
    try:
        with (
            mock.patch.object(logging.getLogger("torch._subclasses.fake_tensor"), "disabled", True),
            fake_mode,
            fake_mode.shape_env.ignore_fresh_unbacked_symbols(),
            enable_python_dispatcher(),
            torch.no_grad(),
            collecting_guards(guards),
        ):
            values = [each.meta["val"] for each in node.all_input_nodes]
            # A rule may change a tensor's shape in place, and two nodes may state the same tensor.
            own = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, values)
            traced = make_fx(call, pre_dispatch=True)(*own)
        inline_numbers(traced)
    except Exception:
        return None  # The importer will name the operator.
    return Expansion(traced.graph, guards)


def has_results_of(node: fx.Node, graph: fx.Graph) -> bool:
    """A rule may decline by giving NotImplemented. Only a tensor, or a flat list of them, can be replaced."""

    def kind(value: Any) -> Any:
        return (value.dtype, value.ndim) if isinstance(value, torch.Tensor) else None

    stated = node.meta.get("val")
    expected = list(stated) if isinstance(stated, list | tuple) else [stated]
    found: Any = fx.node.map_arg(graph.output_node().args[0], lambda each: each.meta.get("val"))
    used = [user.args[-1] for user in node.users] if isinstance(stated, list | tuple) else [0]
    return len(found) == len(expected) and all(
        isinstance(i, int) and kind(found[i]) and kind(found[i]) == kind(expected[i]) for i in used
    )


def switches_gradients(graph: fx.Graph) -> bool:
    """A program states that as a region, which only export makes."""
    return any(node.target is torch._C._set_grad_enabled for node in graph.nodes)


def expansion_of(node: fx.Node, fake_mode: Any, under_way: frozenset[Any]) -> Expansion | None:
    op: Any = node.target
    rule = None if op in under_way else rule_of(op)
    expansion = trace_rule(node, rule, fake_mode) if rule else None
    if expansion is None or not has_results_of(node, expansion.graph) or switches_gradients(expansion.graph):
        return None
    expansion.guards.extend(expand_all(expansion.graph, fake_mode, under_way | {op}))
    # What a composite lacks is the cause to name. Other rules would only blur it.
    return expansion if is_composite(op) or not any(map(is_lacking, expansion.graph.nodes)) else None


def splice(node: fx.Node, body: fx.Graph) -> None:
    """Each result keeps its node, and so its name and the strides that later nodes count on."""
    graph, op = node.graph, node.target
    assert isinstance(op, OpOverload)
    copies = dict(zip(body.find_nodes(op="placeholder"), node.all_input_nodes, strict=True))
    inherited = {key: node.meta[key] for key in ("nn_module_stack", "stack_trace") if key in node.meta}
    with graph.inserting_before(node):
        for inner in body.nodes:
            if inner.op == "call_function":
                args, kwargs = fx.node.map_arg((inner.args, inner.kwargs), copies.__getitem__)
                copies[inner] = graph.create_node(inner.op, inner.target, args, kwargs, f"{node.name}_part")
                copies[inner].meta = {"val": inner.meta.get("val"), **inherited}
    results: Any = fx.node.map_arg(body.output_node().args[0], copies.__getitem__)
    may_share = is_composite(op) or any(result.alias_info for result in op._schema.returns)
    gives_several = isinstance(node.meta["val"], list | tuple)
    for each in list(node.users) if gives_several else [node]:
        result = results[each.args[1] if gives_several else 0]
        each.target, each.args, each.kwargs = (
            aten.alias.default if may_share else aten.clone.default,
            (result,),
            {},
        )
    if gives_several:
        graph.erase_node(node)


def expand_all(graph: fx.Graph, fake_mode: Any, under_way: frozenset[Any] = frozenset()) -> list[str]:
    """Gives the guards."""
    guards: list[str] = []
    for node in [node for node in graph.nodes if is_lacking(node)]:
        if expansion := expansion_of(node, fake_mode, under_way):
            splice(node, expansion.graph)
            guards += expansion.guards
    return guards


def graphs_of(module: torch.nn.Module) -> list[fx.Graph]:
    return [each.graph for each in module.modules() if isinstance(each, fx.GraphModule)]


def with_own_graphs(module: fx.GraphModule) -> fx.GraphModule:
    own = fx.GraphModule(module, copy.deepcopy(module.graph))
    own.meta = module.meta
    for node, original in zip(own.graph.nodes, module.graph.nodes, strict=True):
        node.name = original.name  # A copy avoids the names of Python's builtins, such as `input`.
    for name, child in module.named_children():
        if isinstance(child, fx.GraphModule):
            setattr(own, name, with_own_graphs(child))
    return own


def decomposed(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """The program that is given stays as it is."""
    nodes = [node for graph in graphs_of(program.graph_module) for node in graph.nodes]
    if not any(map(is_lacking, nodes)):
        return program
    fake_mode = detect_fake_mode([node.meta.get("val") for node in nodes])
    program = copy.copy(program)
    program._graph_module = with_own_graphs(program.graph_module)
    guards = [guard for graph in graphs_of(program.graph_module) for guard in expand_all(graph, fake_mode)]
    program._guards_code = list(dict.fromkeys([*program._guards_code, *guards]))
    return program

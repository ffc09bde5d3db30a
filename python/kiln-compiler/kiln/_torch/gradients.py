"""Export drops hooks on gradients and the backward of an autograd.Function, without a word.

A parameter's hooks are traced into the graph, as capture/torch/gradient_rules.h describes. Kiln refuses
the rest.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree

from kiln._errors import CompileError
from kiln._torch.sizes import is_asked_by_model
from kiln._torch.snapshot import version_of

Hook = Callable[[torch.Tensor], torch.Tensor | None]

MARKS = torch.library.Library("kiln", "DEF")
for schema in (
    "begin_gradient_rule(Tensor[] results) -> Tensor[]",
    "end_gradient_rule(Tensor[] results, Tensor[] arguments, Tensor[] gradients) -> Tensor[]",
    "unknown_gradient(Tensor[] results, Tensor[] arguments, str reason) -> Tensor[]",
):
    mark = MARKS.define(schema)
    torch.library.register_fake(
        f"kiln::{mark}", lambda results, *_: [torch.empty_like(each) for each in results], lib=MARKS
    )


def hooks_of(parameter: torch.Tensor) -> list[Hook]:
    return list((parameter._backward_hooks or {}).values())


def with_hooks(name: str, parameter: torch.Tensor, hooks: list[Hook]) -> torch.Tensor:
    """The same elements, with a gradient that passes through the hooks."""
    gradient = torch.ops.kiln.begin_gradient_rule([parameter.detach()])[0].clone()
    for hook in hooks:
        try:
            changed = hook(gradient)
        except Exception as error:
            raise CompileError(f"the hook on the gradient of '{name}' cannot be traced: {error}") from error
        gradient = gradient if changed is None else changed
    marked: torch.Tensor = torch.ops.kiln.end_gradient_rule([parameter], [parameter], [gradient])[0]
    return marked


def refuse_later_hooks(parameters: Iterable[tuple[str, torch.Tensor]]) -> None:
    for name, parameter in parameters:
        if getattr(parameter, "_post_accumulate_grad_hooks", None):
            raise CompileError(f"'{name}' has a hook for its accumulated gradient, which Kiln cannot run")


def refuse_hooks(exported: torch.export.ExportedProgram) -> None:
    refuse_later_hooks(exported.named_parameters())
    for name, parameter in exported.named_parameters():
        if hooks_of(parameter):
            raise CompileError(
                f"'{name}' has a hook on its gradient, which export drops; give Kiln the module itself"
            )


def module_hooks(module: torch.nn.Module) -> list[str]:
    shared = torch.nn.modules.module
    everywhere = shared._global_backward_hooks or shared._global_backward_pre_hooks
    return [
        f"module '{name or type(each).__name__}' has a backward hook, which export does not keep"
        for name, each in module.named_modules()
        if everywhere or each._backward_hooks or each._backward_pre_hooks
    ]


def only_looks(hook: Hook, tensor: torch.Tensor) -> bool:
    gradient = torch.zeros_like(tensor)
    try:
        return hook(gradient) is None and version_of(gradient) == 0
    except Exception:
        return False


def subclasses_of(kind: Any) -> set[Any]:
    return {each for direct in kind.__subclasses__() for each in (direct, *subclasses_of(direct))}


class WatchedNode:
    """Stands for a tensor's `grad_fn`, whose own methods cannot be replaced."""

    def __init__(self, node: Any, reasons: list[str]) -> None:
        self._node, self._reasons = node, reasons

    def __getattr__(self, name: str) -> Any:
        if name in ("register_hook", "register_prehook"):
            self._reasons.append(f"the forward calls grad_fn.{name}, whose hook export does not keep")
        return getattr(self._node, name)


@contextmanager
def finding_lost_gradients(reasons: list[str], is_training: bool) -> Iterator[None]:
    """Adds a reason for each part of the forward whose gradient export would get wrong."""
    base = torch.autograd.Function
    apply, register_hook = inspect.getattr_static(base, "apply"), torch.Tensor.register_hook

    def note(function: Any) -> None:
        if not function.__module__.startswith("torch._"):
            reasons.append(f"{function.__name__} has a backward of its own, which export does not keep")

    def noting_apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        note(function)
        return apply.__get__(None, function)(*args, **kwargs)

    def noting_forward(function: Any, forward: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(forward)
        def noting(*args: Any, **kwargs: Any) -> Any:
            note(function)
            return forward(*args, **kwargs)

        return noting

    def noting_hook(tensor: torch.Tensor, hook: Hook) -> Any:
        if not (is_training and only_looks(hook, tensor)):
            name = getattr(hook, "__qualname__", type(hook).__name__)
            reasons.append(f"the forward puts the hook {name} on a gradient, which export does not keep")
        return register_hook(tensor, hook)

    def watched_node(tensor: torch.Tensor) -> Any:
        node = torch._C.TensorBase.grad_fn.__get__(tensor)
        return WatchedNode(node, reasons) if node and is_asked_by_model(sys._getframe(1)) else node

    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(torch.Tensor, "grad_fn", property(watched_node)))
        patches.enter_context(mock.patch.object(torch.Tensor, "register_hook", noting_hook))
        patches.enter_context(mock.patch.object(base, "apply", classmethod(noting_apply)))
        # A model may have taken a function's `apply` long before, as in `round = StraightThrough.apply`.
        for function in subclasses_of(base):
            if "forward" in vars(function) and not function.__module__.startswith("torch._"):
                noting = staticmethod(noting_forward(function, function.forward))
                patches.enter_context(mock.patch.object(function, "forward", noting))
        yield


def without_gradient(result: Any, reason: str) -> Any:
    """The same result, but differentiating it is an error."""

    def marked(tensor: torch.Tensor) -> Any:
        if not tensor.is_floating_point():
            return tensor
        return torch.ops.kiln.unknown_gradient([tensor], [tensor], reason)[0]

    return pytree.tree_map_only(torch.Tensor, marked, result)

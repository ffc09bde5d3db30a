"""What training needs of PyTorch: a module with its loss as one program, and its weights back."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch

from kiln import _compiler
from kiln._arrays import Array
from kiln._errors import CompileError
from kiln._examples import Call
from kiln._options import Loader
from kiln._torch.export import Bounds, Sizes, Trace, export
from kiln._torch.gradients import hooks_of, refuse_later_hooks, with_hooks
from kiln._torch.importing import SizeCases

PREFIX = "model."


class WithLoss(torch.nn.Module):
    """It takes every argument by name, which makes those the names of the step's inputs."""

    def __init__(self, model: torch.nn.Module, loss: Callable[..., Any] | None, call: Call) -> None:
        super().__init__()
        self.training = model.training
        self.model = model
        self.loss_function = loss
        refuse_later_hooks(model.named_parameters())
        trained = [(name, each) for name, each in model.named_parameters() if each.requires_grad]
        self.gradient_hooks = {name: hooks_of(each) for name, each in trained if hooks_of(each)}
        parameters = inspect.signature(model.forward).parameters.values()
        names = [
            each.name
            for each in parameters
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        self.positional = [names[i] if i < len(names) else f"input{i}" for i in range(len(call.args))]
        self.target = "target"
        while self.target in self.positional or self.target in call.kwargs:
            self.target = f"loss_{self.target}"

    def forward(self, **inputs: Any) -> dict[str, Any]:
        target = inputs.pop(self.target, None)
        positional = [inputs.pop(name) for name in self.positional]
        hooked = {
            name: with_hooks(name, self.model.get_parameter(name), hooks)
            for name, hooks in self.gradient_hooks.items()
        }
        if hooked:
            output = torch.func.functional_call(self.model, hooked, tuple(positional), inputs)
        else:
            output = self.model(*positional, **inputs)
        if self.loss_function is not None:
            return {
                "loss": self.loss_function(output) if target is None else self.loss_function(output, target)
            }
        if isinstance(output, Mapping):
            return {"loss": output["loss"]}
        return {"loss": output[0] if isinstance(output, tuple | list) else output}


def taking(names: list[str]) -> type[WithLoss]:
    """Export names inputs, and words its guards, after the signature of `forward`."""

    def forward(self: WithLoss, **inputs: Any) -> dict[str, Any]:
        return WithLoss.forward(self, **inputs)

    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in ("self", *names)
    ]
    vars(forward)["__signature__"] = inspect.Signature(parameters)
    return type(WithLoss.__name__, (WithLoss,), {"forward": forward})


@contextmanager
def inference_mode_as_no_grad() -> Iterator[None]:
    """Export records where no_grad stops gradients, but not where inference_mode does."""

    def enter(region: Any) -> None:
        region.had_gradients = torch.is_grad_enabled()
        torch.set_grad_enabled(not region.mode)

    def leave(region: Any, *_: object) -> None:
        torch.set_grad_enabled(region.had_gradients)

    with mock.patch.multiple(torch.inference_mode, __enter__=enter, __exit__=leave):
        yield


def remove_prefix(exported: torch.export.ExportedProgram) -> None:
    for spec in exported.graph_signature.input_specs:
        spec.target = spec.target and spec.target.removeprefix(PREFIX)
    for weights in (exported.state_dict, exported.constants):
        for name in list(weights):
            weights[name.removeprefix(PREFIX)] = weights.pop(name)


def import_with_loss(
    model: torch.nn.Module,
    loss: Callable[..., Any] | None,
    call: Call,
    targets: Any,
    example: Sizes,
    options: _compiler.Options,
    load: Loader,
) -> _compiler.Module:
    wrapper = WithLoss(model, loss, call)
    named = {**dict(zip(wrapper.positional, call.args, strict=True)), **call.kwargs}
    call = Call((), named if targets is None else {**named, wrapper.target: targets})
    wrapper.__class__ = taking(list(call.kwargs))

    def trace(bounds: Bounds) -> Trace:
        try:
            with inference_mode_as_no_grad(), torch.enable_grad():
                traced = export(wrapper, call, bounds, is_training=True, example=example)
        except CompileError as error:
            raise CompileError(str(error).replace(f"'{PREFIX}", "'")) from error.__cause__
        remove_prefix(traced.program)
        return traced

    return SizeCases(trace, call, load, "a training step").import_as_asked(options, example)


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = {each: each.training for each in module.modules()}
    try:
        module.eval()
        yield
    finally:
        for each, mode in modes.items():
            each.training = mode


def frozen_variables(module: torch.nn.Module, patterns: list[str], variables: set[str]) -> list[str]:
    """A tied weight is one variable, whichever of its names is meant."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    frozen = {id(each) for each in parameters.values() if not each.requires_grad}
    others = []
    for pattern in patterns:
        meant = [name for name in parameters if re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), name)]
        frozen |= {id(parameters[name]) for name in meant}
        others += [] if meant else [pattern]
    return others + [name for name, each in parameters.items() if id(each) in frozen and name in variables]


class StateDict:
    """Gives a module's state dict as a step's variables have it. It keeps a copy of the rest."""

    def __init__(self, module: torch.nn.Module, variables: Mapping[str, Array]) -> None:
        self._variables = variables
        state = module.state_dict(keep_vars=True)
        names = {id(tensor): name for name, tensor in state.items() if name in variables}
        self._sources = {
            name: names.get(id(tensor)) or tensor.detach().clone() for name, tensor in state.items()
        }

    def __call__(self) -> dict[str, Any]:
        return {
            name: to_torch(self._variables[source]) if isinstance(source, str) else source.clone()
            for name, source in self._sources.items()
        }


def to_torch(array: Array) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)

"""PyTorch's models, by way of torch.export and the importer that `kiln compile` uses."""

import copy
import inspect
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from kiln import _compiler
from kiln._arrays import TensorSpec
from kiln._compile import Loader
from kiln._errors import CompileError
from kiln._examples import Call
from kiln._tree import map_leaves


def import_exported(
    exported: torch.export.ExportedProgram, options: _compiler.Options, load: Loader = _compiler.load_model
) -> _compiler.Module:
    exported = copy.copy(exported)
    exported.example_inputs = None  # They would be saved too.
    # The weights stay views of the mapped archive, which outlives its name.
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        path = Path(folder, "exported.pt2")
        torch.export.save(exported, path)
        try:
            return load(str(path), options)
        except CompileError as error:
            raise CompileError(str(error).removeprefix(f"{path}: ")) from None


@contextmanager
def assigning_in_place(module: torch.nn.Module) -> Iterator[None]:
    """Export loses an assignment to a buffer of any module but the outermost."""
    buffers: list[tuple[torch.nn.Module, str, torch.Tensor]] = []

    def remember(*_: object) -> None:
        owners = list(module.modules())[1:]
        buffers[:] = [(each, *named) for each in owners for named in each.named_buffers(recurse=False)]

    def copy_back(*_: object) -> None:
        for owner, name, old in buffers:
            new = getattr(owner, name)
            if new is not old and new is not None and new.shape == old.shape:
                setattr(owner, name, old.copy_(new.detach()))

    with module.register_forward_pre_hook(remember), module.register_forward_hook(copy_back):
        yield


def export(
    module: torch.nn.Module, call: Call, bounds: Mapping[str, tuple[int, int]]
) -> torch.export.ExportedProgram:
    free_axes = torch.export.ShapesCollection()

    def stand_in(_: str, spec: Any) -> Any:
        if not isinstance(spec, TensorSpec):
            return spec
        sizes, free = [], {}
        for axis, size in enumerate(spec.shape):
            least, most = (
                bounds.get(size, (0, _compiler.UNBOUNDED)) if isinstance(size, str) else (size, size)
            )
            limit = None if most == _compiler.UNBOUNDED else most
            if least != most:
                free[axis] = torch.export.Dim.DYNAMIC(min=least, max=limit)
            # Export fixes any size that it sees to be 1, so it gets a large one. No element is touched.
            sizes.append(max(least, 2) if limit is None else limit)
        tensor = torch.empty(sizes, dtype=getattr(torch, spec.dtype.name))
        free_axes[tensor] = free
        return tensor

    args, kwargs = map_leaves(stand_in, call)
    try:
        with assigning_in_place(module):
            return torch.export.export(module, args, kwargs, dynamic_shapes=free_axes)
    except Exception as error:
        raise CompileError(f"torch.export cannot trace {type(module).__name__}: {error}") from error


def import_module(
    module: torch.nn.Module, call: Call, options: _compiler.Options, load: Loader
) -> _compiler.Module:
    # Inputs come in the order of the parameters, as a function's do.
    parameters = inspect.signature(module.forward).parameters
    declared = {name: call.kwargs[name] for name in parameters if name in call.kwargs}
    call = Call(call.args, declared | call.kwargs)
    return import_for_call(export(module, call, options.bounds()), call, options, load)


def import_for_call(
    exported: torch.export.ExportedProgram, call: Call, options: _compiler.Options, load: Loader
) -> _compiler.Module:
    fixed = {name for name, (least, most) in options.bounds().items() if least == most}
    imported = import_exported(exported, _compiler.parse_options("{}", {}), load)
    # An archive does not keep the names of its dimensions.
    names = [
        [size if isinstance(size, str) and size not in fixed else None for size in spec.shape]
        for spec in call.specs()
    ]
    return imported.with_named_axes(names).specialized(options, fixed)

"""PyTorch's models, by way of torch.export and the importer that `kiln compile` uses."""

import copy
import inspect
import json
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._export.serde import serialize

from kiln import _compiler
from kiln._errors import CompileError
from kiln._examples import Call
from kiln._options import Loader
from kiln._torch.decomposition import decomposed
from kiln._torch.export import Bounds, Trace, export, range_of

# Each set of dimensions that are 0 together takes an export of its own.
MOST_EMPTY_DIMENSIONS = 2
# Export traces these on free sizes, but does not know that it can save them.
ROUNDINGS = {math.ceil, math.floor, round}


def with_signs_resolved(weights: Mapping[str, Any]) -> dict[str, Any]:
    """An archive holds a tensor's storage, but not the bits that say to conjugate or negate it."""

    def resolved(weight: Any) -> Any:
        if not (isinstance(weight, torch.Tensor) and (weight.is_conj() or weight.is_neg())):
            return weight
        plain = weight.detach().resolve_conj().resolve_neg()
        is_parameter = isinstance(weight, torch.nn.Parameter)
        return torch.nn.Parameter(plain, weight.requires_grad) if is_parameter else plain

    return {name: resolved(weight) for name, weight in weights.items()}


@contextmanager
def saved(
    exported: torch.export.ExportedProgram, load: Loader
) -> Iterator[Callable[[_compiler.Options], _compiler.Module]]:
    """Gives a function that imports the program."""
    exported = copy.copy(decomposed(exported))
    exported.example_inputs = None  # They would be saved too.
    exported._state_dict = with_signs_resolved(exported.state_dict)
    exported._constants = with_signs_resolved(exported.constants)

    def import_with(options: _compiler.Options) -> _compiler.Module:
        try:
            return load(str(path), options)
        except CompileError as error:
            raise CompileError(str(error).removeprefix(f"{path}: ")) from None

    # The weights stay views of the mapped archive, which outlives its name.
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        path = Path(folder, "exported.pt2")
        with mock.patch.object(serialize, "_SYM_OPS", serialize._SYM_OPS | ROUNDINGS):
            torch.export.save(exported, path)
        yield import_with


def import_exported(
    exported: torch.export.ExportedProgram, options: _compiler.Options, load: Loader
) -> _compiler.Module:
    with saved(exported, load) as import_with:
        return import_with(options)


def import_module(
    module: torch.nn.Module, call: Call, options: _compiler.Options, load: Loader
) -> _compiler.Module:
    # Inputs come in the order of the parameters, as a function's do.
    parameters = inspect.signature(module.forward).parameters
    declared = {name: call.kwargs[name] for name in parameters if name in call.kwargs}
    ordered = Call(call.args, declared | call.kwargs)
    obstacle = "a pipeline" if _compiler.stages_of(options) > 1 else None
    cases = SizeCases(lambda bounds: export(module, ordered, bounds, False), ordered, load, obstacle)
    return cases.import_all(options)


def with_dims(dims: Mapping[str, object]) -> _compiler.Options:
    return _compiler.parse_options(json.dumps({"dim": dims}), {})


def can_have_size(module: _compiler.Module, name: str, size: int) -> bool:
    try:
        module.specialized(with_dims({name: size}), ())
    except CompileError:
        return False
    return True


class SizeCases:
    """A trace holds for free sizes from 2. This traces a model again for 1 and 0, where it may do otherwise.

    A trace that computes the same as the general one is dropped. Otherwise the run chooses between the two,
    or refuses that size if `obstacle` names something that cannot hold both.
    """

    def __init__(
        self, trace: Callable[[Bounds], Trace], call: Call, load: Loader, obstacle: str | None
    ) -> None:
        self._trace, self._call, self._load, self._obstacle = trace, call, load, obstacle
        self._imported: dict[frozenset[Any], _compiler.Module] = {}

    def import_all(self, options: _compiler.Options) -> _compiler.Module:
        bounds = options.bounds()
        fixed = {name for name, (least, most) in bounds.items() if least == most}
        return self._import(bounds).specialized(options, fixed)

    def _import(self, bounds: Bounds) -> _compiler.Module:
        key = frozenset(bounds.items())
        if key not in self._imported:
            trace = self._trace(bounds)
            ranges = trace.program.range_constraints
            floors: dict[str, int] = {}
            for symbol, (name, _) in trace.symbols.items():
                # A greater lower bound comes from a guard.
                lower, least = int(ranges[symbol].lower), range_of(name, bounds)[0]
                if lower == 2 and least < 2:
                    lower, ranges[symbol] = least, type(ranges[symbol])(least, ranges[symbol].upper)
                floors[name] = max(floors.get(name, 0), lower)
            with saved(trace.program, self._load) as import_with:
                self._imported[key] = self._with_cases(trace, import_with, bounds, floors)
        return self._imported[key]

    def _with_cases(
        self,
        trace: Trace,
        import_with: Callable[[_compiler.Options], _compiler.Module],
        bounds: Bounds,
        floors: Mapping[str, int],
    ) -> _compiler.Module:
        def general(sizes: Mapping[str, object]) -> _compiler.Module:
            dims = {axis: sizes[name] for name, axis in trace.symbols.values() if name in sizes}
            fixed = {name for name, size in sizes.items() if isinstance(size, int)}
            fixed |= {name for name, (least, most) in bounds.items() if least == most}
            # An archive does not keep the names of its dimensions.
            names = [
                [size if isinstance(size, str) and size not in fixed else None for size in spec.shape]
                for spec in self._call.specs()
            ]
            return import_with(with_dims(dims)).with_named_axes(names)

        ranges = {name: [1, ""] for name, floor in floors.items() if floor < 2}
        module = general(ranges)
        cases = [
            (name, 1)
            for name in ranges
            if name in trace.tested or (not can_have_size(module, name, 1) and can_have_size(module, name, 2))
        ]
        # Export cannot even see a test for 0.
        if sum(most == 0 for _, most in bounds.values()) < MOST_EMPTY_DIMENSIONS:
            cases += [(name, 0) for name in ranges if floors[name] == 0]

        differing: list[tuple[str, int, _compiler.Module | CompileError]] = []
        for name, size in cases:
            try:
                special = self._import({**bounds, name: (size, size)})
            except CompileError as error:
                differing.append((name, size, error))
                continue
            try:
                widened = general(ranges | {name: [0, ""]}) if size == 0 else module
                if can_have_size(widened, name, size) and _compiler.provably_agree(
                    general(ranges | {name: size}), special
                ):
                    module, ranges[name] = widened, [size, ""]
                    continue
            except CompileError:
                pass  # The general trace does not hold for this size.
            differing.append((name, size, special))
        for name, size, other in differing:
            module = self._joined(module, name, size, other)
        return module

    def _joined(
        self, general: _compiler.Module, name: str, size: int, special: _compiler.Module | CompileError
    ) -> _compiler.Module:
        if isinstance(special, CompileError):
            reason = str(special).partition("\n")[0]
        elif self._obstacle:
            reason = f"the model takes another branch there, which {self._obstacle} cannot hold"
        else:
            try:
                return _compiler.with_size_case(general, name, size, special)
            except CompileError as error:
                reason = f"the model needs an executable of its own for that size: {error}"
        return _compiler.without_size(general, name, size, f"{name} cannot be {size}: {reason}")

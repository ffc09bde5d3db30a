"""PyTorch's models, by way of torch.export and the importer that `kiln compile` uses."""

import copy
import inspect
import json
import math
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch._export.serde import serialize

from kiln import _compiler
from kiln._errors import CompileError
from kiln._examples import Call
from kiln._options import Loader
from kiln._torch.decomposition import decomposed
from kiln._torch.export import SMALL_SIZE, Bounds, Sizes, Trace, export, range_of
from kiln._torch.sizes import Guard, is_users

# Each set of dimensions that are 0 together takes an export of its own.
MOST_EMPTY_DIMENSIONS = 2
# Beyond this, a guard only keeps PyTorch's own integers from overflowing.
LARGEST_TRIED_SIZE = 1 << 24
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
    module: torch.nn.Module, call: Call, example: Sizes, options: _compiler.Options, load: Loader
) -> _compiler.Module:
    # Inputs come in the order of the parameters, as a function's do.
    parameters = inspect.signature(module.forward).parameters
    declared = {name: call.kwargs[name] for name in parameters if name in call.kwargs}
    ordered = Call(call.args, declared | call.kwargs)
    obstacle = "a pipeline" if _compiler.stages_of(options) > 1 else None
    cases = SizeCases(lambda bounds: export(module, ordered, bounds, False, example), ordered, load, obstacle)
    return cases.import_as_asked(options, example)


def with_dims(dims: Mapping[str, object]) -> _compiler.Options:
    return _compiler.parse_options(json.dumps({"dim": dims}), {})


def objection_to(module: _compiler.Module, name: str, size: int) -> str | None:
    try:
        module.specialized(with_dims({name: size}), ())
    except CompileError as error:
        return str(error)
    return None


def can_have_size(module: _compiler.Module, name: str, size: int) -> bool:
    return objection_to(module, name, size) is None


def warn_user(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and not is_users(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class Limits(NamedTuple):
    """What keeps an imported model from taking every size."""

    general: _compiler.Module
    guards: list[Guard]
    # For a dimension and a size of 0 or 1, why the trace for that size is of no use.
    unjoined: dict[tuple[str, int], str]

    def refusals(self, name: str, least: int, most: int) -> Iterator[tuple[int, str]]:
        """Some sizes in the range that a call cannot have, each with the cause."""
        first, last = max(least, SMALL_SIZE), min(most, LARGEST_TRIED_SIZE)
        for guard in self.guards:
            for size in guard.refused_sizes(name, first, last)[:1]:
                if not can_have_size(self.general, name, size):
                    yield size, str(guard)
        yield from ((size, reason) for (own, size), reason in self.unjoined.items() if own == name)
        # The importer adds checks of its own, as for a `squeeze`.
        if first <= last and (reason := objection_to(self.general, name, first)):
            yield first, reason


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
        self._limits: dict[frozenset[Any], Limits] = {}

    def import_as_asked(self, options: _compiler.Options, example: Sizes) -> _compiler.Module:
        """Fails if the result would refuse the example, and warns if it refuses other sizes in `dims`."""
        module, bounds = self.import_all(options), options.bounds()
        limits = self._limits[frozenset(bounds.items())]
        for (name, size), reason in limits.unjoined.items():
            if example.get(name) == size:
                raise CompileError(f"{name} cannot be {size}, as it is in the example: {reason}")
        for name, (least, most) in bounds.items():
            is_free = least != most and name in self._call.dim_names()
            if is_free and (refusal := next(limits.refusals(name, least, most), None)):
                asked = f"{least} or more" if most == _compiler.UNBOUNDED else f"{least} to {most}"
                warn_user(f"dims asks for {name} to be {asked}, but it cannot be {refusal[0]}: {refusal[1]}")
        return module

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
        limits = self._limits[frozenset(bounds.items())] = Limits(module, trace.guards, {})
        for name, size, other in differing:
            module = self._joined(module, name, size, other, limits)
        return module

    def _joined(
        self,
        general: _compiler.Module,
        name: str,
        size: int,
        special: _compiler.Module | CompileError,
        limits: Limits,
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
        limits.unjoined[name, size] = reason
        return _compiler.without_size(general, name, size, f"{name} cannot be {size}: {reason}")

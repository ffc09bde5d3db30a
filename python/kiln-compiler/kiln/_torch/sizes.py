"""Export takes a free size to be at least 2, and keeps no guard where the model asks whether it is."""

import itertools
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from traceback import FrameSummary
from types import FrameType
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_symbols
from torch.utils._sympy.printers import PythonPrinter

from kiln._torch.strides import StrideTests


def is_asked_by_model(frame: Any) -> bool:
    """PyTorch's operators test sizes too, but only to choose strides and short cuts."""
    while frame.f_globals.get("__name__") == "torch":
        frame = frame.f_back
    caller = frame.f_globals.get("__name__", "")
    return not caller.startswith("torch.") or caller.startswith("torch.nn.")


def is_users(frame: FrameType) -> bool:
    """Code that PyTorch generates belongs to no module."""
    return str(frame.f_globals.get("__name__", "torch")).partition(".")[0] not in ("torch", "kiln")


def users_frame(_: ShapeEnv) -> FrameType:
    """PyTorch names the innermost frame that is not its own as a guard's cause, which would be a patch."""
    frame = sys._getframe(1)
    while frame.f_back and not is_users(frame):
        frame = frame.f_back
    return frame


def describe_line(line: FrameSummary) -> str:
    return f"{Path(line.filename).name}:{line.lineno}" + (f": {line.line}" if line.line else "")


def is_above_one(node: Any) -> bool | None:
    """Whether the traced size is larger, if a condition only tells a size of 1 from larger ones."""
    outcomes = {("==", 1): False, ("!=", 1): True, ("<", 2): False, (">=", 2): True}
    test = getattr(node.expr, "rel_op", None), getattr(node.expr, "rhs", None)
    return node.hint == outcomes[test] if test in outcomes and node.hint is not None else None


class SizeTests:
    """The conditions on sizes that a model has branched on, and that export has answered without a guard."""

    def __init__(self) -> None:
        self._outcomes: dict[Any, tuple[Any, bool]] = {}
        self._guarded: set[Any] = set()
        self._in_layouts: set[Any] = set()
        self._is_model_asking = False
        self.strides = StrideTests()
        self.has_shrunk_to_one = False

    @contextmanager
    def recording(self) -> Iterator[None]:
        decide, is_contiguous = torch.SymBool.__bool__, torch.Tensor.is_contiguous
        evaluate = ShapeEnv.evaluate_sym_node

        def noting(condition: torch.SymBool) -> bool:
            node = condition.node
            guards = getattr(getattr(node, "shape_env", None), "guards", None)
            count = len(guards or ())
            with self._asking(sys._getframe(1)) as is_model:
                outcome: bool = decide(condition)
            if guards is not None and len(guards) > count:
                self._guarded.add(node.expr)
            elif guards is not None and is_model:
                self._outcomes[node.expr] = node, outcome
            return outcome

        def noting_layout(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            with self._asking(sys._getframe(1)) as is_model:
                outcome = is_contiguous(tensor, *args, **kwargs)
            if is_model and outcome is False:
                self._in_layouts.update(free_symbols(tensor))
            return outcome

        def sparing_guards(shapes: ShapeEnv, node: Any, *args: Any, **kwargs: Any) -> Any:
            """An operator's guard that `n - 1` is not 1 would refuse a size that changes nothing."""
            is_needless = not self._is_model_asking and is_above_one(node)
            self.has_shrunk_to_one |= not self._is_model_asking and is_above_one(node) is False
            if (
                not (self._is_model_asking or is_needless)
                and (answer := self.strides.answer(node)) is not None
            ):
                return answer
            with shapes.suppress_guards() if is_needless else nullcontext():
                return evaluate(shapes, node, *args, **kwargs)

        with (
            mock.patch.object(torch.SymBool, "__bool__", noting),
            mock.patch.object(torch.Tensor, "is_contiguous", noting_layout),
            mock.patch.object(ShapeEnv, "evaluate_sym_node", sparing_guards),
            mock.patch.object(ShapeEnv, "_get_user_frame", users_frame, create=True),
            self.strides.watching(),
        ):
            yield

    @contextmanager
    def _asking(self, caller: Any) -> Iterator[bool]:
        is_model, earlier = is_asked_by_model(caller), self._is_model_asking
        self._is_model_asking = earlier or is_model
        try:
            yield is_model
        finally:
            self._is_model_asking = earlier

    def turning_at_one(self, dimensions: Mapping[Any, str], traced_sizes: Mapping[str, int]) -> set[str]:
        """The dimensions at whose size 1 a test could come out otherwise. `dimensions` names the symbols."""
        found = {dimensions[symbol] for symbol in self._in_layouts & dimensions.keys()}
        for asked, (node, outcome) in self._outcomes.items():
            symbols = node.expr.free_symbols
            if asked in self._guarded or not symbols <= dimensions.keys():
                continue
            names = sorted({dimensions[symbol] for symbol in symbols})
            for sizes in itertools.product(*({1, 2, traced_sizes[name]} for name in names)):
                point = dict(zip(names, sizes, strict=True))
                if not holds(node.expr, dimensions, point, outcome):
                    ones = [name for name in names if point[name] == 1]
                    found |= {
                        name for name in ones if holds(node.expr, dimensions, point | {name: 2}, outcome)
                    }
        return found


def holds(condition: Any, dimensions: Mapping[Any, str], sizes: Mapping[str, int], outcome: bool) -> bool:
    try:
        return (
            bool(condition.subs({each: sizes[dimensions[each]] for each in condition.free_symbols}))
            == outcome
        )
    except (ArithmeticError, AssertionError, TypeError):
        return False


class Guard(NamedTuple):
    """A condition that a trace depends on. Its symbols have the names of the dimensions."""

    condition: Any
    line: FrameSummary | str | None

    def refuses(self, sizes: Mapping[str, int]) -> bool:
        """False if it also depends on other dimensions."""
        names = {symbol: symbol.name for symbol in self.condition.free_symbols}
        return set(names.values()) <= sizes.keys() and not holds(self.condition, names, sizes, True)

    def refused_sizes(self, name: str, least: int, most: int) -> list[int]:
        """Only the ends of the range are tried, and the sizes around the condition's own numbers."""
        numbers = {least, most, *(abs(int(each)) for each in self.condition.atoms() if each.is_Integer)}
        near = sorted({number + step for number in numbers for step in (-1, 0, 1)})
        return [size for size in near if least <= size <= most and self.refuses({name: size})]

    def __str__(self) -> str:
        cause = f" ({describe_line(self.line)})" if isinstance(self.line, FrameSummary) else ""
        return f"the model was traced where {PythonPrinter().doprint(self.condition)}{cause}"


def guards_of(program: torch.export.ExportedProgram, dimensions: Mapping[Any, str]) -> list[Guard]:
    values = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    sizes = (size for value in values if isinstance(value, torch.Tensor) for size in value.shape)
    shapes = next((size.node.shape_env for size in sizes if isinstance(size, torch.SymInt)), None)
    if shapes is None:
        return []
    named = {symbol: type(symbol)(name, integer=True, positive=True) for symbol, name in dimensions.items()}
    conditions = ((shapes.replace(guard.expr), guard.sloc.framework_loc) for guard in shapes.guards)
    return [
        Guard(condition.xreplace(named), line)
        for condition, line in conditions
        if condition.free_symbols and condition.free_symbols <= named.keys()
    ]


def keep_free_axes_in_squeezes(
    program: torch.export.ExportedProgram, dimensions: Mapping[Any, str]
) -> set[str]:
    """`squeeze` is a test for 1 too. Makes each do at 1 what it does elsewhere, and gives the dimensions."""
    aten, found = torch.ops.aten, set()
    graphs = [each.graph for each in program.graph_module.modules() if isinstance(each, torch.fx.GraphModule)]
    for node in (node for graph in graphs for node in graph.nodes):
        if node.target not in (aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims) or node.kwargs:
            continue
        shape = node.args[0].meta["val"].shape
        asked = node.args[1] if len(node.args) > 1 else range(len(shape))
        axes = [asked] if isinstance(asked, int) else list(asked)
        free = {
            axis: shape[axis].node.expr for axis in axes if shape and isinstance(shape[axis], torch.SymInt)
        }
        whole = {axis: dimensions[size] for axis, size in free.items() if size in dimensions}
        if whole:
            found |= set(whole.values())
            kept = [axis for axis in axes if axis not in whole]
            node.target, node.args = (
                (aten.squeeze.dims, (node.args[0], kept)) if kept else (aten.alias.default, node.args[:1])
            )
    return found

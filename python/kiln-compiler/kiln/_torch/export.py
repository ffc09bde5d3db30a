"""Runs torch.export on a module, and makes up for what it would lose."""

import re
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, TypeAlias

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from kiln import _compiler
from kiln._arrays import TensorSpec
from kiln._errors import CompileError
from kiln._examples import Call
from kiln._memory_orders import OrderedSpec
from kiln._torch import gradients
from kiln._torch.draws import refusing_seeds
from kiln._torch.holders import Path
from kiln._torch.recurrent import keeping_lengths_free
from kiln._torch.repetition import repeats_itself
from kiln._torch.sizes import Guard, SizeTests, describe_line, guards_of, is_users, keep_free_axes_in_squeezes
from kiln._torch.state import StateKeeper, left_as_it_is, listed, seeing_writes
from kiln._tree import map_leaves

Bounds: TypeAlias = Mapping[str, tuple[int, int]]
Sizes: TypeAlias = Mapping[str, int]

SMALL_SIZE = 2
ROOMY_SIZE = 64  # An image network halves its input five times.


class Trace(NamedTuple):
    program: torch.export.ExportedProgram
    # For each symbol of the program, its dimension and the name that the importer gives it.
    symbols: dict[Any, tuple[str, str]]
    # The dimensions that the model compares with 1.
    tested: set[str]
    # For each node, the line of the model's code that made it.
    lines: dict[str, str]
    guards: list[Guard]


def range_of(size: int | str, bounds: Bounds) -> tuple[int, int]:
    return bounds.get(size, (1, _compiler.UNBOUNDED)) if isinstance(size, str) else (size, size)


def traced_size(size: int | str, bounds: Bounds, floor: int) -> int:
    """Export fixes any size that it sees to be 1, so it gets a large one. No element is touched."""
    least, most = range_of(size, bounds)
    if least == most:
        return least
    return max(least, floor) if most == _compiler.UNBOUNDED else max(most, 3)


def stand_ins(call: Call, bounds: Bounds, traced: Sizes) -> tuple[Call, torch.export.ShapesCollection]:
    free_axes = torch.export.ShapesCollection()

    def stand_in(_: str, spec: Any) -> Any:
        if not isinstance(spec, TensorSpec):
            return spec
        sizes = [traced[size] if isinstance(size, str) else size for size in spec.shape]
        order = spec.order if isinstance(spec, OrderedSpec) else tuple(range(len(sizes)))
        tensor = torch.empty_permuted(sizes, order, dtype=getattr(torch, spec.dtype.name))
        free_axes[tensor] = {
            axis: torch.export.Dim.DYNAMIC(
                min=least, max=None if most == _compiler.UNBOUNDED else max(most, 3)
            )
            for axis, (least, most) in enumerate(range_of(size, bounds) for size in spec.shape)
            if least != most
        }
        return tensor

    return map_leaves(stand_in, call), free_axes


def symbols_of(program: torch.export.ExportedProgram, call: Call) -> dict[Any, tuple[str, str]]:
    names = set(program.graph_signature.user_inputs)
    nodes = [node for node in program.graph.find_nodes(op="placeholder") if node.name in names]
    inputs = [node for node in nodes if isinstance(node.meta.get("val"), torch.Tensor)]
    symbols: dict[Any, tuple[str, str]] = {}
    for node, spec in zip(inputs, call.specs(), strict=False):
        for axis, (size, name) in enumerate(zip(node.meta["val"].shape, spec.shape, strict=False)):
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and isinstance(name, str):
                symbols.setdefault(size.node.expr, (name, f"{node.name}_dim{axis}"))
    return symbols


def run_export(module: torch.nn.Module, inputs: Call, free_axes: Any) -> torch.export.ExportedProgram:
    try:
        return torch.export.export(module, inputs.args, inputs.kwargs, dynamic_shapes=free_axes)
    except CompileError:
        raise
    except Exception as error:
        raise CompileError(
            f"torch.export cannot trace {type(module).__name__}: {reason_for(error)}"
        ) from error


def reason_for(error: Exception) -> str:
    """PyTorch's text for a value that is needed too early speaks to its own developers."""
    if not isinstance(error, GuardOnDataDependentSymNode | DataDependentOutputException):
        return str(error)
    frames = [each for each in traceback.walk_tb(error.__traceback__) if is_users(each[0])]
    line = f" ({describe_line(traceback.StackSummary.extract(iter(frames))[-1])})" if frames else ""
    return (
        "the model needs a value that depends on a tensor's elements, which are unknown while "
        f"tracing{line}. Choose between values with torch.where, branch with torch.cond, loop with "
        "torch.while_loop, or state what always holds with torch._check"
    )


def last_line_of(stack: str) -> str | None:
    frames = re.findall(r'File "(.*)", line (\d+), in .*\n\s*(.*)', stack)
    return next(
        (
            f"{file}:{number}: {code}"
            for file, number, code in reversed(frames)
            if not file.startswith(torch.__path__[0])
        ),
        None,
    )


class Answer(CompileError):  # noqa: N818
    """Ends an export that was started only to answer a question."""


def repeats_itself_in_export(
    module: torch.nn.Module, inputs: Call, free_axes: Any, state: list[Path]
) -> bool:
    class Repeating(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def forward(self, args: Any, kwargs: Any) -> None:
            with seeing_writes():
                raise Answer(
                    repeats_itself(module, lambda own: module(*own[0], **own[1]), (args, kwargs), state)
                )

    try:
        run_export(Repeating(), Call((inputs.args, inputs.kwargs), {}), free_axes)
    except Answer as answer:
        return bool(answer.args[0])
    return False


def export(
    module: torch.nn.Module, call: Call, bounds: Bounds, is_training: bool, example: Sizes | None = None
) -> Trace:
    """Traces at the example's own sizes if the trace that usually serves the most sizes would refuse them."""
    free = {name: range_of(name, bounds) for name in call.dim_names()}
    own = {
        name: max(example[name], SMALL_SIZE)
        for name, (least, most) in free.items()
        if example and name in example and least <= example[name] <= most and least != most
    }

    def export_at(sizes: Sizes) -> Trace:
        return export_roomily(module, call, bounds, is_training, sizes)

    try:
        trace = export_at({})
    except CompileError:
        if any(size != traced_size(name, bounds, SMALL_SIZE) for name, size in own.items()):
            with suppress(CompileError):
                return export_at(own)
        raise
    return export_at(own) if any(guard.refuses(own) for guard in trace.guards) else trace


def export_roomily(
    module: torch.nn.Module, call: Call, bounds: Bounds, is_training: bool, chosen: Sizes
) -> Trace:
    """A trace in which a derived size comes out as 1 holds only there, so a larger one is tried."""
    size_tests = SizeTests()
    others = call.dim_names() - chosen.keys()

    def export_from(floor: int, tests: SizeTests) -> Trace:
        sizes = {name: traced_size(name, bounds, floor) for name in others}
        return export_once(module, call, bounds, is_training, {**sizes, **chosen}, tests)

    def roomier() -> Trace | None:
        can_grow = any(range_of(name, bounds)[1] == _compiler.UNBOUNDED for name in others)
        if size_tests.has_shrunk_to_one and can_grow:
            with suppress(CompileError):
                return export_from(ROOMY_SIZE, SizeTests())
        return None

    try:
        trace = export_from(SMALL_SIZE, size_tests)
    except CompileError:
        if second := roomier():
            return second
        raise
    return roomier() or trace


def export_once(
    module: torch.nn.Module,
    call: Call,
    bounds: Bounds,
    is_training: bool,
    sizes: Sizes,
    size_tests: SizeTests,
) -> Trace:
    inputs, free_axes = stand_ins(call, bounds, sizes)
    keeper = StateKeeper(module)

    def trace() -> torch.export.ExportedProgram:
        lost_gradients = gradients.module_hooks(module)
        finishers: list[Callable[[Any], Any]] = []

        def before(*_: object) -> None:
            during.enter_context(seeing_writes())
            during.enter_context(refusing_seeds())
            during.enter_context(keeping_lengths_free())
            during.enter_context(size_tests.recording())
            during.enter_context(gradients.finding_lost_gradients(lost_gradients, is_training))
            finishers.append(keeper.around_forward())

        def after(_: object, __: object, result: Any) -> Any:
            result = finishers.pop()(result)
            during.close()
            if lost_gradients and is_training:
                raise CompileError(lost_gradients[0])
            return gradients.without_gradient(result, lost_gradients[0]) if lost_gradients else result

        with (
            ExitStack() as during,
            module.register_forward_pre_hook(before, prepend=True),
            module.register_forward_hook(after),
        ):
            return run_export(module, inputs, free_axes)

    program = keeper.export(trace)
    if (changes := keeper.changes).others:
        with left_as_it_is(module) as snapshot:
            trained = [path for path, each in snapshot.tensors.items() if is_training and each.requires_grad]
            state = list(dict.fromkeys([*changes.assigned, *changes.written, *trained]))
            if not repeats_itself_in_export(module, inputs, free_axes, state):
                raise CompileError(
                    f"the model's later calls depend on its state in {listed(changes.others)}, which Kiln "
                    "cannot keep; hold that in tensors whose shapes and types stay the same"
                )
    # The importer reads them only to guess at what has been seen to here.
    stacks = {node.name: node.meta.pop("stack_trace", None) or "" for node in program.graph.nodes}
    size_tests.strides.add_guards(program)
    symbols = symbols_of(program, call)
    dimensions = {symbol: name for symbol, (name, _) in symbols.items()}
    tested = size_tests.turning_at_one(dimensions, sizes) | keep_free_axes_in_squeezes(program, dimensions)
    return Trace(
        program,
        symbols,
        tested,
        {name: line for name, stack in stacks.items() if (line := last_line_of(stack))},
        guards_of(program, dimensions),
    )

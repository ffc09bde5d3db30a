import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import TYPE_CHECKING, Any

from bench.errors import BenchmarkError
from bench.host import wait_until_idle
from bench.programs import inspect
from bench.race import median_ratio
from bench.session import Session
from bench.table import MIB, Table, count, figure, ratio

# PyTorch takes seconds to import, and most runs don't need it.
if TYPE_CHECKING:
    import kiln
    from bench.models.training import Task

RATE = 1e-4
Step = Callable[[], float]


def compiled_step(task: "Task", **options: Any) -> "kiln.TrainingStep":  # noqa: ANN401
    import kiln

    optimizer = kiln.optim.Adam(RATE)
    return kiln.compile_training(
        task.model, task.loss, optimizer, task.inputs, task.target, target="host", **options
    )


def pytorch_step(task: "Task", *, is_compiled: bool) -> Step:
    """With PyTorch's fastest Adam."""
    import torch

    model = copy.deepcopy(task.model)
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)

    def loss_of_batch() -> torch.Tensor:
        return task.loss(model(*task.inputs), task.target)

    forward = torch.compile(loss_of_batch) if is_compiled else loss_of_batch

    def step() -> float:
        optimizer.zero_grad()
        loss = forward()
        torch.autograd.backward(loss)
        optimizer.step()
        return float(loss.item())

    return step


def alternating_ms(steps: list[Step], rounds: int) -> list[list[float]]:
    """For each step, its time in every round."""

    def timed(step: Step) -> float:
        wait_until_idle()
        start = time.perf_counter()
        step()
        return 1e3 * (time.perf_counter() - start)

    by_round = [[timed(step) for step in steps] for _ in range(rounds)]
    return [list(times) for times in zip(*by_round, strict=True)]


def expect_same_losses(steps: list[Step], tolerance: float) -> None:
    for _ in range(3):
        first, *others = (float(step()) for step in steps)
        if any(abs(other - first) > tolerance * first for other in others):
            raise BenchmarkError(f"the losses differ: {first} and {others}")


def training(session: Session) -> Iterator[Table]:
    """A training step with Adam against eager PyTorch and torch.compile."""
    import torch

    from bench.models.training import TASKS

    columns = {
        "Kiln ms": figure,
        "Eager ms": figure,
        "torch.compile ms": figure,
        "Against eager": ratio,
        "Against torch.compile": ratio,
    }
    table = Table("A training step", {"Model": None, "Threads": count, **columns})
    for name, make in TASKS.items():
        torch.manual_seed(0)
        task = make()
        executable = compiled_step(task)
        for threads in session.threads:
            with session.measuring(f"{name} on {threads}"):
                torch.set_num_threads(threads)
                torch.compiler.reset()
                ours = partial(executable.new_context(threads=threads), *task.inputs, task.target)
                steps: list[Step] = [ours, *(pytorch_step(task, is_compiled=flag) for flag in (False, True))]
                # Each draws its own masks.
                expect_same_losses(steps, 0.2 if "dropout" in name else 2e-3)
                times = alternating_ms(steps, session.rounds)
                gains = (median_ratio(of_peer, times[0]) for of_peer in times[1:])
                table.add(name, threads, *map(median, times), *gains)
    yield table


def training_budget(session: Session) -> Iterator[Table]:
    """A 12-layer transformer's training step with a quarter of the memory for activations."""
    import torch

    from bench.models.training import bert

    torch.manual_seed(0)
    task = bert(8, 12, 0)

    def uses_of(step: "kiln.TrainingStep") -> dict[str, int]:
        step.save(session.scratch / "step.kiln")
        return {use["kind"]: use["bytes"] for use in inspect(session.scratch / "step.kiln")["memory_uses"]}

    fixed = {"worker_limit": max(session.threads), "offload_variables": "off"}
    whole = compiled_step(task, memory_budget="16GiB", **fixed)
    uses = uses_of(whole)
    budget = sum(uses.values()) - uses["arena"] * 3 // 4
    ways = {"No budget": whole, "A budget": compiled_step(task, memory_budget=budget, **fixed)}
    table = Table(
        "Training 12 layers in a quarter of the arena",
        {
            "Way": None,
            "Threads": count,
            "Arena MiB": figure,
            "Total MiB": count,
            "ms": figure,
            "Time over no budget": ratio,
        },
    )
    for threads in session.threads:
        with session.measuring(f"on {threads}"):
            steps: list[Step] = [
                partial(way.new_context(threads=threads), *task.inputs, task.target) for way in ways.values()
            ]
            expect_same_losses(steps, 1e-4)
            times = alternating_ms(steps, session.rounds)
            for (name, way), own in zip(ways.items(), times, strict=True):
                uses, slowdown = uses_of(way), median_ratio(own, times[0])
                table.add(name, threads, uses["arena"] / MIB, sum(uses.values()) / MIB, median(own), slowdown)
    yield table

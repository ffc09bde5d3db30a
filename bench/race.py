"""Times several entrants on one workload in alternating rounds."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from bench.arrays import Array, Arrays, checked_error
from bench.host import Entrant, Host, Start
from bench.workload import Workload

T = TypeVar("T")


def median_ratio(numerators: Iterable[float], denominators: Iterable[float]) -> float:
    """Each has a figure for every round. Pairing the rounds cancels slowdowns that outlast one."""
    return statistics.median(each / other for each, other in zip(numerators, denominators, strict=True))


@dataclass(frozen=True)
class Result:
    start: Start
    error: float
    rounds_ms: list[float] = field(default_factory=list)

    @property
    def median_ms(self) -> float:
        return statistics.median(self.rounds_ms)

    def speed_against(self, other: "Result") -> float:
        """Above 1 if this is faster."""
        return median_ratio(other.rounds_ms, self.rounds_ms)


def race(entrants: Sequence[Entrant], workload: Workload, threads: int, rounds: int) -> list[Result]:
    """Nothing is timed until every entrant has given the expected output."""
    error_of = partial(checked_error, expected=workload.expected, tolerance=workload.tolerance)
    return _race(entrants, workload.inputs, threads, rounds, error_of)


def race_unchecked(entrants: Sequence[Entrant], inputs: Arrays, threads: int, rounds: int) -> list[Result]:
    """For a caller that has compared the outputs itself."""
    return _race(entrants, inputs, threads, rounds, lambda *_: math.nan)


def _race(
    entrants: Sequence[Entrant],
    inputs: Arrays,
    threads: int,
    rounds: int,
    error_of: Callable[[str, Array], float],
) -> list[Result]:
    with ExitStack() as stack:
        lanes = []
        for entrant in entrants:
            host = stack.enter_context(Host(entrant))
            start = host.start(inputs, threads)
            lanes.append((host, Result(start, error_of(entrant.runtime, start.output))))
        for host, result in turns(lanes, rounds):
            result.rounds_ms.append(host.time_round())
        return [result for _, result in lanes]


def turns(lanes: list[T], rounds: int) -> Iterator[T]:
    """Every lane once in each round, which starts one lane later than the last."""
    for number in range(rounds):
        first = number % len(lanes)
        yield from lanes[first:] + lanes[:first]

import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.errors import BenchmarkError
from bench.host import wait_until_idle
from bench.session import Session
from bench.table import Table, count, figure, ratio

SECONDS_PER_ROUND = 0.01


def time_turn_ms(call: Callable[[], Any], repeats: int) -> float:
    wait_until_idle()
    timeit.timeit(call, number=repeats)
    return 1e3 * timeit.timeit(call, number=repeats) / repeats


def median_times_ms(calls: list[Callable[[], Any]], rounds: int) -> list[float]:
    """The calls take turns, so that a busy machine slows them alike."""
    repeats = [max(1, int(SECONDS_PER_ROUND / timeit.timeit(call, number=1))) for call in calls]
    times = [[time_turn_ms(call, n) for call, n in zip(calls, repeats, strict=True)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def ops(session: Session) -> Iterator[Table]:
    """Single ops at realistic sizes against eager PyTorch."""
    # PyTorch takes seconds to import, and most runs don't need it.
    import torch

    import kiln
    from bench.models.single_ops import single_ops

    table = Table(
        "Single ops, called from Python",
        {"Op": None, "Threads": count, "Kiln ms": figure, "PyTorch ms": figure, "Kiln / PyTorch": ratio},
    )
    for name, (ours, theirs, *arrays) in single_ops().items():
        with session.measuring(name):
            executable = kiln.compile(ours, tuple(arrays), target="host")
            eager = partial(theirs, *map(torch.from_numpy, arrays))
            expected = eager().numpy()
            if not np.allclose(executable(*arrays), expected, rtol=0, atol=1e-4 * np.abs(expected).max()):
                raise BenchmarkError("Kiln's result differs from PyTorch's")
            for threads in session.threads:
                torch.set_num_threads(threads)
                compiled = partial(executable.new_context(threads=threads), *arrays)
                kiln_ms, torch_ms = median_times_ms([compiled, eager], session.rounds)
                table.add(name, threads, kiln_ms, torch_ms, kiln_ms / torch_ms)
    yield table

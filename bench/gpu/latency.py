"""Tabulates Kiln's latency on a GPU beside its peers'."""

import statistics
import textwrap
from collections.abc import Iterator, Sequence

from bench.comparison import LEFT_OUT_OF_MEAN
from bench.gpu.contest import Outcome
from bench.runtimes import KILN, PYTORCH
from bench.table import Table, count, figure, ratio, scientific


def _speed(outcome: Outcome, peer: str) -> float | None:
    return outcome.results[KILN].speed_against(outcome.results[peer]) if peer in outcome.results else None


def _mean_speed(outcomes: dict[str, Outcome], peer: str) -> float | None:
    speeds = (_speed(outcome, peer) for name, outcome in outcomes.items() if name != LEFT_OUT_OF_MEAN)
    known = [speed for speed in speeds if speed]
    return statistics.geometric_mean(known) if known else None


def _notes(name: str, outcome: Outcome) -> Iterator[str]:
    for peer, remarks in outcome.remarks.items():
        yield from (f"{name}: {peer} {remark}." for remark in remarks)
    for reason in outcome.failures.values():
        yield f"{name}: {textwrap.shorten(reason, 200, placeholder=' ...')}"


def latency_table(outcomes: dict[str, Outcome], peers: Sequence[str]) -> Table:
    runtimes = (KILN, *peers)
    table = Table(
        "Latency in f32, from host arrays to a host array",
        {
            "Workload": None,
            "Rounds": count,
            "Kiln error": scientific,
            **{f"{runtime} ms": figure for runtime in runtimes},
            **{f"Speed against {peer}": ratio for peer in peers},
        },
    )
    table.notes.append("ncnn's fp16 storage and arithmetic are off, and so is PyTorch's TF32.")
    table.notes.append("A mean is over the workloads that the peer ran.")
    if PYTORCH in peers:
        table.notes.append(f"The goal at batch 1 is 1.5x against {PYTORCH}.")
    for name, outcome in outcomes.items():
        results = outcome.results
        latencies = (results[each].median_ms if each in results else "failed" for each in runtimes)
        speeds = (_speed(outcome, peer) for peer in peers)
        table.add(name, len(results[KILN].rounds_ms), results[KILN].error, *latencies, *speeds)
        table.notes.extend(_notes(name, outcome))
    label = f"Geometric mean without {LEFT_OUT_OF_MEAN}" if LEFT_OUT_OF_MEAN in outcomes else "Geometric mean"
    table.add(label, None, None, *[None] * len(runtimes), *(_mean_speed(outcomes, peer) for peer in peers))
    return table

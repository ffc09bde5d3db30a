import json
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.arrays import checked_error, save_arrays
from bench.chart import draw_budget_chart
from bench.host import Entrant, Host
from bench.models.large import LARGE_CALLS
from bench.programs import KILN, compile_model, inspect, output_of, run_for_peak_bytes
from bench.race import race
from bench.runtimes import KILN as KILN_RUNTIME
from bench.runtimes import ONNX_RUNTIME
from bench.session import Session
from bench.table import MIB, Table, count, figure, ratio
from bench.workload import Workload

BUDGETS_MIB = {"vit_base": (10, 16, 32, 128, 256), "distilgpt2": (18, 24, 48, 128, 256)}
LARGE_BUDGETS_MIB = {
    "ocr-det 2048x2048": (80, 96, 192),
    "minilm 32x512": (32, 48, 128),
    "u-net 2048x2048": (160, 192, 384),
    "piper 1024 phonemes": (48, 64, 160),
}

Curves = dict[str, list[tuple[float, float, float]]]


def uncached_ms(session: Session, executable: Path, workload: Workload) -> float:
    """Loading and one run, with none of the file in the page cache."""
    save_arrays(session.scratch / "inputs", workload.inputs)
    with executable.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    options = ["--threads=1", "--seconds=0", "--json", f"--inputs={session.scratch / 'inputs'}"]
    report = json.loads(output_of(KILN, "bench", executable, *options))
    return float(report["load_ms"] + report["first_run_ms"])


def budget(session: Session) -> Iterator[Table]:
    """Time and peak memory against the memory budget, with an IO worker and without, and their chart."""
    curves: Curves = {}
    yield _large_weights(session, curves)
    if not session.chosen_workloads:
        yield _large_inputs(session, curves)
    if curves:
        draw_budget_chart(curves, [session.output_folder / name for name in ("budget.svg", "budget.png")])


def _large_inputs(session: Session, curves: Curves) -> Table:
    table = Table(
        "Large inputs under a memory budget, on one compute thread",
        {
            "Workload": None,
            "Budget MiB": count,
            "Compile s": figure,
            "Peak resident MiB": "{:.1f}".format,
            "Share of ONNX Runtime's memory": "{:.1%}".format,
            "ms": figure,
            "Time over ONNX Runtime": ratio,
            "Time over no slices": ratio,
            "The same with no IO worker": ratio,
        },
    )
    for name, budgets in LARGE_BUDGETS_MIB.items():
        with session.measuring(name):
            call = LARGE_CALLS[name](session)
            with Host(Entrant(ONNX_RUNTIME, call.model)) as host:
                peer = host.start(call.inputs, threads=1)
                peer_ms = host.time_round()
            ports_mib = sum(array.nbytes for array in [*call.inputs.values(), peer.output]) / MIB
            whole = session.compile(call.model, "--target=host", *call.options, "--slice=off", name="whole")
            workload = call.workload(whole, peer.output)
            for mib in budgets:
                options = ("--target=host", *call.options, f"--memory-budget={mib}MiB")
                overlapped = session.scratch / "model.kiln"
                seconds = compile_model(call.model, overlapped, *options)
                serial = session.compile(call.model, *options, "--io-tiles=0", name="serial")
                peak_mib = run_for_peak_bytes(overlapped, call.inputs, threads=1)[1] / MIB
                # The peer's process had its inputs before it was measured.
                share = (peak_mib - ports_mib) / (peer.peak_mib - peer.output.nbytes / MIB)
                entrants = [Entrant(KILN_RUNTIME, file) for file in (whole, overlapped, serial)]
                unlimited, *limited = race(entrants, workload, 1, session.rounds)
                with_io, without_io = (unlimited.speed_against(result) for result in limited)
                ms = limited[0].median_ms
                table.add(name, mib, seconds, peak_mib, share, ms, ms / peer_ms, with_io, without_io)
                curves.setdefault(name, []).append((mib, with_io, without_io))
    return table


def _large_weights(session: Session, curves: Curves) -> Table:
    table = Table(
        "Large weights under a memory budget, on one compute thread",
        {
            "Workload": None,
            "Budget MiB": count,
            "Peak resident MiB": "{:.1f}".format,
            "Streamed MiB": count,
            "ms": figure,
            "Time over no budget": ratio,
            "The same with no IO worker": ratio,
            "Uncached load and run ms": count,
        },
    )
    for name in session.names(tuple(BUDGETS_MIB)):
        workload = session.workload(name)
        whole = session.compile(workload.model, "--target=host", name="whole")
        for mib in BUDGETS_MIB.get(name, BUDGETS_MIB["vit_base"]):
            with session.measuring(f"{name} in {mib} MiB"):
                options = ("--target=host", f"--memory-budget={mib}MiB")
                overlapped = session.compile(workload.model, *options)
                serial = session.compile(workload.model, *options, "--io-tiles=0", name="serial")
                output, peak = run_for_peak_bytes(overlapped, workload.inputs, threads=1)
                checked_error("Kiln", output, workload.expected)
                entrants = [Entrant(KILN_RUNTIME, file) for file in (whole, overlapped, serial)]
                unlimited, *limited = race(entrants, workload, 1, session.rounds)
                with_io, without_io = (unlimited.speed_against(result) for result in limited)
                streamed = sum(saving["bytes"] for saving in inspect(overlapped)["memory_savings"])
                uncached = median(uncached_ms(session, overlapped, workload) for _ in range(3))
                table.add(
                    name, mib, peak / MIB, streamed / MIB, limited[0].median_ms, with_io, without_io, uncached
                )
                curves.setdefault(name, []).append((mib, with_io, without_io))
        with session.measuring(f"{name} with no budget"):
            (result,) = race([Entrant(KILN_RUNTIME, whole)], workload, 1, session.rounds)
            peak = run_for_peak_bytes(whole, workload.inputs, threads=1)[1]
            uncached = median(uncached_ms(session, whole, workload) for _ in range(3))
            table.add(name, "none", peak / MIB, 0, result.median_ms, None, None, uncached)
    return table

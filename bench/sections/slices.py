from collections.abc import Iterator

from bench.host import Entrant, first_output
from bench.models.large import LARGE_CALLS
from bench.programs import inspect
from bench.race import race
from bench.runtimes import KILN, ONNX_RUNTIME
from bench.session import Session
from bench.table import Table, count, figure, ratio


def slices(session: Session) -> Iterator[Table]:
    """What slicing gains with no budget, because each slice stays in a cache."""
    table = Table(
        "Slices with no budget",
        {
            "Workload": None,
            "Loops": count,
            "Threads": count,
            "Unsliced ms": figure,
            "Default ms": figure,
            "Speed": ratio,
        },
    )
    for name, make in LARGE_CALLS.items():
        with session.measuring(name):
            call = make(session)
            expected = first_output(Entrant(ONNX_RUNTIME, call.model), call.inputs, max(session.threads))
            options = ("--target=host", *call.options)
            whole = session.compile(call.model, *options, "--slice=off", name="whole")
            usual = session.compile(call.model, *options)
            loops = sum(saving["kind"] == "sliced" for saving in inspect(usual)["memory_savings"])
            workload = call.workload(whole, expected)
            for threads in session.threads:
                before, after = race(
                    [Entrant(KILN, whole), Entrant(KILN, usual)], workload, threads, session.rounds
                )
                table.add(
                    name, loops, threads, before.median_ms, after.median_ms, after.speed_against(before)
                )
    yield table

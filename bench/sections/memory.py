from collections.abc import Iterator

from bench.arrays import checked_error
from bench.programs import inspect, run_for_peak_bytes
from bench.session import Session
from bench.table import MIB, Table
from bench.workload import STANDARD

ALLOWANCE = 8 * MIB


def memory(session: Session) -> Iterator[Table]:
    """Peak resident memory of kiln-run against packed weights + arena + 8 MiB, and how tight the arena is."""
    threads = max(session.threads)
    sizes = ("Packed weights", "Arena", "Inputs and outputs", "Peak resident", "Peak - weights - arena")
    table = Table(
        f"Memory of kiln-run --threads {threads}, in MiB",
        {
            "Workload": None,
            **dict.fromkeys(sizes, "{:.1f}".format),
            "Within 8 MiB": None,
            "Arena over peak live": "{:.3f}".format,
        },
    )
    for name in session.names(STANDARD):
        with session.measuring(name):
            workload = session.workload(name)
            executable = session.compile(workload.model)
            output, peak = run_for_peak_bytes(executable, workload.inputs, threads=threads)
            checked_error("Kiln", output, workload.expected)

            plan = inspect(executable)
            code = {image["segment"] for image in plan["images"]}
            weights = sum(each["bytes"] for index, each in enumerate(plan["segments"]) if index not in code)
            tensors = sum(array.nbytes for array in [*workload.inputs.values(), output])
            excess = peak - weights - plan["arena_bytes"]
            mebibytes = [size / MIB for size in (weights, plan["arena_bytes"], tensors, peak, excess)]
            table.add(
                name,
                *mebibytes,
                "yes" if excess <= ALLOWANCE else "no",
                plan["arena_bytes"] / plan["peak_live_bytes"],
            )
    yield table

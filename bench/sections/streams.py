import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.arrays import checked_error, save_arrays
from bench.programs import KILN, output_of, read_into_page_cache, run_executable
from bench.race import median_ratio
from bench.session import Session
from bench.table import Table, figure, ratio

WAYS = {"Two threads": (), "Two stages": ("--stages=2",), "Two replicas": ("--replicas=2",)}


def items_per_second(executable: Path, inputs: Path, threads: int) -> float:
    read_into_page_cache(executable)
    options = ["--stream", "--json", f"--threads={threads}", "--seconds=0.8", f"--inputs={inputs}"]
    return float(json.loads(output_of(KILN, "bench", executable, *options))["items_per_second"])


def streams(session: Session) -> Iterator[Table]:
    """The throughput of a stream on two cores, as threads, stages and replicas, against one core."""
    table = Table(
        "Throughput of a stream on two cores, against one",
        {"Workload": None, "One core, items/s": figure, **dict.fromkeys(WAYS, ratio)},
    )
    for name in session.names(("minilm", "resnet18")):
        with session.measuring(name):
            workload = session.workload(name)
            files = [
                session.compile(workload.model, "--target=host", *options, name=way)
                for way, options in WAYS.items()
            ]
            for file in files:
                checked_error("Kiln", run_executable(file, workload.inputs), workload.expected)
            inputs = session.scratch / f"{name}-inputs"
            save_arrays(inputs, workload.inputs)
            rounds = [
                [
                    items_per_second(files[0], inputs, 1),
                    *(items_per_second(file, inputs, 2) for file in files),
                ]
                for _ in range(session.rounds)
            ]
            one_core, *ways = zip(*rounds, strict=True)
            table.add(name, median(one_core), *(median_ratio(rates, one_core) for rates in ways))
    yield table

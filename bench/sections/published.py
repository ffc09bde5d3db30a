import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import onnx

from bench.arrays import Arrays, load_arrays
from bench.errors import BenchmarkError
from bench.host import Entrant, Host
from bench.models.published import FAMILIES, PUBLISHED
from bench.programs import compile_model
from bench.race import race_unchecked
from bench.runtimes import EXACT_ONNX_RUNTIME, KILN, ONNX_RUNTIME, OPENVINO
from bench.session import Session
from bench.table import Cell, Table, count, figure, ratio, scientific

RUNTIMES = (KILN, ONNX_RUNTIME, EXACT_ONNX_RUNTIME, OPENVINO)


def _rounds_to_bytes(model: Path) -> bool:
    return any("Quantize" in node.op_type for node in onnx.load(model, load_external_data=False).graph.node)


def _can_run(entrant: Entrant, inputs: Arrays) -> bool:
    try:
        with Host(entrant) as host:
            host.start(inputs, threads=1)
    except BenchmarkError:
        print(f"  {entrant.runtime} cannot run it", file=sys.stderr)
        return False
    return True


def _peers(model: Path, inputs: Arrays) -> list[Entrant]:
    peers = [Entrant(ONNX_RUNTIME, model)]
    if _rounds_to_bytes(model):
        peers.append(Entrant(EXACT_ONNX_RUNTIME, model))
    if _can_run(Entrant(OPENVINO, model), inputs):
        peers.append(Entrant(OPENVINO, model))
    return peers


def published(session: Session) -> Iterator[Table]:
    """36 files as people deploy them, compiled with no options, against ONNX Runtime and OpenVINO."""
    from bench.agreement import errors_against_onnx_runtime

    executable = session.scratch / "model.kiln"
    errors = Table(
        "Compiling the published files",
        {"File": None, "Compile s": figure, "Error": scientific, "Inner error": scientific},
    )
    columns = {"File": None, **{f"{name} ms": figure for name in RUNTIMES}, "Against the fastest": ratio}
    times = {n: Table(f"Published files at {n} thread{'s' * (n > 1)}", columns) for n in session.threads}
    speeds: dict[int, list[float]] = {threads: [] for threads in session.threads}
    for name in session.files(PUBLISHED):
        with session.measuring(name):
            folder = session.published(name)
            model, inputs = folder / "model.onnx", load_arrays(folder / "inputs")
            seconds = compile_model(model, executable)
            errors.add(name, seconds, *errors_against_onnx_runtime(session, model, executable, inputs))
            entrants = [Entrant(KILN, executable), *_peers(model, inputs)]
            for threads, table in times.items():
                results = race_unchecked(entrants, inputs, threads, session.rounds)
                ms: dict[str, Cell] = {e.runtime: r.median_ms for e, r in zip(entrants, results, strict=True)}
                speeds[threads].append(min(map(results[0].speed_against, results[1:])))
                table.add(name, *map(ms.get, RUNTIMES), speeds[threads][-1])
    for threads, table in times.items():
        mean = statistics.geometric_mean(speeds[threads]) if speeds[threads] else None
        table.add("Geometric mean", *[None] * len(RUNTIMES), mean)
        yield table
    yield errors


def trees(session: Session) -> Iterator[Table]:
    """Tree ensembles from XGBoost, LightGBM and scikit-learn against ONNX Runtime, at three batch sizes."""
    from bench.agreement import errors_against_onnx_runtime

    times = {"Kiln ms": figure, "ONNX Runtime ms": figure, "Speed": ratio}
    table = Table("Tree ensembles", {"File": None, "Rows": count, "Threads": count, **times})
    for name in session.files(FAMILIES["trees"]):
        with session.measuring(name):
            folder = session.published(name)
            model, inputs = folder / "model.onnx", load_arrays(folder / "inputs")
            executable = session.compile(model)
            entrants = Entrant(KILN, executable), Entrant(ONNX_RUNTIME, model)
            for rows in (1, 256, 10_000):
                batch = {key: array[:rows] for key, array in inputs.items()}
                errors_against_onnx_runtime(session, model, executable, batch)
                for threads in session.threads:
                    ours, theirs = race_unchecked(entrants, batch, threads, session.rounds)
                    table.add(
                        name, rows, threads, ours.median_ms, theirs.median_ms, ours.speed_against(theirs)
                    )
    yield table

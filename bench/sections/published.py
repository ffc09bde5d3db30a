import statistics
from collections.abc import Iterator
from pathlib import Path

from bench.agreement import errors_against_onnx_runtime
from bench.arrays import Arrays, load_arrays
from bench.host import Entrant
from bench.models.published import FAMILIES, PUBLISHED
from bench.programs import compile_model
from bench.race import race_unchecked
from bench.runtimes import KILN, ONNX_RUNTIME
from bench.session import Session
from bench.table import Table, count, figure, ratio, scientific

TIMES = {"Kiln ms": figure, "ONNX Runtime ms": figure, "Speed": ratio}


def _times(
    session: Session, model: Path, executable: Path, inputs: Arrays, threads: int
) -> tuple[float, ...]:
    entrants = Entrant(KILN, executable), Entrant(ONNX_RUNTIME, model)
    ours, theirs = race_unchecked(entrants, inputs, threads, session.rounds)
    return ours.median_ms, theirs.median_ms, ours.speed_against(theirs)


def published(session: Session) -> Iterator[Table]:
    """36 files as people deploy them, compiled with no options, against ONNX Runtime."""
    threads, executable = max(session.threads), session.scratch / "model.kiln"
    table = Table(
        f"Published files at {threads} threads",
        {"File": None, "Compile s": figure, "Error": scientific, "Inner error": scientific, **TIMES},
    )
    speeds = []
    for name in session.chosen_files or PUBLISHED:
        with session.measuring(name):
            folder = session.published(name)
            model, inputs = folder / "model.onnx", load_arrays(folder / "inputs")
            seconds = compile_model(model, executable)
            errors = errors_against_onnx_runtime(session, model, executable, inputs)
            times = _times(session, model, executable, inputs, threads)
            table.add(name, seconds, *errors, *times)
            speeds.append(times[-1])
    table.add("Geometric mean", *[None] * 5, statistics.geometric_mean(speeds) if speeds else None)
    yield table


def trees(session: Session) -> Iterator[Table]:
    """Tree ensembles from XGBoost, LightGBM and scikit-learn against ONNX Runtime, at three batch sizes."""
    table = Table("Tree ensembles", {"File": None, "Rows": count, "Threads": count, **TIMES})
    for name in session.chosen_files or FAMILIES["trees"]:
        with session.measuring(name):
            folder = session.published(name)
            model, inputs = folder / "model.onnx", load_arrays(folder / "inputs")
            executable = session.compile(model)
            for rows in (1, 100, 10_000):
                batch = {key: array[:rows] for key, array in inputs.items()}
                errors_against_onnx_runtime(session, model, executable, batch)
                for threads in session.threads:
                    table.add(name, rows, threads, *_times(session, model, executable, batch, threads))
    yield table

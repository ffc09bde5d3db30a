import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import numpy as np

import kiln
from bench.arrays import Array, Arrays
from bench.errors import BenchmarkError
from bench.models import pretrained_minilm
from bench.race import median_ratio, turns
from bench.session import Session
from bench.table import Table, count, figure, ratio

if TYPE_CHECKING:
    from bench.serving.load import Pace

CALLERS = 16
SECONDS_IN_A_TURN = 2
SECONDS_OF_TRAFFIC_IN_A_ROUND = 50
WIDTH, LAYERS = 4096, 3
IDLE_CONNECTIONS, SLOW_UPLOADS = 1000, 100


def alternating(session: Session, lanes: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
    results: dict[str, list[float]] = {name: [] for name in lanes}
    for name in turns(list(lanes), session.rounds):
        results[name].append(lanes[name]())
    return results


def wide_model(file: Path) -> list[tuple[Arrays, Array]]:
    """Its weights are far larger than a cache. Gives some rows with NumPy's results."""
    random = np.random.default_rng(0)
    weights = [random.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5 for _ in range(LAYERS)]

    def network(x: kiln.Tensor) -> kiln.Tensor:
        for layer in weights:
            x = kiln.ops.tanh(x @ layer)
        return x

    kiln.compile(network, (kiln.TensorSpec("float32", ("batch", WIDTH)),), target="host").save(file)
    rows = results = random.standard_normal((CALLERS, 1, WIDTH), np.float32)
    for layer in weights:
        results = np.tanh(results @ layer)
    return [({"x": row}, result) for row, result in zip(rows, results, strict=True)]


def batching(session: Session) -> Table:
    from bench.serving.load import check_answers, pace_of
    from bench.serving.process import Server

    file = session.scratch / "wide.kiln"
    cases = wide_model(file)
    table = Table(
        f"Single rows through {4 * LAYERS * WIDTH**2 >> 20} MiB of weights",
        {"Measure": None, "With batching": figure, "Without": figure, "Ratio": ratio},
    )
    with Server(file) as joining, Server(file, "--max-batch=1") as plain:
        check_answers(joining, "wide", cases)

        def compare(title: str, callers: int, measure: Callable[["Pace"], float]) -> None:
            def lane(running: Server) -> Callable[[], float]:
                return lambda: measure(pace_of(running, "wide", cases[0][0], callers, SECONDS_IN_A_TURN))

            ours, theirs = alternating(session, {"with": lane(joining), "without": lane(plain)}).values()
            table.add(title, median(ours), median(theirs), median_ratio(ours, theirs))

        compare(f"Requests a second, {CALLERS} callers", CALLERS, lambda pace: pace.per_second)
        compare("Median ms, one caller", 1, lambda pace: pace.median_ms)
    return table


def rows_per_second(model: Path, inputs: Arrays, callers: int, threads: int) -> Callable[[], float]:
    """Of ONNX Runtime, in this process."""
    from bench.runtimes import onnxruntime

    run = onnxruntime.load(model, threads)

    def call_until(end: float) -> int:
        rows = 0
        while time.perf_counter() < end:
            rows += len(run(inputs))
        return rows

    def measure() -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(callers) as pool:
            rate = sum(pool.map(call_until, [start + SECONDS_IN_A_TURN] * callers)) / (
                time.perf_counter() - start
            )
        time.sleep(0.2)  # Its workers spin for a while.
        return rate

    return measure


def minilm(session: Session) -> Table:
    from bench.runtimes import onnxruntime
    from bench.serving.load import check_answers, pace_of
    from bench.serving.process import Server

    model, threads = pretrained_minilm.download(), max(session.threads)
    reference = onnxruntime.load(model, 1)
    peers = {
        "One call at a time": (1, 1, threads),
        "A call on each core": (1, threads, 1),
        f"Batches of {CALLERS}": (CALLERS, 1, threads),
    }
    table = Table(
        f"Sentences a second from MiniLM: the server with {CALLERS} callers, and ONNX Runtime in-process",
        {"Tokens": count, "Server": figure, **dict.fromkeys(peers, figure), "Against the best": ratio},
    )
    with Server(session.compile(model), f"--threads={threads}") as running:
        for length in (16, 128):
            batch = pretrained_minilm.padded_sentences(CALLERS, length)
            rows = [{name: array[row : row + 1] for name, array in batch.items()} for row in range(CALLERS)]
            check_answers(running, "model", [(row, reference(row)) for row in rows])

            def served(row: Arrays = rows[0]) -> float:
                return pace_of(running, "model", row, CALLERS, SECONDS_IN_A_TURN).per_second

            lanes = {
                name: rows_per_second(model, rows[0] if size == 1 else batch, *threading)
                for name, (size, *threading) in peers.items()
            }
            ours, *theirs = alternating(session, {"Server": served, **lanes}).values()
            table.add(length, *map(median, [ours, *theirs]), min(median_ratio(ours, each) for each in theirs))
    return table


def crowded(session: Session) -> Table:
    from bench.serving.crowd import crowd
    from bench.serving.load import pace_of
    from bench.serving.process import Server

    inputs, seconds = pretrained_minilm.padded_sentences(1, 128), session.rounds * SECONDS_IN_A_TURN
    waits: dict[str, list[float]] = {"http": [], "grpc": []}
    with (
        Server(session.compile(pretrained_minilm.download())) as running,
        crowd(running, "model", IDLE_CONNECTIONS, SLOW_UPLOADS),
        ThreadPoolExecutor() as pool,
    ):
        with running.client("grpc") as client:
            client.is_server_live()  # The client's library starts on its first call.
        load = pool.submit(pace_of, running, "model", inputs, CALLERS, seconds)
        while not load.done():
            for protocol, times in waits.items():
                start = time.perf_counter()
                with running.client(protocol) as client:
                    if not client.is_server_ready():
                        raise BenchmarkError("the server is not ready")
                    times.append(1000 * (time.perf_counter() - start))
                time.sleep(0.02)
    table = Table(
        f"Health checks among {IDLE_CONNECTIONS} idle connections a port and {SLOW_UPLOADS} slow uploads",
        {"Protocol": None, "Checks": count, "Median ms": figure, "Longest ms": figure},
        notes=[f"Meanwhile it served {load.result().per_second:.0f} sentences of 128 tokens a second."],
    )
    for protocol, times in waits.items():
        table.add(protocol, len(times), median(times), max(times))
    return table


def server(session: Session) -> Iterator[Table]:
    """The server's batching, its speed beside ONNX Runtime in-process, and its health checks in a crowd."""
    for measurement in (batching, minilm, crowded):
        with session.measuring(measurement.__name__):
            yield measurement(session)


def traffic(session: Session) -> Iterator[Table]:
    """The server under good, bad and cancelled requests on both protocols, while its models are replaced."""
    from bench.serving.traffic import mixed_traffic

    seconds = session.rounds * SECONDS_OF_TRAFFIC_IN_A_ROUND
    outcome = mixed_traffic(session.scratch, seconds)
    tenths = np.array_split(outcome.resident_mib, 10)
    counted, measured = (
        ("Seconds", "Calls", "Loads", "Wrong or lost"),
        ("MiB, second tenth", "MiB, sixth", "MiB, last"),
    )
    table = Table(
        "The server under mixed traffic", {**dict.fromkeys(counted, count), **dict.fromkeys(measured, figure)}
    )
    table.add(
        seconds, outcome.calls, outcome.loads, len(outcome.faults), *(median(tenths[n]) for n in (1, 5, 9))
    )
    yield table
    if outcome.faults:
        raise BenchmarkError(outcome.faults[0])

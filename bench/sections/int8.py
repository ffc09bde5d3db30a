from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from bench.arrays import checked_error
from bench.host import Entrant
from bench.programs import AVX2, levels_to_race
from bench.race import race
from bench.runtimes import EXACT_ONNX_RUNTIME, KILN, ONNX_RUNTIME
from bench.session import Session
from bench.table import Table, count, figure, ratio, scientific

# How far bytes may take a model with random weights from f32.
QUANTIZATION_NOISE = 0.25


def int8(session: Session) -> Iterator[Table]:
    """MiniLM and ResNet-50 as int8 ONNX files, against ONNX Runtime."""
    from bench.models.int8 import int8_model

    table = Table(
        "Int8 ONNX files",
        {
            "Workload": None,
            "Target": None,
            "Threads": count,
            "Kiln ms": figure,
            "ONNX Runtime ms": figure,
            "Exact ONNX Runtime ms": figure,
            "Speed": ratio,
            "Outputs differ by": scientific,
            "Kiln off f32 by": scientific,
            "ONNX Runtime off f32 by": scientific,
        },
    )
    for name, target in product(session.names(["minilm", "resnet50"]), levels_to_race()):
        with session.measuring(name):
            workload = replace(session.workload(name), tolerance=QUANTIZATION_NOISE)
            model = int8_model(workload.model, [workload.inputs])
            entrants = [
                Entrant(KILN, session.compile(model, f"--target={target}")),
                Entrant(ONNX_RUNTIME, model, keeps_to_avx2=target == AVX2),
                Entrant(EXACT_ONNX_RUNTIME, model, keeps_to_avx2=target == AVX2),
            ]
            for threads in session.threads:
                ours, theirs, exact = race(entrants, workload, threads, session.rounds)
                # A tie that rounds the other way spreads through later layers, up to the size of that noise.
                apart = checked_error(KILN, ours.start.output, exact.start.output, exact.error * 1.5)
                table.add(
                    name,
                    target,
                    threads,
                    ours.median_ms,
                    theirs.median_ms,
                    exact.median_ms,
                    ours.speed_against(theirs),
                    apart,
                    ours.error,
                    theirs.error,
                )
    yield table

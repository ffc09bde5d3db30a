import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.arrays import Array
from bench.chart import draw_error_chart
from bench.errors import BenchmarkError
from bench.host import Entrant, Host
from bench.models import pretrained
from bench.programs import AVX2, inspect, levels_to_race
from bench.race import race_unchecked
from bench.runtimes import KILN, ONNX_RUNTIME, OPENVINO
from bench.session import Session
from bench.table import Table, count, figure, ratio, scientific

BOUND = 1e-2
MOST_EXCESS = 1.5
"""How many times its bound an error may be on inputs that calibration never saw."""
F32, I16, BOUNDED, AS_WRONG = "Kiln f32", "Kiln i16", f"Kiln at {BOUND:.0e}", "Kiln at the int8 file's error"
INT8_FILE = f"{ONNX_RUNTIME} int8"


@dataclass
class Contender:
    entrant: Entrant
    error: float
    compile_seconds: float | None = None
    bound: float | None = None


class Field:
    """One model's contenders on one level of CPU."""

    def __init__(self, session: Session, name: str, target: str) -> None:
        from bench.models.int8 import int8_model

        self.session, self.target, self.folder = session, target, session.pretrained(name)
        self.model = self.folder / "model.onnx"
        self.unseen = list(pretrained.read_samples(self.folder / pretrained.UNSEEN))
        self.expected = self.outputs_of(self.entrant(ONNX_RUNTIME, self.model))
        int8 = int8_model(self.model, list(pretrained.read_samples(self.folder / pretrained.CALIBRATION)))
        self.contenders = {
            F32: self.compiled("f32"),
            I16: self.compiled("i16", "--precision=i16"),
            BOUNDED: self.within("bounded", BOUND),
            ONNX_RUNTIME: self.peer(ONNX_RUNTIME, self.model),
            OPENVINO: self.peer(OPENVINO, self.model),
            INT8_FILE: self.peer(ONNX_RUNTIME, int8),
        }
        self.contenders[AS_WRONG] = self.within("as-wrong", min(self.contenders[INT8_FILE].error, 0.9))

    def entrant(self, runtime: str, file: Path) -> Entrant:
        return Entrant(runtime, file, keeps_to_avx2=self.target == AVX2)

    def outputs_of(self, entrant: Entrant) -> Array:
        with Host(entrant) as host:
            host.start(self.unseen[0], max(self.session.threads))
            return np.concatenate([host.run(inputs).ravel() for inputs in self.unseen], dtype=np.float64)

    def peer(self, runtime: str, file: Path) -> Contender:
        entrant = self.entrant(runtime, file)
        error = np.linalg.norm(self.outputs_of(entrant) - self.expected) / np.linalg.norm(self.expected)
        return Contender(entrant, float(error))

    def compiled(self, name: str, *options: str) -> Contender:
        began = time.perf_counter()
        file = self.session.compile(self.model, f"--target={self.target}", *options, name=name)
        seconds = time.perf_counter() - began
        contender = self.peer(KILN, file)
        contender.compile_seconds = seconds
        return contender

    def within(self, name: str, bound: float) -> Contender:
        samples = self.folder / pretrained.CALIBRATION
        contender = self.compiled(name, f"--max-error={bound}", f"--calibration={samples}")
        contender.bound = bound
        return contender


def error_budget(session: Session) -> Iterator[Table]:
    """Six pretrained models in i16 and under --max-error, against the peers in f32 and in int8."""
    threads = max(session.threads)
    points: dict[str, dict[str, dict[str, tuple[float, float]]]] = {}
    for target in levels_to_race():
        budget = Table(
            f"At --max-error {BOUND:.0e} on {target}, {threads} threads",
            {
                "Model": None,
                "Faster peer ms": figure,
                "Kiln f32 ms": figure,
                "Kiln ms": figure,
                "Against the peer": ratio,
                "Against Kiln f32": ratio,
                "Expected": ratio,
                "Error": scientific,
                "Compile s": count,
            },
        )
        others = Table(
            f"In i16, and as wrong as ONNX Runtime's int8 file, on {target}",
            {
                "Model": None,
                "i16 against Kiln f32": ratio,
                "i16 error": scientific,
                "Int8 file ms": figure,
                "Its error": scientific,
                "Kiln at that bound ms": figure,
                "Kiln's error": scientific,
                "Against the file": ratio,
            },
        )
        speeds = []
        for name in session.files(pretrained.FAMILY_OF):
            with session.measuring(f"{name} on {target}"):
                field = Field(session, name, target)
                all_of = field.contenders
                entrants = [each.entrant for each in all_of.values()]
                ran = dict(
                    zip(
                        all_of,
                        race_unchecked(entrants, field.unseen[0], threads, session.rounds),
                        strict=True,
                    )
                )
                peer = min(ran[ONNX_RUNTIME], ran[OPENVINO], key=lambda result: result.median_ms)
                speeds.append(ran[BOUNDED].speed_against(peer))
                budget.add(
                    name,
                    peer.median_ms,
                    ran[F32].median_ms,
                    ran[BOUNDED].median_ms,
                    speeds[-1],
                    ran[BOUNDED].speed_against(ran[F32]),
                    inspect(all_of[BOUNDED].entrant.file)["options"]["measured"]["speed"],
                    all_of[BOUNDED].error,
                    all_of[BOUNDED].compile_seconds,
                )
                others.add(
                    name,
                    ran[I16].speed_against(ran[F32]),
                    all_of[I16].error,
                    ran[INT8_FILE].median_ms,
                    all_of[INT8_FILE].error,
                    ran[AS_WRONG].median_ms,
                    all_of[AS_WRONG].error,
                    ran[AS_WRONG].speed_against(ran[INT8_FILE]),
                )
                points.setdefault(target, {})[name] = {
                    label: (each.error, ran[label].speed_against(peer)) for label, each in all_of.items()
                }
                for each in all_of.values():
                    if each.bound and not each.error <= MOST_EXCESS * each.bound:
                        raise BenchmarkError(
                            f"an error of {each.error:.1e} under a bound of {each.bound:.1e}"
                        )
        if speeds:
            budget.add("Geometric mean", None, None, None, statistics.geometric_mean(speeds), *[None] * 4)
        yield from (budget, others)
    if points:
        draw_error_chart(points, [session.output_folder / f"error-budget.{kind}" for kind in ("svg", "png")])

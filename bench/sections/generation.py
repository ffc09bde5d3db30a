from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import runtimes
from bench.arrays import Arrays, load_arrays
from bench.host import Entrant, first_output
from bench.models import pretrained_llama
from bench.race import race
from bench.runtimes.language import CONTEXT
from bench.sections.gguf import LONG_PROMPT
from bench.sections.language import CONTINUATION, PROMPT, QUANTIZATION_NOISE, model_file, random_text
from bench.session import Session
from bench.table import Table, count, figure, ratio
from bench.worker import Worker
from bench.workload import Workload

SEQUENCES = 8
WHISPER = "openai/whisper-tiny"
START_OF_ENGLISH, END_OF_TEXT = [50258, 50259, 50359, 50363], 50257


def _compile(name: str, path: Path, **options: Any) -> Path:  # noqa: ANN401
    import kiln.transformers

    kiln.transformers.compile(name, target="host", **options).save(path)
    return path


def from_transformers(session: Session, name: str, **options: Any) -> Path:  # noqa: ANN401
    with Worker("transformers") as worker:
        return worker.call(partial(_compile, name, session.scratch / "transformers.kiln", **options))


def _against_first(session: Session, entrants: list[Entrant], inputs: Arrays, tolerance: float) -> list[Any]:
    threads = max(session.threads)
    workload = Workload(entrants[0].file, inputs, first_output(entrants[0], inputs, threads), tolerance)
    return race(entrants, workload, threads, session.rounds)


def sources_table(session: Session) -> Table:
    from bench.runtimes.llama_cpp import quantize

    table = Table(
        f"Tokens a second of {pretrained_llama.REPOSITORY} in q8_0",
        {
            "Work": None,
            "From transformers": count,
            "From GGUF": count,
            "llama.cpp": count,
            "Against GGUF": ratio,
            "Against llama.cpp": ratio,
        },
    )
    with session.measuring("from transformers and from GGUF"):
        if not (file := session.workloads_folder / "smollm2.gguf").exists():
            quantize(pretrained_llama.write(session.scratch / "floats.gguf"), file, "q8_0")
        entrants = [
            Entrant(
                runtimes.KILN_LANGUAGE, session.compile(file, "--target=host", f"--dim=context={CONTEXT}")
            ),
            Entrant(
                runtimes.KILN_LANGUAGE,
                from_transformers(
                    session, pretrained_llama.REPOSITORY, quantize="q8_0", dims={"context": CONTEXT}
                ),
            ),
            Entrant(runtimes.LLAMA_CPP, file),
            Entrant(runtimes.LLAMA_CPP_FLASH, file),
        ]
        for length in PROMPT, LONG_PROMPT:
            for decoded in 0, CONTINUATION:
                from_file, captured, *peers = _against_first(
                    session, entrants, random_text(length, decoded), QUANTIZATION_NOISE
                )
                peer = min(peers, key=lambda result: result.median_ms)
                rates = [
                    1e3 * (decoded or length) / result.median_ms for result in (captured, from_file, peer)
                ]
                table.add(
                    f"{'Decoding after' if decoded else 'Reading'} {length}",
                    *rates,
                    captured.speed_against(from_file),
                    captured.speed_against(peer),
                )
    return table


def sequences_table(session: Session) -> Table:
    table = Table(
        "Tokens a second of the Llama in q4_K, over all its sequences",
        {"Tokens before": count, "One sequence": count, f"{SEQUENCES} sequences": count, "Gain": ratio},
    )
    with session.measuring("several sequences"):
        executable = session.compile(
            model_file(session, "q4_K"), "--target=host", f"--dim=batch=1:{SEQUENCES}"
        )
        entrants = [Entrant(runtimes.KILN_LANGUAGE, executable), Entrant(runtimes.KILN_SLOTS, executable)]
        for length in PROMPT, LONG_PROMPT:
            one, several = _against_first(
                session, entrants, random_text(length, CONTINUATION), QUANTIZATION_NOISE
            )
            rates = 1e3 * CONTINUATION / one.median_ms, 1e3 * CONTINUATION * SEQUENCES / several.median_ms
            table.add(length, *rates, SEQUENCES * several.speed_against(one))
    return table


def generation(session: Session) -> Iterator[Table]:
    """SmolLM2 from transformers against the same weights from GGUF, and eight sequences against one."""
    yield sources_table(session)
    yield sequences_table(session)


def transcription(session: Session) -> Iterator[Table]:
    """Whisper-tiny from transformers against its ONNX files in ONNX Runtime."""
    table = Table(
        f"One sentence transcribed by {WHISPER} in f32",
        {"Way": None, "ms": figure, "Speed against ONNX Runtime": ratio},
    )
    with session.measuring("whisper"):
        folder, executable = session.published("whisper-encoder"), from_transformers(session, WHISPER)
        inputs = {
            "features": load_arrays(folder / "inputs")["input_features"],
            "start": np.array(START_OF_ENGLISH),
            "end": np.array(END_OF_TEXT),
        }
        entrants = {
            "ONNX Runtime": Entrant(runtimes.ONNX_RUNTIME_WHISPER, (folder / "model.onnx").resolve()),
            "Kiln's entry points": Entrant(runtimes.KILN_WHISPER, executable),
            "Kiln through `generate`": Entrant(runtimes.KILN_WHISPER_GENERATE, executable),
        }
        results = _against_first(session, list(entrants.values()), inputs, tolerance=0)
        for way, result in zip(entrants, results, strict=True):
            table.add(way, result.median_ms, result.speed_against(results[0]))
        table.notes.append(f"All give the same {len(results[0].start.output)} tokens.")
    yield table

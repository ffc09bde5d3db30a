from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np

from bench.arrays import Arrays
from bench.host import Entrant, first_output
from bench.models.llama import Llama, write_gguf
from bench.programs import read_bandwidth
from bench.race import Result, race
from bench.runtimes import KILN_LANGUAGE, LLAMA_CPP, LLAMA_CPP_FLASH
from bench.session import Session
from bench.table import Table, count, figure, percent, ratio, scientific
from bench.workload import Workload

FORMATS = ("q4_0", "q4_K", "q8_0")
PROMPT, CONTINUATION = 128, 16
# Each side rounds its activations to 8 bits in its own way, which takes it 3 to 4% from the exact logits.
QUANTIZATION_NOISE = 0.1


def model_file(session: Session, name: str, model: Llama | None = None, family: str = "llama") -> Path:
    """`model`, or else the default Llama, in a format."""
    from bench.runtimes.llama_cpp import quantize

    model, folder = model or Llama(), session.workloads_folder / family
    folder.mkdir(parents=True, exist_ok=True)
    if not (quantized := folder / f"{name}.gguf").exists():
        if not (original := folder / "f16.gguf").exists():
            write_gguf(original, model.metadata(), model.tensors(), model.architecture)
        quantize(original, quantized, name)
    return quantized


def random_text(length: int, decoded: int) -> Arrays:
    """The inputs of a language model's `Run`: a prompt of this length, and so many tokens after it."""
    tokens = np.random.default_rng(0).integers(0, Llama().vocabulary, length + decoded)
    return {"prompt": tokens[:length], "continuation": tokens[length:]}


def bytes_for_a_token(model: Path) -> int:
    """Every weight but the embeddings, of which it reads one row. The cache is not counted."""
    return sum(
        int(each.n_bytes) for each in gguf.GGUFReader(model).tensors if each.name != "token_embd.weight"
    )


def race_on(
    session: Session,
    model: Path,
    executable: Path,
    inputs: Arrays,
    threads: int,
    tolerance: float = QUANTIZATION_NOISE,
) -> tuple[Result, Result]:
    """Kiln, and llama.cpp with whichever attention is faster."""
    entrants = [
        Entrant(KILN_LANGUAGE, executable),
        Entrant(LLAMA_CPP, model),
        Entrant(LLAMA_CPP_FLASH, model),
    ]
    workload = Workload(model, inputs, first_output(entrants[1], inputs, threads), tolerance)
    ours, *theirs = race(entrants, workload, threads, session.rounds)
    return ours, min(theirs, key=lambda result: result.median_ms)


def language(session: Session) -> Iterator[Table]:
    """A Llama model in three block formats against llama.cpp, and against the memory's bandwidth."""
    shared = {
        "Format": None,
        "Threads": count,
        "Kiln tokens/s": count,
        "llama.cpp tokens/s": count,
        "Speed": ratio,
        "Logits differ by": scientific,
    }
    prefill = Table(f"Reading a prompt of {PROMPT} tokens", shared)
    decode = Table(
        f"Decoding the next {CONTINUATION} tokens",
        {**shared, "Kiln GB/s": figure, "Memory GB/s": figure, "Share": percent},
    )
    for name in session.chosen_formats or FORMATS:
        with session.measuring(name):
            model = model_file(session, name)
            executable, size = session.compile(model, "--target=host"), bytes_for_a_token(model)
            for threads in session.threads:
                for table, decoded in (prefill, 0), (decode, CONTINUATION):
                    inputs = random_text(PROMPT, decoded)
                    ours, theirs = race_on(session, model, executable, inputs, threads)
                    rates = [1e3 * (decoded or PROMPT) / result.median_ms for result in (ours, theirs)]
                    cells = [threads, *rates, ours.speed_against(theirs), ours.error]
                    if decoded:
                        reached, limit = rates[0] * size / 1e9, read_bandwidth(threads, size)
                        cells += [reached, limit, reached / limit]
                    table.add(name, *cells)
    yield prefill
    yield decode

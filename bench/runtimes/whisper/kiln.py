from pathlib import Path

import kiln
from bench.arrays import Array, Arrays
from bench.runtimes import Run
from bench.runtimes.whisper import greedy_tokens


def load(file: Path, threads: int) -> Run:
    entries = kiln.load(file, threads=threads).entries

    def run(inputs: Arrays) -> Array:
        entries["encode"](inputs["features"][0])
        return greedy_tokens(inputs, entries["prefill"](inputs["start"], 0), entries["decode"])

    return run

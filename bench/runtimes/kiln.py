"""Kiln through the Python package of the development build."""

from pathlib import Path

import kiln
from bench.runtimes import Run


def load(file: Path, threads: int) -> Run:
    executable = kiln.load(file, threads=threads)
    if len(executable.outputs) == 1:
        return lambda inputs: executable(**inputs)
    return lambda inputs: executable(**inputs)[0]

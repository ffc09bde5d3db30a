"""Named arrays on disk, and the check that every result must pass."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from bench.errors import BenchmarkError

Array = NDArray[Any]
Arrays = dict[str, Array]

TOLERANCE = 1e-4


def load_arrays(folder: Path) -> Arrays:
    return {unquote(path.stem): np.load(path) for path in sorted(folder.glob("*.npy"))}


def save_arrays(folder: Path, arrays: Arrays) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def checked_error(source: str, actual: Array, expected: Array, tolerance: float = TOLERANCE) -> float:
    """The largest difference as a share of the largest expected value, which must be within `tolerance`."""
    if actual.shape != expected.shape:
        raise BenchmarkError(f"{source} gave shape {actual.shape}; expected {expected.shape}")
    error = float(np.abs(actual - expected).max(initial=0) / (np.abs(expected).max(initial=0) or 1))
    if not error <= tolerance:
        raise BenchmarkError(f"{source} is off by {error:.1e} of the largest expected value")
    return error


def least_cosine(actual: Array, expected: Array) -> float:
    """Of the vectors along the last axis."""
    lengths = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    return float(((actual * expected).sum(axis=-1) / lengths).min())

"""Keeps one loaded model in a process of its own, where its threads and memory can't affect another's."""

import ctypes
import importlib
import os
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from bench.arrays import Array, Arrays
from bench.errors import BenchmarkError
from bench.gpu.vulkan import Device
from bench.programs import ONLY_AVX2, read_into_page_cache
from bench.runtimes import MODULES, Run
from bench.worker import Worker

T = TypeVar("T")

WARM_UP_SECONDS = 0.03
TIMED_SECONDS = 0.08
LONG_RUN_SECONDS = 5


@dataclass(frozen=True)
class Entrant:
    runtime: str
    file: Path
    target: str | None = None
    """The code image that Kiln must take."""
    device: Device | None = None
    """The GPU that a peer must take."""
    keeps_to_avx2: bool = False
    """Whether the CPU's newer instructions are hidden from it."""


@dataclass(frozen=True)
class Start:
    """What a fresh process measured, up to the end of its first run."""

    load_ms: float
    first_run_ms: float
    peak_mib: float
    output: Array


class Host(Worker):
    def __init__(self, entrant: Entrant, limit_seconds: float | None = None) -> None:
        super().__init__(entrant.runtime, limit_seconds)
        self._entrant = entrant

    def start(self, inputs: Arrays, threads: int) -> Start:
        return self._turn(partial(_start, self._entrant, inputs, threads))

    def run(self, inputs: Arrays) -> Array:
        """Once more, on other inputs."""
        return self.call(partial(_run_on, inputs))

    def time_round(self) -> float:
        """Warms up, and gives the median milliseconds of a short burst of runs."""
        return self._turn(_time_round)

    def caveat(self) -> str | None:
        """What a peer on a GPU does that its time alone would hide."""
        return self._turn(partial(_caveat, self._entrant.runtime))

    def _turn(self, function: Callable[[], T]) -> T:
        result = self.call(function)
        if self._entrant.device:  # A thread that waits for a device may spin for ever.
            self.pause()
        else:
            self.call(wait_until_idle)
        return result


def first_output(entrant: Entrant, inputs: Arrays, threads: int) -> Array:
    with Host(entrant) as host:
        return host.start(inputs, threads).output


# The rest runs in the hosting process.

_run: Run
_inputs: Arrays


def _start(entrant: Entrant, inputs: Arrays, threads: int) -> Start:
    global _run, _inputs
    if entrant.keeps_to_avx2 and not ctypes.CDLL(str(ONLY_AVX2)).keep_to_avx2():
        raise BenchmarkError("this system cannot hide AVX-512 from a process")
    if entrant.target:
        os.environ["KILN_TARGET"] = entrant.target
    baseline_mib = _memory_mib("VmRSS")
    runtime = importlib.import_module(MODULES[entrant.runtime])
    load = partial(runtime.load, device=entrant.device) if entrant.device else runtime.load
    wait_until_idle()
    read_into_page_cache(entrant.file)

    began = time.perf_counter()
    _run, _inputs = load(entrant.file, threads), inputs
    loaded = time.perf_counter()
    output = _run(inputs)
    ran = time.perf_counter()

    return Start(1e3 * (loaded - began), 1e3 * (ran - loaded), _memory_mib("VmHWM") - baseline_mib, output)


def _run_on(inputs: Arrays) -> Array:
    return _run(inputs)


def _caveat(name: str) -> str | None:
    runtime = importlib.import_module(MODULES[name])
    return runtime.caveat() if hasattr(runtime, "caveat") else None


def _time_round() -> float:
    seconds = _time_runs(WARM_UP_SECONDS)
    if seconds[0] < LONG_RUN_SECONDS:  # Cold caches are nothing beside a longer run, so that one counts.
        seconds = _time_runs(TIMED_SECONDS)
    return 1e3 * statistics.median(seconds)


def _time_runs(duration: float) -> list[float]:
    seconds: list[float] = []
    deadline = time.perf_counter() + duration
    while (began := time.perf_counter()) < deadline or not seconds:
        _run(_inputs)
        seconds.append(time.perf_counter() - began)
    return seconds


def wait_until_idle() -> None:
    """Workers spin for a while after a run, and would take a core from whoever is timed next."""
    interval, patience = 0.01, 300
    for _ in range(patience):
        used = time.process_time()
        time.sleep(interval)
        if time.process_time() - used < interval / 10:
            return
    raise BenchmarkError("its threads never go idle")


def _memory_mib(field: str) -> float:
    (kib,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kib) / 1024

"""Calls the programs that the build leaves in build/bin."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench.arrays import Array, Arrays, load_arrays, save_arrays
from bench.errors import BenchmarkError

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
KILN = BUILD / "bin/kiln"
KILN_RUN = BUILD / "bin/kiln-run"
ONLY_AVX2 = BUILD / "lib/libonly_avx2.so"
AVX2, AVX512 = "x86-64-v3", "x86-64-v4"
VULKAN = "vulkan"


def output_of(*command: str | Path, target: str | None = None) -> str:
    """Runs a command. `target` makes Kiln's loader take that code image instead of the best one."""
    environment = {**os.environ, "KILN_TARGET": target} if target else None
    result = subprocess.run(command, check=False, capture_output=True, text=True, env=environment)
    if result.returncode != 0:
        reason = result.stderr.strip() or f"status {result.returncode}"
        raise BenchmarkError(f"{Path(command[0]).name} failed: {reason}")
    return result.stdout


def read_into_page_cache(path: Path) -> None:
    """Some hosts evict idle pages within seconds, so this comes just before whatever is timed."""
    buffer = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def compile_model(model: Path, executable: Path, *options: str) -> float:
    """Returns the seconds that `kiln compile` took."""
    read_into_page_cache(KILN)
    read_into_page_cache(model)
    start = time.perf_counter()
    output_of(KILN, "compile", model, "-o", executable, "--no-cache", *options)
    return time.perf_counter() - start


def inspect(executable: Path) -> Any:  # noqa: ANN401
    return json.loads(output_of(KILN, "inspect", executable, "--json"))


def run_for_all_outputs(
    executable: Path,
    inputs: Arrays,
    *,
    threads: int = 2,
    target: str | None = None,
    wrapper: Sequence[str | Path] = (),
) -> Arrays:
    """The outputs of one run of `kiln-run`, which the `wrapper` command starts if there is one."""
    with TemporaryDirectory() as temporary:
        given, results = Path(temporary, "inputs"), Path(temporary, "outputs")
        save_arrays(given, inputs)
        options = [f"--inputs={given}", f"--outputs={results}", f"--threads={threads}"]
        output_of(*wrapper, KILN_RUN, executable, *options, target=target)
        return load_arrays(results)


def run_executable(
    executable: Path,
    inputs: Arrays,
    *,
    threads: int = 2,
    target: str | None = None,
    wrapper: Sequence[str | Path] = (),
) -> Array:
    """The same for a model that has one output."""
    outputs = run_for_all_outputs(executable, inputs, threads=threads, target=target, wrapper=wrapper)
    (output,) = outputs.values()
    return output


def run_for_peak_bytes(executable: Path, inputs: Arrays, *, threads: int) -> tuple[Array, int]:
    """The output, and the peak resident size of `kiln-run`."""
    with TemporaryDirectory() as temporary:
        report = Path(temporary, "peak_kib")
        # A child of this process would count this process's memory in its peak. GNU time has next to none.
        gnu_time = ["time", "--format=%M", f"--output={report}"]
        output = run_executable(executable, inputs, threads=threads, wrapper=gnu_time)
        return output, 1024 * int(report.read_text())


def multiply_add_peaks(threads: int) -> dict[str, float]:
    """GFLOP/s for each target that this CPU can run, best target first."""
    peaks: dict[str, float] = json.loads(output_of(BUILD / "bin/machine-limits", str(threads)))
    return peaks


def levels_to_race() -> list[str]:
    """Many servers lack AVX-512, so a CPU that has it races on AVX2 too, if it can hide the rest."""
    traps_cpuid = "cpuid_fault" in Path("/proc/cpuinfo").read_text().split()
    return ["host", AVX2] if traps_cpuid and AVX512 in multiply_add_peaks(1) else ["host"]


def read_bandwidth(threads: int, size: int) -> float:
    """The best GB/s at which the threads read `size` bytes again and again."""
    return float(output_of(BUILD / "bin/machine-limits", str(threads), str(size)))

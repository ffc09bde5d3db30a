import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.errors import BenchmarkError
from bench.models.synthetic import external_stack, tangle
from bench.programs import KILN, inspect
from bench.session import Session
from bench.table import Table, count, figure, ratio

NODES = 50_000
LAYERS, WIDTH = 64, 4096
SCHEDULERS = ("post-order", "shortest-path", "clustering", "look-ahead", "choose-best")


def watch_compile(*arguments: str | Path) -> tuple[str, float]:
    """The messages of `kiln compile`, and the most anonymous memory that it held, in MiB."""
    command = [KILN, "compile", *arguments, "--target=host", "--time-passes"]
    heap_kib = 0
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            heap_kib = max([heap_kib, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.002)
        messages = process.communicate()[1]
    if process.returncode != 0:
        raise BenchmarkError(messages.strip())
    return messages, heap_kib / 1024


def scale(session: Session) -> Iterator[Table]:
    """Scheduling 50,000 kernels, and the heap that compiling 4 GiB of external weights takes."""
    executable = session.scratch / "model.kiln"
    table = Table(
        f"Scheduling and placing {NODES:,} kernels",
        {"Scheduler": None, "Seconds": figure, "Arena KiB": count, "Arena over peak live": ratio},
    )
    model = tangle(session.scratch / "tangle.txt", NODES)
    for scheduler in SCHEDULERS:
        with session.measuring(scheduler):
            messages, _ = watch_compile(model, "-o", executable, f"--scheduler={scheduler}")
            (ms,) = re.findall(r"([\d.]+) ms +plan", messages)
            plan = inspect(executable)
            arena = plan["arena_bytes"]
            table.add(scheduler, float(ms) / 1000, arena / 1024, arena / plan["peak_live_bytes"])
    yield table

    table = Table(
        "Compiling 4 GiB of external weights", {"Budget": None, "Seconds": figure, "Peak heap MiB": count}
    )
    model = external_stack(session.scratch / "stack.onnx", LAYERS, WIDTH)
    for label, options in {"none": [], "64 MiB": ["--memory-budget=64MiB"]}.items():
        with session.measuring(f"4 GiB of weights, budget {label}"):
            start = time.perf_counter()
            _, heap_mib = watch_compile(model, "-o", executable, *options)
            table.add(label, time.perf_counter() - start, heap_mib)
            executable.unlink()
    model.with_suffix(".data").unlink()
    yield table

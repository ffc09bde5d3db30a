"""Large square products on a GPU, without the copies to and from it."""

import json
import statistics
from functools import partial
from itertools import product
from pathlib import Path

from bench import runtimes
from bench.arrays import TOLERANCE, checked_error
from bench.errors import BenchmarkError
from bench.gpu.conversion import PEER_LIMIT_SECONDS
from bench.gpu.vulkan import Device
from bench.host import Entrant, first_output
from bench.models.synthetic import matrix_product
from bench.programs import KILN, VULKAN, output_of
from bench.race import median_ratio
from bench.session import Session
from bench.table import Cell, Table, count, figure, percent, scientific
from bench.worker import Worker

SIZES, SOFTWARE_SIZES = (2048, 4096, 8192), (256, 512, 1024)
# Rounding a sum to f16 moves it by up to 5e-4 of itself.
TOLERANCES = {"float32": TOLERANCE, "float16": 1e-3}


def _kiln_round(executable: Path) -> tuple[float, str]:
    """The milliseconds of all its kernels by the device's timestamps, and the code image that ran."""
    report = json.loads(
        output_of(KILN, "bench", executable, "--profile", "--json", "--seconds=0.2", target=VULKAN)
    )
    return sum(kernel["median_ms"] for kernel in report["profile"]), report["target"]


def _cublas_round(size: int, dtype: str, device: Device) -> float:
    from bench.runtimes.pytorch import product_ms

    return product_ms(size, dtype, device)


def _measure(session: Session, table: Table, size: int, dtype: str, cuda: Device | None) -> None:
    workload = matrix_product(session.scratch / "product.onnx", size, size, size, dtype)
    executable = session.compile(workload.model, f"--target={VULKAN}")
    output = first_output(Entrant(runtimes.KILN, executable, target=VULKAN), workload.inputs, threads=1)
    error = checked_error("Kiln", output, workload.expected, TOLERANCES[dtype])
    ours, theirs = [], []
    cublas: list[Cell] = ["failed", None] if cuda else []
    with Worker("cuBLAS", PEER_LIMIT_SECONDS) as worker:
        for _ in range(session.rounds):
            milliseconds, image = _kiln_round(executable)
            ours.append(milliseconds)
            try:
                if cuda:
                    theirs.append(worker.call(partial(_cublas_round, size, dtype, cuda)))
            except BenchmarkError as failure:
                table.notes.append(f"{size}, {dtype}: {failure}")
                cuda = None
    megaflops = 2e-6 * size**3
    if cuda:
        cublas = [megaflops / statistics.median(theirs), median_ratio(theirs, ours)]
    table.add(size, dtype, image, error, megaflops / statistics.median(ours), *cublas)


def product_table(session: Session, device: Device, *, has_cuda: bool) -> Table:
    table = Table(
        "Square products with constant weights, timed on the device",
        {"Size": count, "Type": None, "Code image": None, "Kiln error": scientific, "Kiln GFLOP/s": figure},
    )
    if has_cuda:
        table.columns |= {"cuBLAS GFLOP/s": figure, "Kiln of cuBLAS": percent}
        table.notes.append("cuBLAS runs through `torch.matmul`, with TF32 off. The goal is 60% of it.")
    for dtype, size in product(TOLERANCES, SOFTWARE_SIZES if device.is_software else SIZES):
        with session.measuring(f"product of size {size} in {dtype}"):
            _measure(session, table, size, dtype, device if has_cuda else None)
    return table

from collections.abc import Iterator

from bench.errors import BenchmarkError
from bench.host import Entrant
from bench.models.synthetic import matrix_product
from bench.programs import AVX2, multiply_add_peaks
from bench.race import race
from bench.runtimes import KILN
from bench.session import Session
from bench.table import Table, count, figure, percent

SIZES = ((512, 512, 512), (1024, 1024, 1024), (2048, 2048, 2048), (197, 768, 3072), (1001, 1003, 1005))


def matmul(session: Session) -> Iterator[Table]:
    """Large matrix products on the AVX2 image against the AVX2 peak."""
    if AVX2 not in multiply_add_peaks(1):
        raise BenchmarkError("this CPU lacks AVX2")
    # The peak is a best case, so the best round is its like. The median shows what a busy machine gives.
    table = Table(
        "Matrix products with constant weights on the AVX2 image",
        {
            "M x K x N": None,
            "Threads": count,
            "Peak GFLOP/s": figure,
            "Best round GFLOP/s": figure,
            "Best round of peak": percent,
            "Median round of peak": percent,
        },
    )
    for threads in session.threads:
        results, peak = {}, 0.0
        for m, k, n in SIZES:
            with session.measuring(f"{m} x {k} x {n}, threads: {threads}"):
                workload = matrix_product(session.scratch / "product.onnx", m, k, n)
                entrant = Entrant(KILN, session.compile(workload.model), target=AVX2)
                (results[m, k, n],) = race([entrant], workload, threads, session.rounds)
                peak = max(peak, multiply_add_peaks(threads)[AVX2])
        for (m, k, n), result in results.items():
            best, median = (2e-6 * m * k * n / ms for ms in (min(result.rounds_ms), result.median_ms))
            table.add(f"{m} x {k} x {n}", threads, peak, best, best / peak, median / peak)
    yield table

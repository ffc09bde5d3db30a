"""Callers that each send one request after another, as fast as the server answers."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from bench.arrays import Array, Arrays, checked_error
from bench.errors import BenchmarkError
from bench.programs import output_of
from bench.serving.process import TRITON, Server, triton_inputs


@dataclass(frozen=True)
class Pace:
    per_second: float
    median_ms: float


def pace_of(server: Server, model: str, inputs: Arrays, callers: int, seconds: int) -> Pace:
    """The callers are wrk's, which take little of the cores that they share with the server."""
    body, json_length = TRITON["http"].InferenceServerClient.generate_request_body(
        triton_inputs("http", inputs)
    )
    with NamedTemporaryFile() as file:
        Path(file.name).write_bytes(body)
        options = ["--threads=1", f"--connections={callers}", f"--duration={seconds}s", "--timeout=30s"]
        url = f"http://{server.addresses['http']}/v2/models/{model}/infer"
        script = ["--script", str(Path(__file__).with_suffix(".lua")), url, "--", file.name, str(json_length)]
        report = json.loads(output_of("wrk", *options, *script).splitlines()[-1])
    if report.pop("failed"):
        raise BenchmarkError("the server has refused or lost requests")
    return Pace(**report)


def check_answers(server: Server, model: str, cases: list[tuple[Arrays, Array]]) -> None:
    """They are all sent at once, so that the server joins them."""

    def check(inputs: Arrays, expected: Array) -> None:
        with server.client() as client:
            result = client.infer(model, triton_inputs("http", inputs))
        checked_error("The server", result.as_numpy(result.get_response()["outputs"][0]["name"]), expected)

    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(check, *zip(*cases, strict=True)))

"""A running kiln-server, and ways to call it. The tests use it too."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

import tritonclient.grpc
import tritonclient.http
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype

from bench.arrays import Arrays
from bench.errors import BenchmarkError
from bench.programs import BUILD

PROGRAM = Path(os.environ.get("KILN_SERVER", BUILD / "bin/kiln-server"))
TRITON = {"http": tritonclient.http, "grpc": tritonclient.grpc}
PATIENCE_SECONDS = 60

Json = Any


def triton_inputs(protocol: str, arrays: Arrays) -> list[Any]:
    return [
        TRITON[protocol]
        .InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        .set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


class Server:
    def __init__(self, *arguments: str | Path) -> None:
        self._log = TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [PROGRAM, "--port=0", "--grpc-port=0", *arguments],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        assert self.process.stdout
        self.addresses = dict(
            re.findall(r"(\w+)://(\S+)", self.process.stdout.readline() + self.process.stdout.readline())
        )
        if not self.addresses:
            raise BenchmarkError(f"the server has not started: {self.log_text()}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGTERM)
            self.process.communicate(timeout=PATIENCE_SECONDS)
            if self.process.returncode != 0:
                raise BenchmarkError(
                    f"the server has ended with {self.process.returncode}: {self.log_text()[-20000:]}"
                )

    def endpoint(self, protocol: str = "http") -> tuple[str, int]:
        host, _, port = self.addresses[protocol].rpartition(":")
        return host, int(port)

    def client(self, protocol: str = "http") -> closing[Any]:
        """Triton's own. The one for HTTP serves only the thread that makes it."""
        return closing(TRITON[protocol].InferenceServerClient(self.addresses[protocol]))

    def connection(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection(self.addresses["http"], timeout=PATIENCE_SECONDS))

    def call(
        self, path: str, body: Json = None, method: str | None = None, **headers: str
    ) -> tuple[int, Json]:
        with self.connection() as connection:
            text = json.dumps(body) if isinstance(body, dict) else body
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method or ("GET" if body is None else "POST"), path, text, named)
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def infer(self, model: str, *inputs: Json) -> tuple[int, Json]:
        return self.call(f"/v2/models/{model}/infer", {"inputs": inputs})

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels, as Prometheus's own parser reads them."""
        with self.connection() as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(
            each.value for each in samples if each.name == name and labels.items() <= each.labels.items()
        )

    def wait_for(self, name: str, value: float, **labels: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (seen := self.metric(name, **labels)) != value:
            if time.monotonic() > deadline:
                raise BenchmarkError(f"{name} stays at {seen}, and not at {value}")
            time.sleep(0.005)

    def log_text(self) -> str:
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

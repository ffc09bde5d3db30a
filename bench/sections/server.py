import json
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import numpy as np

import kiln
from bench.arrays import Array, checked_error
from bench.errors import BenchmarkError
from bench.programs import BUILD, ROOT, output_of
from bench.session import Session
from bench.table import Table, count, figure

MODEL_PATH = "/v2/models/served"
REQUESTS = 8
SECONDS_IN_A_ROUND = 50


@dataclass
class Server:
    pid: int
    address: str
    file: Path
    version: int = 1

    def call(self, path: str, body: str | None = None) -> str:
        with closing(HTTPConnection(self.address)) as connection:
            connection.request("POST" if body else "GET", path, body)
            return connection.getresponse().read().decode()

    def replace(self, odd: Path, even: Path) -> None:
        self.version += 1
        Path(shutil.copy(odd if self.version % 2 else even, self.file.with_suffix(".new"))).replace(self.file)
        if json.loads(self.call(MODEL_PATH))["versions"] != [str(self.version)]:
            raise BenchmarkError(f"version {self.version} has not been loaded")

    def resident_mib(self) -> float:
        return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1024


@contextmanager
def serving(file: Path) -> Iterator[Server]:
    command = [str(BUILD / "bin/kiln-server"), str(file), "--port=0", "--threads=1", "--queue=4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout
            yield Server(process.pid, process.stdout.readline().strip().rpartition("/")[2], file)
        finally:
            process.terminate()


def checked_outputs(answer: str, expected: Array) -> str:
    """Their text, which every later answer must repeat."""
    (output,) = json.loads(answer)["outputs"]
    checked_error("The server", np.reshape(output["data"], output["shape"]), expected)
    return answer.partition('"outputs":')[2].removesuffix("}")


def server(session: Session) -> Iterator[Table]:
    """The example server under wrk, while its file is replaced twice a second."""
    from bench.runtimes import onnxruntime

    workload, folder = session.workload("mlp"), session.scratch
    ((name, x),) = workload.inputs.items()
    odd, even = session.compile(workload.model, name="odd"), folder / "even.kiln"
    program = kiln.capture(workload.model)
    kiln.compile(lambda **given: -program(*given.values()), {name: x}).save(even)
    reference = onnxruntime.load(workload.model, 1)

    with serving(Path(shutil.copy(odd, folder / "served.kiln"))) as running, ThreadPoolExecutor() as pool:
        for number in range(1, REQUESTS + 1):
            given = np.roll(x, number)
            tensor = {"name": name, "datatype": "FP32", "shape": x.shape, "data": given.ravel().tolist()}
            body = json.dumps({"id": str(number), "inputs": [tensor]})
            (folder / f"{number}.json").write_text(body)
            for parity, sign in (("odd", 1), ("even", -1)):
                answer = running.call(f"{MODEL_PATH}/infer", body)
                (folder / f"{number}.{parity}").write_text(
                    checked_outputs(answer, sign * reference({name: given}))
                )
                running.replace(odd, even)

        seconds, first_version, resident = session.rounds * SECONDS_IN_A_ROUND, running.version, []
        options = ["--threads=1", "--connections=32", f"--duration={seconds}s", "--timeout=30s"]
        url = f"http://{running.address}{MODEL_PATH}/infer"
        script = ["--script", str(ROOT / "bench/server_load.lua"), url, "--", str(folder), str(REQUESTS)]
        load = pool.submit(output_of, "wrk", *options, *script)
        while not load.done():
            running.replace(odd, even)
            time.sleep(0.5)
            resident.append(running.resident_mib())

    counts = json.loads(load.result().splitlines()[-1])
    tenth = len(resident) // 10
    counted = ("Seconds", "Reloads", "Right answers", "Wrong", "Told 429", "Lost")
    measured = ("p99 ms", "MiB, second tenth", "MiB, last tenth")
    table = Table(
        "The server under 32 connections, with reloads",
        {**dict.fromkeys(counted, count), **dict.fromkeys(measured, figure)},
    )
    table.add(
        seconds,
        running.version - first_version,
        *(counts[key] for key in ("right", "wrong", "refused", "lost", "p99_ms")),
        median(resident[tenth : 2 * tenth]),
        median(resident[-tenth:]),
    )
    yield table
    if counts["wrong"] or counts["lost"]:
        raise BenchmarkError("the server has answered wrongly, or lost requests")

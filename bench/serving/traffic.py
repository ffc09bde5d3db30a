"""Good, bad and cancelled requests on both protocols, while models are replaced. Each answer is checked."""

import json
import random
import shutil
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient.utils import InferenceServerException

import kiln
from bench.arrays import Arrays
from bench.errors import BenchmarkError
from bench.serving import models
from bench.serving.generation import EVENTS
from bench.serving.process import TRITON, Server, triton_inputs
from bench.table import MIB

CLIENTS, SLOTS, TOKENS = 8, 3, 12
SECONDS_BETWEEN_RELOADS = 0.25
SCALES = (100, 1)
"""Each model has two files, which even and odd versions take."""


def expect(is_right: bool, what: object) -> None:
    if not is_right:
        raise BenchmarkError(f"a wrong answer: {what}")


class Deployment:
    """The files that are served: `sum` by name, and the others in a repository."""

    def __init__(self, folder: Path) -> None:
        self.repository, self.named_file, self.version = folder / "models", folder / "sum.kiln", 0
        self.sums = [models.summing(folder / f"sum{scale}.kiln", scale) for scale in SCALES]
        self.files = {
            "rows": [models.looking_up(folder / f"rows{scale}.kiln", scale) for scale in SCALES],
            "chat": [
                models.language_model(folder / f"chat{odd}.kiln", SLOTS, is_flipped=bool(odd))
                for odd in (0, 1)
            ],
        }
        models.place(self.files["rows"][1], self.repository / "spare/1/model.kiln")
        lengths = [1, 2, 5, 17, 40, 150, 300]
        self.prompts = [
            np.random.default_rng(n).integers(0, models.LLAMA.vocabulary, n).tolist() for n in lengths
        ]
        self.continuations = [
            [models.greedy_tokens(model, prompt, TOKENS) for prompt in self.prompts]
            for model in map(kiln.load, self.files["chat"])
        ]
        self.advance()

    def advance(self) -> None:
        self.version += 1
        models.place(self.sums[self.version % 2], self.named_file)
        for name, files in self.files.items():
            models.place(files[self.version % 2], self.repository / name / str(self.version) / "model.kiln")
            shutil.rmtree(self.repository / name / str(self.version - 2), ignore_errors=True)


class Client:
    """Each of its methods that begins with `ask` is one kind of traffic."""

    def __init__(self, server: Server, deployment: Deployment, protocol: str, triton: Any, seed: int) -> None:  # noqa: ANN401
        self.server, self.deployment, self.protocol, self.triton = server, deployment, protocol, triton
        self.random = random.Random(seed)

    def infer(self, model: str, arrays: Arrays, output: str, **options: object) -> tuple[int, Any]:
        """The version and the output, after checking that the answer is to this request."""
        request_id = self.random.randbytes(8).hex()
        result = self.triton.infer(
            model, triton_inputs(self.protocol, arrays), request_id=request_id, **options
        )
        response = result.get_response(as_json=True) if self.protocol == "grpc" else result.get_response()
        expect(response["id"] == request_id, response)
        return int(response["model_version"]), result.as_numpy(output)

    def fail(self, cause: str, model: str, arrays: Arrays, **options: object) -> None:
        try:
            answer = self.infer(model, arrays, "", **options)
        except InferenceServerException as error:
            return expect(cause in error.message(), error)
        expect(False, answer)

    def rows(self, delay: int = 1000) -> Arrays:
        draw = np.random.default_rng(self.random.getrandbits(32))
        count, width = draw.integers(1, 4), draw.choice([3, 3, 3, 20_000])
        x, at = (
            draw.integers(-(10**9), 10**9, (count, width), np.int32),
            draw.integers(0, models.TABLE_ROWS, count, np.int32),
        )
        return {"x": x, "at": at, "delay": np.array(delay, np.int32)}

    def check_rows(self, model: str) -> None:
        inputs = self.rows()
        version, y = self.infer(model, inputs, "y")
        expect(np.array_equal(y, inputs["x"] + SCALES[version % 2] * inputs["at"][:, None]), y)

    def ask_rows(self) -> None:
        for _ in range(8):
            self.check_rows("rows")

    def ask_beyond_the_table(self) -> None:
        inputs = self.rows()
        inputs["at"][-1] = wrong = self.random.randrange(1000, 10**9)
        self.fail(str(wrong), "rows", inputs)

    def ask_with_a_wrong_shape(self) -> None:
        self.fail("input 'at'", "rows", self.rows() | {"at": np.zeros(9, np.int32)})

    def ask_nonsense(self) -> None:
        expect(self.server.call("/v2/models/rows/infer", self.random.randbytes(50))[0] == 400, "to nonsense")
        with socket.create_connection(self.server.endpoint(self.protocol)) as stranger:
            stranger.sendall(self.random.randbytes(200))

    def ask_for_too_long(self) -> None:
        self.fail("timed out", "rows", self.rows(models.ENDLESS), timeout=5000)

    def ask_and_leave(self) -> None:
        inputs = triton_inputs(self.protocol, self.rows(models.ENDLESS))
        if self.protocol == "grpc":
            call = self.triton.async_infer("rows", inputs, lambda **_: None)
            time.sleep(0.005)
            call.cancel()
            return
        body, length = TRITON["http"].InferenceServerClient.generate_request_body(inputs)
        head = f"POST /v2/models/rows/infer HTTP/1.1\r\nContent-Length: {len(body)}\r\n"
        head += f"Inference-Header-Content-Length: {length}\r\n\r\n"
        with socket.create_connection(self.server.endpoint()) as leaver:
            leaver.sendall(head.encode() + self.random.choice([body, body[:-1]]))
            time.sleep(0.005)

    def ask_a_model_that_comes_and_goes(self) -> None:
        self.random.choice([self.triton.load_model, self.triton.unload_model])("spare")
        try:
            self.check_rows("spare")
        except InferenceServerException as error:
            expect("is not loaded" in error.message() or "there is no model" in error.message(), error)

    def ask_a_sequence(self) -> None:
        sequence, digits, seen = self.random.randbytes(8).hex(), self.random.choices(range(10), k=5), []
        for step, digit in enumerate(digits):
            inputs = {"x": np.array(digit, np.int32), "delay": np.array(0, np.int32)}
            flags = {"sequence_start": step == 0, "sequence_end": step == len(digits) - 1}
            if step == 2:
                self.fail(
                    "timed out",
                    "sum",
                    inputs | {"delay": np.array(models.ENDLESS, np.int32)},
                    sequence_id=sequence,
                    timeout=2000,
                )
            seen.append(self.infer("sum", inputs, "total", sequence_id=sequence, **flags))
        version = seen[0][0]
        expect(seen == [(version, total) for total in np.cumsum(digits) * SCALES[version % 2]], seen)

    def ask_for_tokens(self) -> None:
        number, leaves = self.random.randrange(len(self.deployment.prompts)), self.random.random() < 0.3
        asked = EVENTS[self.protocol](
            self.server, "chat", self.deployment.prompts[number], max_tokens=1000 if leaves else TOKENS
        )
        with closing(asked):
            events = list(islice(asked, TOKENS))
        expect(len(events) == TOKENS and all("output_ids" in event for event in events), json.dumps(events))
        expected = self.deployment.continuations[int(events[0]["model_version"]) % 2][number]
        expect([event["output_ids"][0] for event in events[: len(expected)]] == expected, events)


@dataclass
class Outcome:
    actions: Counter[str]
    faults: list[str]
    calls: float
    loads: float
    resident_mib: list[float]


def act_until(end: float, server: Server, deployment: Deployment, seed: int, outcome: Outcome) -> None:
    protocol = ("http", "grpc")[seed % 2]
    with server.client(protocol) as triton:
        client = Client(server, deployment, protocol, triton, seed)
        while time.monotonic() < end:
            name = client.random.choice([name for name in vars(Client) if name.startswith("ask")])
            outcome.actions[name] += 1
            try:
                getattr(client, name)()
            except Exception as error:
                outcome.faults.append(f"{protocol} {name}: {error!r}"[:1000])


def mixed_traffic(folder: Path, seconds: float) -> Outcome:
    deployment, outcome = Deployment(folder), Outcome(Counter(), [], 0, 0, [])
    options = [f"--repository={deployment.repository}", "--allow-loading", "--poll=0.1"]
    with Server(deployment.named_file, *options) as server, ThreadPoolExecutor(CLIENTS) as pool:
        end = time.monotonic() + seconds
        clients = [pool.submit(act_until, end, server, deployment, seed, outcome) for seed in range(CLIENTS)]
        while not all(client.done() for client in clients):
            time.sleep(SECONDS_BETWEEN_RELOADS)
            deployment.advance()
            # The version of a named file counts its loads, so each file must be loaded before the next comes.
            expect(server.call("/v2/models/sum")[1]["versions"] == [str(deployment.version)], "to a reload")
            outcome.resident_mib.append(server.metric("process_resident_memory_bytes") / MIB)
        for client in clients:
            client.result()
        for gauge in ("kiln_waiting_requests", "kiln_open_sequences", "kiln_busy_slots", "kiln_grpc_calls"):
            server.wait_for(gauge, 0)
        outcome.calls, outcome.loads = server.metric("kiln_calls_total"), server.metric("kiln_loads_total")
    return outcome

"""Clients of the server's generation."""

import json
import queue
from collections.abc import Generator
from typing import Any

import numpy as np
from tritonclient.utils import InferenceServerException

from bench.serving.process import PATIENCE_SECONDS, Json, Server, triton_inputs


def rest_events(server: Server, model: str, prompt: list[int], **parameters: object) -> Generator[Json]:
    """Closing it hangs up."""
    with server.connection() as connection:
        body = json.dumps({"input_ids": prompt, "parameters": parameters})
        connection.request("POST", f"/v2/models/{model}/generate_stream", body)
        with connection.getresponse() as response:
            yield from (json.loads(line.removeprefix(b"data: ")) for line in response if line.strip())


def grpc_events(server: Server, model: str, prompt: list[int], **parameters: object) -> Generator[Json]:
    """The same, in the form of the REST call's events."""
    arrivals: queue.Queue[tuple[Any, InferenceServerException | None]] = queue.Queue()
    with server.client("grpc") as client:
        client.start_stream(lambda result, error: arrivals.put((result, error)))
        try:
            inputs = triton_inputs("grpc", {"input_ids": np.array(prompt, np.int64)})
            client.async_stream_infer(
                f"{model}:generate", inputs, parameters=parameters, enable_empty_final_response=True
            )
            is_last = False
            while not is_last:
                result, error = arrivals.get(timeout=PATIENCE_SECONDS)
                if error:
                    yield {"error": error.message()}
                    return
                response = result.get_response()
                is_last = response.parameters["triton_final_response"].bool_param
                event = {
                    "model_version": response.model_version,
                    "output_ids": result.as_numpy("output_ids").tolist(),
                }
                yield event | (
                    {"finish_reason": response.parameters["finish_reason"].string_param} if is_last else {}
                )
        finally:
            client.stop_stream(cancel_requests=True)


EVENTS = {"http": rest_events, "grpc": grpc_events}

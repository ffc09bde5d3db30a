"""Small models, and requests to them."""

import json
import time
from contextlib import contextmanager

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

import kiln
from bench.serving.models import ENDLESS
from bench.serving.process import PATIENCE_SECONDS, triton_inputs

GRPC_CODES = {
    400: "INVALID_ARGUMENT",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    413: "RESOURCE_EXHAUSTED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def saved(path, function, *examples):
    path.parent.mkdir(parents=True, exist_ok=True)
    kiln.compile(function, examples, target="host").save(path)
    return path


def adding(path, amount):
    return saved(path, lambda x: x + amount, kiln.TensorSpec("int32", ("n", 2)))


def tensor(data, shape=(1, 2), datatype="INT32", name="x"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


def infer(server, protocol, model, arrays, **options):
    with server.client(protocol) as client:
        return client.infer(model, triton_inputs(protocol, arrays), **options)


def as_json(protocol, function, *arguments):
    return function(*arguments, **({"as_json": True} if protocol == "grpc" else {}))


@contextmanager
def refused(status, message):
    with pytest.raises(InferenceServerException, match=message) as caught:
        yield
    assert caught.value.status() in (str(status), f"StatusCode.{GRPC_CODES[status]}")


def rows_of(at, width=2, delay=0):
    """Inputs for `looking_up`."""
    x = np.arange(len(at) * width, dtype="int32").reshape(len(at), width) + 1000 * at[0]
    return {"x": x, "at": np.array(at, "int32"), "delay": np.array(delay, "int32")}


def as_body(arrays):
    datatypes = {"int32": "INT32", "int64": "INT64", "float32": "FP32"}
    return {
        "inputs": [
            tensor(x.ravel().tolist(), x.shape, datatypes[x.dtype.name], name) for name, x in arrays.items()
        ]
    }


@contextmanager
def occupied(server, model="rows", arrays=None):
    """Keeps one of the model's contexts busy, with a request whose client leaves in the end."""
    with server.connection() as connection:
        connection.request(
            "POST", f"/v2/models/{model}/infer", json.dumps(as_body(arrays or rows_of([0], delay=ENDLESS)))
        )
        server.wait_for("kiln_runs", 1)
        yield connection


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def log_of(server):
    server.stop()
    return [json.loads(line) for line in server.log_text().splitlines()]

"""gRPC behaves as REST does, with Triton's client and with messages made by hand."""

import queue
import threading
from contextlib import contextmanager

import grpc
import numpy as np
import onnxruntime
import pytest
from tritonclient.grpc import InferRequestedOutput, service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import kiln
from bench.serving.models import ENDLESS
from bench.serving.process import triton_inputs
from tests.server.calls import adding, infer, occupied, refused, rows_of, saved

SERVICE = "/inference.GRPCInferenceService/"
POINTS = np.random.default_rng(0).normal(size=(5000, 2)).astype(np.float32)


@contextmanager
def channel_to(server):
    with grpc.insecure_channel(server.addresses["grpc"]) as channel:
        yield channel


def send(server, message, path=SERVICE + "ModelInfer", **options):
    """The answer's bytes, or else the code and the message."""
    with channel_to(server) as channel:
        try:
            return channel.unary_unary(path)(
                message if isinstance(message, bytes) else message.SerializeToString(), **options
            )
        except grpc.RpcError as error:
            return error.code().name, error.details()


def request_for(raw=(), outputs=(), **tensor):
    given = {"name": "x", "datatype": "INT32", "shape": [1, 2]} | tensor
    return service_pb2.ModelInferRequest(
        model_name="m", inputs=[given], raw_input_contents=raw, outputs=outputs
    )


def test_health_metadata_and_configuration(serve, spirals):
    server = serve(spirals)
    assert server.addresses["grpc"].startswith("127.0.0.1:")
    with server.client("grpc") as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("spirals") and client.is_model_ready("spirals", "1")
        assert not client.is_model_ready("spirals", "2") and not client.is_model_ready("other")
        assert client.get_server_metadata(as_json=True) == server.call("/v2")[1]
        metadata = client.get_model_metadata("spirals")
        assert (metadata.name, metadata.versions, metadata.platform) == ("spirals", ["1"], "kiln")
        assert [(x.name, x.datatype, x.shape) for x in [*metadata.inputs, *metadata.outputs]] == [
            ("points", "FP32", [-1, 2]),
            ("probabilities", "FP32", [-1, 3]),
        ]
        with refused(404, "there is no model 'other'"):
            client.get_model_metadata("other")
        with pytest.raises(InferenceServerException, match="UNIMPLEMENTED"):
            client.get_system_shared_memory_status()
    assert send(server, b"", "/grpc.health.v1.Health/Check") == b"\x08\x01"


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("count", [5, 5000])
def test_it_answers_as_onnx_runtime_does(serve, spirals, root, compression, count):
    inputs = {"points": POINTS[:count].round()}
    (expected,) = onnxruntime.InferenceSession(root / "examples/spirals.onnx").run(None, inputs)
    outputs = [InferRequestedOutput("probabilities")]
    result = infer(
        serve(spirals),
        "grpc",
        "spirals",
        inputs,
        outputs=outputs,
        request_id="höhe",
        compression_algorithm=compression,
    )
    assert (result.get_response().id, result.get_response().model_version) == ("höhe", "1")
    np.testing.assert_allclose(result.as_numpy("probabilities"), expected, atol=1e-5)


def test_every_element_type_crosses_exactly_as_bytes_and_as_numbers(serve, tmp_path):
    fields = {
        f"{sign}int{bits}": f"{sign}int{bits if bits == 64 else ''}"
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    }
    arrays = {name: np.array([np.iinfo(name).min, 1, np.iinfo(name).max], name) for name in fields}
    fields |= {"float32": "fp32", "float64": "fp64", "bool": "bool"}
    arrays |= {name: np.array([-np.inf, 0.1, 0], name) for name in ("float32", "float64", "bool")}
    server = serve(saved(tmp_path / "m.kiln", lambda x: {name: x[name][::-1] for name in x}, arrays))

    raw = infer(server, "grpc", "m", {f"x_{name}": array for name, array in arrays.items()})
    for name, array in arrays.items():
        np.testing.assert_array_equal(raw.as_numpy(name), array[::-1], strict=True)
    inputs = [
        {
            "name": f"x_{name}",
            "datatype": np_to_triton_dtype(x.dtype),
            "shape": [3],
            "contents": {f"{fields[name]}_contents": x.tolist()},
        }
        for name, x in arrays.items()
    ]
    answer = send(server, service_pb2.ModelInferRequest(model_name="m", inputs=inputs))
    assert service_pb2.ModelInferResponse.FromString(answer) == raw.get_response()


def test_a_bad_request_is_told_its_cause(serve, tmp_path):
    server, good = serve(adding(tmp_path / "m.kiln", 1)), {"contents": {"int_contents": [1, 2]}}
    for message, cause in [
        (b"\x2a\x7f", "not a valid protocol buffer"),
        (b"\x0a\x01\xff", "not UTF-8"),
        (b"\x1f\x8b\x08", "cannot be decompressed"),
        (b"\x0a\x01m", "input 'x' is missing"),
        (b"\x0a\x01m" + b"\x2a\x00" * 20_000, "at most 16384 inputs"),
        (request_for(), "expected 2 elements, got 0"),
        (request_for(contents={"int_contents": [1, 2, 3]}), "expected 2 elements, got 3"),
        (
            request_for(datatype="INT8", contents={"int_contents": [1, 200]}),
            "expected a value of INT8, got 200",
        ),
        (request_for([bytes(7)]), "expected 2 elements, got 7 bytes"),
        (request_for([bytes(8)] * 2), "raw contents for 2"),
        (request_for([bytes(8)], **good), "has raw contents too"),
        (request_for([bytes(8)], datatype="FP32"), "expected INT32, got FP32"),
        (request_for(datatype="BYTES"), "no model takes the datatype 'BYTES'"),
        (request_for(datatype="FP16"), "FP16 can only be sent as binary data"),
        (request_for(shape=[-1, -2], **good), "is impossible"),
        (request_for(shape=[1] * 100), "at most 64 axes"),
        (request_for(name="x\0y", **good), "a name has a NUL"),
        (request_for(name="é" * 30_000, **good), "no input is named 'ééé"),
        (request_for(outputs=[{"name": "y"}], **good), "no output is named 'y'"),
        (request_for(parameters={"shared_memory_region": {"string_param": "a"}}), "not supported"),
    ]:
        code, details = send(server, message)
        assert (code, cause in details) == ("INVALID_ARGUMENT", True), details
    assert send(server, b"", "/other.Service/Method") == (
        "UNIMPLEMENTED",
        "cannot answer /other.Service/Method",
    )


def test_the_size_limit_holds_however_a_message_comes(serve, tmp_path):
    server = serve(adding(tmp_path / "m.kiln", 1), "--max-request-size=10kB")
    for compression in None, "gzip":
        assert (
            infer(server, "grpc", "m", {"x": np.zeros((1000, 2), "int32")}, compression_algorithm=compression)
            .as_numpy("output")
            .all()
        )
        with refused(413, "at most 10000 bytes"):
            infer(
                server, "grpc", "m", {"x": np.zeros((100_000, 2), "int32")}, compression_algorithm=compression
            )


def test_a_stream_keeps_the_order_of_a_sequence_and_outlives_an_error(serve, sums):
    arrivals, digits = queue.Queue(), [1, 2, 99, *range(10)] * 5
    with serve(sums[1]).client("grpc") as client:
        client.start_stream(
            lambda result, error: arrivals.put(error.message() if error else result.as_numpy("total").item())
        )
        for step, digit in enumerate(digits):
            inputs = triton_inputs("grpc", {"x": np.array(digit, "int32"), "delay": np.array(1000, "int32")})
            client.async_stream_infer("times1", inputs, sequence_id=7, sequence_start=step == 0)
        client.stop_stream()
    answers = [arrivals.get_nowait() for _ in digits]
    assert [each for each in answers if isinstance(each, int)] == np.cumsum(
        [x for x in digits if x != 99]
    ).tolist()
    assert sum(isinstance(each, str) for each in answers) == digits.count(99)


def test_a_full_queue_and_both_kinds_of_deadline(serve, rows):
    server = serve(rows, "--contexts=1", "--queue=0")
    with refused(504, "timed out while it ran"):
        infer(server, "grpc", "rows", rows_of([1], delay=ENDLESS), timeout=10_000)
    with refused(504, "Deadline"):
        infer(server, "grpc", "rows", rows_of([1], delay=ENDLESS), client_timeout=0.5)
    server.wait_for("kiln_request_failures_total", 1, status="499")
    with occupied(server), refused(429, "queue is full"):
        infer(server, "grpc", "rows", rows_of([1]))


def test_a_call_whose_message_never_comes_loses_its_place(serve, tmp_path):
    server, is_over = (
        serve(adding(tmp_path / "m.kiln", 1), "--connections=1", "--transfer-timeout=1"),
        threading.Event(),
    )
    with channel_to(server) as channel, server.client("grpc") as client:
        silent = channel.stream_unary(SERVICE + "ModelInfer").future(iter(is_over.wait, True))
        server.wait_for("kiln_grpc_calls", 1)
        assert client.is_server_ready() and not silent.done()
        assert infer(server, "grpc", "m", {"x": np.ones((1, 2), "int32")}).as_numpy("output").tolist() == [
            [2, 2]
        ]
        assert (silent.code().name, silent.details()) == (
            "DEADLINE_EXCEEDED",
            "the request has not arrived in time",
        )
        is_over.set()


def test_an_answer_that_is_never_taken_is_dropped(serve, tmp_path):
    outer = saved(tmp_path / "m.kiln", lambda x: x[:, None] * x, kiln.TensorSpec("int32", ("n",)))
    server, is_over = serve(outer, "--transfer-timeout=1"), threading.Event()
    message = request_for([bytes(4 * 3000)], shape=[3000]).SerializeToString()

    def messages():
        yield from [message] * 2
        is_over.wait()

    with channel_to(server) as channel:
        answers = channel.stream_stream(SERVICE + "ModelStreamInfer")(messages())
        server.wait_for("kiln_requests_total", 2)
        server.wait_for("kiln_grpc_calls", 0)
        assert server.metric("kiln_dropped_answers_total") == 1
        is_over.set()
        with pytest.raises(grpc.RpcError):
            list(answers)

"""The REST calls, with Triton's client and with plain HTTP."""

import gzip
import json
import os
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import brotli
import numpy as np
import onnx
import onnxruntime
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import kiln
from bench.serving.process import PROGRAM
from kiln import ops
from tests.server.calls import adding, saved, tensor

POINTS = np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)


def given(name, array, binary):
    return triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
        array, binary
    )


def test_health_and_metadata(serve, spirals):
    server = serve(spirals)
    assert server.addresses["http"].startswith("127.0.0.1:")
    with server.client() as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("spirals") and client.is_model_ready("spirals", "1")
        assert not client.is_model_ready("spirals", "2") and not client.is_model_ready("other")
        assert client.get_server_metadata()["extensions"] == [
            "binary_tensor_data",
            "generate",
            "model_configuration",
            "model_repository",
            "sequence",
            "sequence(string_id)",
            "statistics",
        ]
        assert client.get_model_metadata("spirals") == {
            "name": "spirals",
            "versions": ["1"],
            "platform": "kiln",
            "inputs": [{"name": "points", "datatype": "FP32", "shape": [-1, 2]}],
            "outputs": [{"name": "probabilities", "datatype": "FP32", "shape": [-1, 3]}],
        }
        with pytest.raises(InferenceServerException, match="there is no model 'other'"):
            client.get_model_metadata("other")


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_it_answers_as_onnx_runtime_does(serve, spirals, root, binary, compression):
    (expected,) = onnxruntime.InferenceSession(root / "examples/spirals.onnx").run(None, {"points": POINTS})
    with serve(spirals).client() as client:
        result = client.infer(
            "spirals",
            [given("points", POINTS, binary)],
            outputs=[triton.InferRequestedOutput("probabilities", binary)],
            request_id="first",
            request_compression_algorithm=compression,
        )
    assert result.get_response()["id"] == "first"
    np.testing.assert_allclose(result.as_numpy("probabilities"), expected, atol=1e-5)


def test_every_element_type_crosses_exactly(serve, tmp_path):
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    arrays = {name: np.array([np.iinfo(name).min, 1, np.iinfo(name).max], name) for name in integers}
    arrays |= {
        name: np.array([np.finfo(name).min, 0.1, np.finfo(name).tiny], name)
        for name in ("float16", "float32", "float64")
    }
    arrays["bool"] = np.array([True, True, False])
    path = saved(tmp_path / "flip.kiln", lambda x: {name: x[name][::-1] for name in x}, arrays)
    with serve(path).client() as client:
        for binary in (False, True):
            inputs = [
                given(f"x_{name}", array, binary or name == "float16") for name, array in arrays.items()
            ]
            outputs = [triton.InferRequestedOutput(name, binary or name == "float16") for name in arrays]
            result = client.infer("flip", inputs, outputs=outputs)
            for name, array in arrays.items():
                np.testing.assert_array_equal(result.as_numpy(name), array[::-1], strict=True)
        assert client.infer("flip", inputs).as_numpy("bool").tolist() == [False, True, True]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_infinities_and_nan_cross_json(serve, tmp_path, dtype):
    x = np.array([1, np.inf, np.nan, -np.inf, 2, np.inf], dtype)
    server = serve(saved(tmp_path / "m.kiln", lambda x: {"null": -x, "NaN": x}, x))
    with server.client() as client:
        outputs = [triton.InferRequestedOutput(name, binary_data=False) for name in ("null", "NaN")]
        result = client.infer("m", [given("x", x, False)], outputs=outputs, request_id='\\" NaN, Infinity\\')
    np.testing.assert_array_equal(result.as_numpy("null"), -x, strict=True)
    np.testing.assert_array_equal(result.as_numpy("NaN"), x, strict=True)
    assert result.get_response()["id"] == '\\" NaN, Infinity\\'

    request = json.dumps({"inputs": [tensor("?", (6,), np_to_triton_dtype(x.dtype))]})
    answer = server.call("/v2/models/m/infer", request.replace('"?"', '[1,Inf,-NaN,-Inf,2,"Infinity"]'))[1]
    np.testing.assert_array_equal(answer["outputs"][1]["data"], x)
    for word in "Infinit", "NaNs", "1NaN", "--Inf", "null", '"nan"', "1e999":
        assert server.call("/v2/models/m/infer", request.replace('"?"', f"[1,2,3,4,5,{word}]"))[0] == 400


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_any_float_crosses_json_bit_for_bit(serve, tmp_path, dtype):
    x = np.frombuffer(np.random.default_rng(0).bytes(80_000), dtype)
    x = np.concatenate(
        [
            x[~np.isnan(x)],
            np.array([0, -0.0, 1, 1e20, 7.038531e-26, np.finfo(dtype).smallest_subnormal], dtype),
        ]
    )
    server = serve(saved(tmp_path / "m.kiln", lambda x: x, kiln.TensorSpec(dtype, ("n",))))
    given = tensor(x.tolist(), x.shape, np_to_triton_dtype(x.dtype))
    assert np.array(server.infer("m", given)[1]["outputs"][0]["data"], dtype).tobytes() == x.tobytes()
    request = json.dumps({"inputs": [given | {"shape": [4], "data": "?"}]}, indent=2).replace("\n", "\r\n")
    request = request.replace('"?"', "[ 100000000000000000000000,\t1e-999 ,\r\n-0, 2.5E+1 ]")
    answer = server.call("/v2/models/m/infer", request.encode("utf-8-sig"))[1]
    assert (
        np.array(answer["outputs"][0]["data"], dtype).tobytes()
        == np.array([1e23, 0, -0.0, 25], dtype).tobytes()
    )


def test_mangled_json_is_answered_and_strings_stay_as_they_are(serve, tmp_path):
    server, random = serve(adding(tmp_path / "m.kiln", 1)), np.random.default_rng(0)
    pieces = ["NaN", "Infinity", "Inf", "-", "N", "I", '"', "\\", "[", "]", ",", " "]
    for _ in range(300):
        text = "".join(random.choice(pieces, random.integers(6)))
        assert server.call("/v2/models/m/infer", text)[0] == 400
        request = {"id": text, "inputs": [tensor([1, 2])], "unused": [np.nan, text, -np.inf]}
        assert server.call("/v2/models/m/infer", request)[1]["id"] == text


def test_files_are_served_under_their_names(serve, tmp_path):
    server = serve(adding(tmp_path / "one.kiln", 1), adding(tmp_path / "два числа.kiln", 2))
    assert server.infer("one", tensor([[1, 2], [3, 4]], (2, 2)))[1]["outputs"][0]["data"] == [2, 3, 4, 5]
    assert server.infer("one", tensor([], (0, 2)))[1]["outputs"][0]["shape"] == [0, 2]
    with server.client() as client:
        result = client.infer("два числа", [given("x", np.array([[1, 2]], "int32"), True)])
    assert result.as_numpy("output").tolist() == [[3, 4]]


def test_a_bad_request_is_told_its_cause(serve, tmp_path):
    server = serve(adding(tmp_path / "m.kiln", 1))
    binary = {"name": "x", "shape": [1, 2], "datatype": "INT32", "parameters": {"binary_data_size": 8}}
    good = [tensor([1, 2])]
    for body, message in [
        ("{", "not valid JSON"),
        ("[" * 100_000 + "]" * 100_000, "nested too deeply"),
        ("[]", "expected 'inputs'"),
        ({"inputs": []}, "input 'x' is missing"),
        ({"inputs": good * 2}, "input 'x' is given twice"),
        ({"inputs": [tensor([1, 2], name="x\0y")]}, "a name has a NUL"),
        ({"inputs": [tensor([1, 2], name="z")]}, "no input is named 'z'"),
        ({"inputs": [tensor([1, 2], datatype="FP32")]}, "expected INT32, got FP32"),
        ({"inputs": [tensor([1, 2, 3])]}, "expected 2 elements, got 3"),
        ({"inputs": [tensor([1, 2, 3], (1, 3))]}, "got i32[1, 3]"),
        ({"inputs": [tensor([1, 2], (2,))]}, "expected 2 axes, got 1"),
        ({"inputs": [tensor([[1], [2]])]}, "not nested as its shape is"),
        ({"inputs": [tensor([1, 2.5])]}, "expected a value of INT32, got 2.5"),
        ({"inputs": [tensor([1, 2**31])]}, "got 2147483648"),
        ({"inputs": [tensor([1, "2"])]}, "got string"),
        ({"inputs": [tensor([1, np.inf])]}, "expected a value of INT32, got Infinity"),
        ({"inputs": good, "parameters": {"sequence_id": -1}}, "expected 'sequence_id', as an unsigned"),
        ({"inputs": good, "parameters": {"sequence_id": "x" * 129}}, "at most 128 bytes"),
        ({"inputs": good, "parameters": {"sequence_start": True}}, "must name it with 'sequence_id'"),
        ({"inputs": [tensor([], (2**62, 4))]}, "is impossible"),
        ({"inputs": [tensor([1, 2], (-1, -2))]}, "is impossible"),
        ({"inputs": [binary]}, "ends within its binary data"),
        ({"inputs": good, "outputs": [{"name": "y"}]}, "no output is named 'y'"),
        (
            {"inputs": good, "outputs": [{"name": "output", "parameters": {"classification": 1}}]},
            "not supported",
        ),
    ]:
        status, answer = server.call("/v2/models/m/infer", body)
        assert (status, message in answer["error"]) == (400, True), answer
    assert server.call("/v2/models/m/infer", "{}", Inference_Header_Content_Length="3")[0] == 400
    assert server.call("/v2/models/m/infer", "", Content_Type="multipart/form-data; boundary=b")[0] == 415
    assert server.call("/v2/models/m/infer", "{}", Content_Encoding="zstd")[0] == 415
    assert server.call("/v2/models/m/versions/7/infer", {"inputs": good})[0] == 404
    assert server.call("/v1/nothing") == (404, {"error": "cannot answer GET /v1/nothing"})
    assert server.call("/v2/models/m", "{}", "PUT")[0] == 405
    assert server.call("/v2/models/m/infer") == (405, {"error": "an inference request must be a POST"})
    assert server.infer("m", *good)[1]["outputs"][0]["data"] == [2, 3]


def test_the_size_limit_holds_however_a_body_comes(serve, tmp_path):
    server = serve(adding(tmp_path / "m.kiln", 1), "--max-request-size=1.5 kB")
    fitting = json.dumps({"inputs": [tensor([1, 2])]}).ljust(1500).encode()
    with server.connection() as connection:
        for text, status in [(fitting + b" ", 413), (fitting, 200)]:
            for body, headers in [
                (text, {}),
                (iter([text]), {}),
                (gzip.compress(text), {"Content-Encoding": "gzip"}),
                (zlib.compress(text), {"Content-Encoding": "deflate"}),
                (brotli.compress(text), {"Content-Encoding": "br"}),
            ]:
                connection.request("POST", "/v2/models/m/infer", body, headers)
                response = connection.getresponse()
                assert response.status == status, response.read()
                response.read()


@pytest.fixture
def counting(tmp_path):
    """Counts to its input, which takes as long as a test likes."""

    def count(x):
        return ops.repeat(ops.to_size(x), lambda _, carried: carried[0] + 1, [x * 0])[0]

    return saved(tmp_path / "count.kiln", count, np.zeros((), "int32"))


def count_to(server, number):
    status, answer = server.infer("count", tensor([number], ()))
    assert status == 429 or answer["outputs"][0]["data"] == [number]
    return status


def test_a_full_queue_answers_429_and_finishes_the_rest(serve, counting):
    server = serve(counting, "--contexts=1", "--queue=2")
    with ThreadPoolExecutor(8) as pool:
        for trips in (2**power for power in range(20, 31)):
            statuses = sorted(pool.map(count_to, [server] * 8, [trips] * 8))
            if statuses.count(429) == 5:
                break
    assert statuses == [200] * 3 + [429] * 5
    assert count_to(server, 1) == 200


@pytest.fixture(scope="module")
def collapsing(tmp_path_factory):
    def collapse(x):
        return ops.while_loop(lambda carried: carried[0] != 0, lambda carried: carried[0] / 2, [x * x])[0]

    return saved(tmp_path_factory.mktemp("models") / "m.kiln", collapse, np.zeros((), "float32"))


def run_endlessly(server, **parameters):
    request = {"inputs": [tensor([1e30], (), "FP32")], "parameters": parameters}
    assert server.call("/v2/models/m/infer", request) == (
        504,
        {"error": "the request has timed out while it ran"},
    )


def test_a_request_that_takes_too_long_is_cancelled(serve, collapsing):
    for option, parameters in [("--timeout=1", {}), ("--timeout=1000", {"timeout": 10_000})]:
        server = serve(collapsing, "--contexts=1", option)
        run_endlessly(server, **parameters)
        assert server.infer("m", tensor([3], (), "FP32"))[1]["outputs"][0]["data"] == [0]


def test_each_request_is_cancelled_at_its_own_deadline(serve, collapsing):
    server = serve(collapsing, "--contexts=2")
    start = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        patient = pool.submit(run_endlessly, server, timeout=3_000_000)
        time.sleep(0.2)
        run_endlessly(server, timeout=200_000)
        assert not patient.done()
        patient.result()
    assert time.monotonic() - start >= 3


def test_reloading_drops_no_request(serve, tmp_path):
    path = adding(tmp_path / "m.kiln", 1)
    server = serve(path)
    seen = set()

    def ask_until_the_last_version():
        while "6" not in seen:
            status, answer = server.infer("m", tensor([10, 20]))
            version = int(answer["model_version"])
            assert (status, answer["outputs"][0]["data"]) == (200, [10 + version, 20 + version])
            seen.add(answer["model_version"])

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(ask_until_the_last_version) for _ in range(4)]
        try:
            for version in range(2, 7):
                adding(path, version)
                assert server.call("/v2/models/m")[1]["versions"] == [str(version)]
        finally:
            seen.add("6")
        for client in clients:
            client.result()


def test_a_bad_replacement_leaves_the_earlier_version(serve, tmp_path):
    path = adding(tmp_path / "m.kiln", 1)
    server = serve(path)
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-1])
    for replace in (lambda: (tmp_path / "cut").replace(path), path.unlink):
        replace()
        assert server.infer("m", tensor([1, 2]))[1]["outputs"][0]["data"] == [2, 3]
    adding(path, 5)
    assert server.infer("m", tensor([1, 2]))[1]["outputs"][0]["data"] == [6, 7]


def test_a_file_that_is_written_into_is_not_served_until_it_is_whole(serve, tmp_path):
    path, other = adding(tmp_path / "m.kiln", 1), adding(tmp_path / "other.kiln", 5)
    server = serve(path)
    path.write_bytes(other.read_bytes()[:100])
    assert server.infer("m", tensor([1, 2]))[0] == server.call("/v2/health/ready")[0] == 503
    path.write_bytes(other.read_bytes())
    assert server.infer("m", tensor([1, 2]))[1]["outputs"][0]["data"] == [6, 7]


def test_a_file_of_the_same_size_and_age_is_noticed(serve, tmp_path):
    path, other = adding(tmp_path / "m.kiln", 2), adding(tmp_path / "other.kiln", 5)
    server, before = serve(path), path.stat()
    path.write_bytes(other.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert server.infer("m", tensor([1, 2]))[1]["outputs"][0]["data"] == [6, 7]


def test_an_input_that_was_frozen_is_refused_by_name(serve, tmp_path):
    x = np.zeros((1, 2), "int32")
    kiln.compile(lambda x, y: x + y, (x, x), constants={"y": x}, target="host").save(tmp_path / "m.kiln")
    status, answer = serve(tmp_path / "m.kiln").infer("m", tensor([1, 2]), tensor([1, 2], name="y"))
    assert (status, "input 'y' was frozen" in answer["error"]) == (400, True)


def test_random_numbers_need_no_sequence_and_never_repeat(serve, tmp_path):
    header = '<ir_version: 10, opset_import: ["": 21]>'
    body = """g (float[4] x, int64 at) => (float[4] y)
        { r = RandomUniformLike(x) k = Gather(x, at) y = Add(r, k) }"""
    onnx.save(onnx.parser.parse_model(header + body), tmp_path / "m.onnx")
    kiln.compile(tmp_path / "m.onnx", target="host").save(tmp_path / "m.kiln")
    server = serve(tmp_path / "m.kiln", "--contexts=4")

    def draw(at):
        status, answer = server.infer("m", tensor([0] * 4, (4,), "FP32"), tensor([at], (), "INT64", "at"))
        assert status == (200 if at < 4 else 400)
        return tuple(answer["outputs"][0]["data"]) if at < 4 else None

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(draw, [0, 1, 9, 2] * 50)) - {None}) == 150


def test_it_does_not_start_on_a_bad_file_or_a_taken_port(serve, spirals, root):
    port = str(serve(spirals).endpoint()[1])
    for arguments, message in [
        ([root / "examples/spirals.onnx"], "not a Kiln executable"),
        ([spirals, spirals], "two files would be served as 'spirals'"),
        ([spirals], f"cannot listen on 127.0.0.1:{port}: Address already in use"),
        ([spirals, "--port=0", f"--grpc-port={port}"], f"cannot listen on 127.0.0.1:{port}"),
    ]:
        command = [PROGRAM, *arguments, *([] if "--port=0" in arguments else ["--port", port])]
        result = subprocess.run(command, check=False, capture_output=True, text=True, timeout=60)
        assert (result.returncode, message in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize(
    "option", ["--timeout=nan", "--timeout=1e7", "--max-memory=nan", "--max-memory=1TBs", "--allow-loading"]
)
def test_a_bad_option_is_named(spirals, option):
    result = subprocess.run(
        [PROGRAM, spirals, option], check=False, capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, option.partition("=")[0] in result.stderr) == (2, True), result.stderr

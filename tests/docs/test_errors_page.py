"""Each message that docs/errors.md quotes comes from really making the mistake, with a tiny model."""

import ctypes
import os
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import kiln
import kiln.onnx
from bench.models.llama import Llama, write_gguf
from bench.serving import models
from bench.serving.process import Server
from kiln import ops
from tests.server.calls import as_body, occupied, rows_of, tensor

PAGE = (Path(__file__).parents[2] / "docs/errors.md").read_text()
# A message, and perhaps its HTTP status.
QUOTE = re.compile(r"\*\*`(.+?)`\*\*(?: \((\d+)\))?")
SECTIONS = dict(re.findall(r"^#+ (.*)\n((?:(?!#).*\n)*)", PAGE, re.M))

PRODUCT = "(float[batch, 64] x) => (float[batch, 64] y) { y = MatMul(x, w) }"
ROWS = np.ones((4, 64), np.float32)
VECTOR = kiln.TensorSpec("float32", ("n",))
LLAMA = Llama(layers=1, width=32, hidden=32, heads=2, key_heads=1, vocabulary=10)

# For each heading of the page, a function that yields messages.
MISTAKES = {}


def under(heading):
    return lambda function: MISTAKES.setdefault(heading, function)


def printed(*command, **environment):
    result = subprocess.run(
        command, check=False, capture_output=True, text=True, env=os.environ | environment, timeout=60
    )
    assert result.returncode == 1, result.stderr
    return result.stderr


def raised(kind, function, *arguments, **options):
    with pytest.raises(kind) as caught:
        function(*arguments, **options)
    return str(caught.value)


def not_compiled(model, *examples, **options):
    return raised(kiln.CompileError, kiln.compile, model, examples, **{"target": "host"} | options)


def compiled(model, *examples, **options):
    return kiln.compile(model, examples, **{"target": "host"} | options)


def written(name, contents):
    Path(name).write_bytes(contents)
    return name


def saved(name, model, *examples, **options):
    compiled(model, *examples, **options).save(name)
    return name


def onnx_file(graph, opset=18, **options):
    opsets = f'"": {opset}, "com.example": 1, "com.microsoft.nchwc": 1'
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{opsets}]> model {graph}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((64, 64), np.float32), "w"))
    onnx.save(model, "model.onnx", **options)
    return "model.onnx"


def gguf_file(**metadata):
    write_gguf(Path("model.gguf"), LLAMA.metadata() | metadata, LLAMA.tensors())
    return "model.gguf"


def of_the_next_version(contents):
    """See the header in docs/file-format.md."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    header = contents[:8] + bytes([contents[8] + 1]) + contents[9:56]
    return header + xxh3(header, len(header)).to_bytes(8, "little") + contents[64:]


@under("Reading the model")
def reading():
    yield not_compiled("absent.onnx")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"
    yield not_compiled(written("pointer.onnx", pointer.encode()))
    yield not_compiled(written("page.onnx", b"<!DOCTYPE html>\n<html></html>"))
    yield not_compiled(written("short.onnx", Path(onnx_file(PRODUCT)).read_bytes()[:5000]))
    yield not_compiled(written("model.safetensors", (2).to_bytes(8, "little") + b"{}"))
    yield not_compiled(gguf_file(**{"general.architecture": "bert"}))
    external = onnx_file(PRODUCT, save_as_external_data=True, location="model.onnx.data")
    yield not_compiled(Path(external).read_bytes())
    Path("model.onnx.data").unlink()
    yield not_compiled(external)
    torch = pytest.importorskip("torch")
    torch.save(torch.nn.Linear(2, 2).state_dict(), "model.pt")
    yield not_compiled("model.pt")


@under("ONNX models")
def importing_onnx():
    yield not_compiled(onnx_file(PRODUCT, opset=99))
    for graph in [
        "(float[2] x) => (float[2] y) { y = com.example.Unknown(x) }",
        "(float[2] x) => (float[2] y) { y = com.microsoft.nchwc.Conv(x, w) }",
        "(string[2] x) => (string[2] y) { y = Identity(x) }",
        "(float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum<keepdims = 0>(x, axes) }",
        "(float[] x) => (float[] y) { y = Relu(x) }",
    ]:
        yield not_compiled(onnx_file(graph))


@under("Options")
def choosing_options():
    model = onnx_file(PRODUCT)
    yield not_compiled(model, dims={"batch_size": 1})
    yield not_compiled(model, dims={"batch": (1, 8)}, memory_budget="1KiB")
    yield not_compiled(lambda x: ops.softmax(x[:, None] * x, 0) @ x, VECTOR, memory_budget="1MiB")
    yield not_compiled(model, max_error=1e-2)
    yield not_compiled(model, quantize="q4_K")
    yield not_compiled(ops.exp, VECTOR, dims={"n": 2**30}, target="vulkan")


@under("PyTorch modules")
def importing_pytorch():
    torch = pytest.importorskip("torch")
    x = torch.ones(4, 3)

    class Applying(torch.nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, x):
            return self.function(x)

    class Counting(torch.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    yield not_compiled(Applying(lambda x: x if x.sum() > 0 else -x), x)
    yield not_compiled(Applying(torch.linalg.svdvals), x)
    yield not_compiled(torch.nn.Dropout(), x)
    yield not_compiled(Applying(torch.sin), x, dims={"length": (1, 8)})
    yield not_compiled(Counting(), x)
    program = torch.export.export(
        Applying(torch.sin), (x,), dynamic_shapes=[{0: torch.export.Dim("n", max=8)}]
    )
    yield not_compiled(program, dims={"x_dim0": (1, 16)})


@under("Functions of Kiln's tensors")
def capturing():
    yield not_compiled(lambda x: x if ops.sum(x) > 0 else -x, VECTOR)
    yield not_compiled(lambda x: x if x.shape[0] > 4 else -x, VECTOR)
    yield not_compiled(lambda x: np.sin(x), VECTOR)
    torch = pytest.importorskip("torch")
    yield not_compiled(lambda x: torch.sin(x), VECTOR)


@under("Loading")
def loading():
    def not_loaded(path):
        return raised(kiln.LoadError, kiln.load, path)

    def not_run(target, **environment):
        subprocess.run(["kiln", "compile", model, "-o", "other.kiln", "--target", target], check=True)
        return printed("kiln-run", "other.kiln", **environment)

    model = onnx_file(PRODUCT)
    whole = Path(saved("model.kiln", model)).read_bytes()
    yield not_loaded(model)
    yield not_loaded(written("short.kiln", whole[:5000]))
    yield not_loaded(written("damaged.kiln", whole.replace(ROWS.tobytes(), (2 * ROWS).tobytes(), 1)))
    yield not_loaded(written("later.kiln", of_the_next_version(whole)))
    yield not_run("aarch64" if platform.machine() == "x86_64" else "x86-64-v2")
    yield not_run("host", KILN_TARGET="vulkan")
    yield not_run("vulkan", VK_DRIVER_FILES="absent.json", VK_ICD_FILENAMES="absent.json")
    yield not_run("vulkan", KILN_GPU="absent")
    yield raised(kiln.LoadError, compiled, lambda x: kiln.custom_op("absent", x, results=[x]), VECTOR)


@under("Wrong inputs")
def calling():
    def refused(function, *arguments, **inputs):
        return raised(kiln.InputError, function, *arguments, **inputs)

    model = compiled(onnx_file(PRODUCT), dims={"batch": (2, 4)})
    yield refused(model)
    yield refused(model, y=ROWS)
    yield refused(kiln.onnx.InferenceSession("model.onnx").run, None, {"y": ROWS})
    session = kiln.onnx.InferenceSession("model.onnx")
    yield refused(session.run, None, {"x": ROWS, "y": ROWS})
    yield refused(session.run, None, {"x": ROWS.astype(np.float64)})
    yield refused(compiled(lambda x: x + ops.constant(ROWS[0])[: x.shape[0]], VECTOR), ROWS.ravel())
    for x in ROWS.astype(np.float64), ROWS[:, :3], ROWS[:1], np.vstack([ROWS, ROWS]):
        yield refused(model, x)
    model.save("model.kiln")
    Path("in").mkdir()
    np.save("in/input.npy", ROWS)
    yield printed("kiln-run", "model.kiln", "--inputs", "in")
    yield refused(compiled(lambda a, b: a + b, VECTOR, VECTOR), [1, 2], [1, 2, 3])
    tiles = "(float[n] x) => (float[] y) { s = Constant<value_ints = [-1, 32]>() y = Reshape(x, s) }"
    yield refused(compiled(onnx_file(tiles)), [1, 2, 3])
    yield refused(compiled(onnx_file(PRODUCT.replace(" x)", " x, float[64, 64] w)"))), x=ROWS, w=ROWS)


@under("Failures during a run")
def running():
    for graph, value in [("float[64] y) { y = Gather(w, n) }", 70), ("int64 y) { y = Div(n, n) }", 0)]:
        yield raised(kiln.RunError, compiled(onnx_file(f"(int64 n) => ({graph}")), value)

    # No address space has room for this, however freely the system promises memory.
    np.save("n.npy", 2**55)
    counting = saved("counting.kiln", lambda n: ops.arange(ops.to_size(n)), np.array(1))
    yield printed("kiln-run", counting, "--input", "n=n.npy")
    outer = compiled(lambda x: x[:, None, None] * x[:, None] * x, VECTOR)
    yield raised(MemoryError, outer, np.ones(2**19, np.float32))

    # The loader copies a smaller file, and then does not mind.
    weights = np.arange(2**20, dtype=np.float32)
    mapped = kiln.load(saved("mapped.kiln", lambda x: x + weights, weights))
    contents = Path("mapped.kiln").read_bytes()
    written("mapped.kiln", contents.replace(weights.tobytes(), (-weights).tobytes()))
    yield raised(kiln.LoadError, mapped, weights)

    prefill = kiln.load(saved("chat.kiln", gguf_file(), dims={"context": 4})).entries["prefill"]
    prefill([1, 2, 3], 0)
    yield raised(kiln.RunError, prefill, [1, 2, 3], 3)
    torch = pytest.importorskip("torch")
    chat = kiln.transformers.load("chat.kiln")
    for tokens in [[1, 2, 3, 4, 5]], [[1], [2]]:
        yield raised(kiln.InputError, chat.generate, torch.tensor(tokens), max_new_tokens=1)


@under("The server")
def serving():
    def refusal(path, body):
        status, answer = server.call(path, body)
        return f"{answer['error']} ({status})"

    def inferring(model, body):
        return refusal(f"/v2/models/{model}/infer", body)

    def vector(length, data):
        return {"inputs": [tensor(data, [length], "FP32")]}

    Path("models/broken/1").mkdir(parents=True)
    written("models/broken/1/model.kiln", b"")
    files = [
        saved("outer.kiln", lambda x: x[:, None] * x, VECTOR),
        saved("chat.kiln", gguf_file(), dims={"context": 4}),
        models.looking_up(Path("rows.kiln"), 1),
        models.summing(Path("sums.kiln"), 1),
    ]
    limits = ["--contexts=1", "--queue=0", "--max-request-size=64KiB", "--max-request-memory=10MB"]
    with Server(*files, "--repository=models", *limits) as server:
        yield printed("kiln-server", "outer.kiln", f"--port={server.endpoint()[1]}")
        yield inferring("absent", vector(1, [1]))
        yield inferring("broken", vector(1, [1]))
        yield refusal("/v1/chat/completions", {})
        yield inferring("outer", vector(2, [1]))
        yield inferring("outer", vector(4000, [1] * 4000))
        yield inferring("outer", vector(30_000, [1] * 30_000))
        yield refusal("/v2/models/chat/generate", {"text_input": "A kiln is"})
        yield inferring("sums", as_body({"x": np.int32(1), "delay": np.int32(0)}))
        with occupied(server):
            yield inferring("rows", as_body(rows_of([0])))
        server.wait_for("kiln_runs", 0)
        endless = as_body(rows_of([0], delay=models.ENDLESS))
        yield inferring("rows", endless | {"parameters": {"timeout": 10_000}})


@pytest.mark.parametrize("heading", [heading for heading, text in SECTIONS.items() if QUOTE.search(text)])
def test_a_mistake_gives_each_quoted_message(heading, build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{build / 'bin'}:{os.environ['PATH']}")
    monkeypatch.delenv("KILN_TARGET", raising=False)
    messages = list(MISTAKES[heading]())
    for quote, status in QUOTE.findall(SECTIONS[heading]):
        pattern = ".+".join(map(re.escape, quote.split("..."))) + (rf".* \({status}\)$" if status else "")
        assert any(re.search(pattern, message) for message in messages), "\n".join([quote, *messages])


def test_no_message_is_passed_over():
    assert sum(len(QUOTE.findall(SECTIONS[heading])) for heading in MISTAKES) == PAGE.count("**`")

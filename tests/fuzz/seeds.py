"""Valid files of each format, for the fuzzers to start from. Each function yields the bytes of some."""

import io
import json
import struct
import subprocess
import tempfile
import warnings
import zipfile
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx.backend.test.case.node import collect_testcases

from bench.models.llama import Llama, write_gguf

ROOT = Path(__file__).resolve().parents[2]
RELEASES = ROOT / "tests/compatibility/releases"


def written(write):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "file"))
        return Path(folder, "file").read_bytes()


def optimise(*arguments):
    return subprocess.run(
        [ROOT / "build/bin/kiln", "opt", *arguments], check=True, capture_output=True
    ).stdout


def compiled(target):
    command = [ROOT / "build/bin/kiln", "compile", ROOT / "examples/spirals.onnx", "--no-cache", "--target"]
    return written(lambda file: subprocess.run([*command, target, "-o", file], check=True))


def executables():
    """One whole file, and the description of each."""
    files = [path.read_bytes() for path in sorted(RELEASES.glob("*/*.kiln"))]
    yield min(files, key=len)
    files += [compiled("vulkan"), compiled("host,vulkan")]
    yield from (file[64 : 64 + struct.unpack_from("<Q", file, 24)[0]] for file in files)


def captures():
    """As they were captured, and as kernels."""
    for path in sorted(RELEASES.glob("*/*.kir")):
        yield path.read_bytes()
        yield written(lambda file, path=path: optimise(path, "-o", file))


def texts():
    for path in sorted(RELEASES.glob("*/*.kir")):
        yield optimise(path, "--passes=none")
        yield optimise(path)
    yield b"""metadata "a key" = "text"
        dim %half = floordiv(n + 1, 2)
        graph(%x: f32[n,1]) {
          %nodes = constant value=i32[3,4] [0,0,-2,-2, 0,0,-1,-1, 0,0,-2,-1]
          %leaves = constant value=f32[2,1] [1, 2]
          %trees = constant value=i32[1,1,2] [0, 1]
          %all = forest %x, %nodes, %leaves, %trees
          %y = slice %all starts=[0,0,0] steps=[2,1,1] shape=[%half,1,1]
          return %y
        }"""


def options():
    yield b'{"dim": {"batch": [1, 8], "n": 3}, "target": ["x86-64-v3", "host"], "compress": true} // note'
    yield b'{"memory_budget": "1.5 GB", "scheduler": "look-ahead", "io-tiles": 2, "recompute": false}'
    yield b'{"stages": 2, "stage-option": ["0.fifo-depth=2", "1.scheduler=clustering"], "replicas": null}'
    yield b'{"quantize": "q4_K", "precision": "bf16", "exempt": ["head*"]}'
    yield b'{"max-error": 1e-2, "format": {"a": "int8", "b #2": "q4_K"}}'
    yield b'{"channels": {"a": {"scales": [-3], "centres": [7], "zero": 4}}}'
    yield (
        b'{"measured": {"bound": 0.01, "errors": {"y": 0.009}, "samples": 9, "held_out": 3, "speed": 2, '
        b'"has_faster_formats": true, "untested": 0, "fingerprint": "00", '
        b'"products": [{"name": "a", "format": "i16", "error": 1e-4, "before": 0.5, "after": 0.3}]}}'
    )


def arrays():
    numbers = np.arange(36).reshape(2, 18)
    for array in (numbers.astype("f4"), numbers.astype(">i2").T, numbers.astype("u1"), np.array(True)):
        for version in ((1, 0), (3, 0)):
            file = io.BytesIO()
            np.lib.format.write_array(file, array, version)
            yield file.getvalue()


def checkpoints():
    yield from (path.read_bytes() for path in sorted(RELEASES.glob("*/*.safetensors")))
    yield safetensors.numpy.save({'é\n"': np.ones((2, 0), "f2"), "b": np.array(1)}, {"format": "pt"})


def onnx_models():
    """ONNX's own tests, with their integer inputs frozen, since those tend to decide shapes. Then Kiln's."""
    from tests.onnx import test_contrib_operators, test_ml_operators

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        for declared, value in zip(model.graph.input, case.data_sets[0][0], strict=False):
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "i":
                model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), declared.name))
        if model.ByteSize() < 4096:
            yield model.SerializeToString()
    for model, _ in (*test_contrib_operators.NODES.values(), *test_ml_operators.NODES.values()):
        if model.ByteSize() < 4096:
            yield model.SerializeToString()
    for stem, op_type, sizes in (
        ("class", "TreeEnsembleClassifier", {"outputs": 2, "classlabels_strings": ["a", "b"]}),
        ("target", "TreeEnsembleRegressor", {"n_targets": 2}),
    ):
        lists = test_ml_operators.random_trees(stem, 2, 2, lambda tree: [tree])
        yield test_ml_operators.ml(op_type, [np.ones((2, 5), "f4")], **sizes, **lists)[0].SerializeToString()


def language_models():
    llama = Llama(layers=1, width=8, hidden=4, heads=2, key_heads=1, vocabulary=4, context=8)
    yarn = {"rope.scaling.type": "yarn", "rope.scaling.factor": 2.0}
    for architecture, experts, window in ("llama", 0, 0), ("gemma3", 0, 4), ("phi3", 0, 0), ("gpt-oss", 3, 4):
        model = replace(llama, architecture=architecture, experts=experts, window=window)
        metadata = model.metadata() | {f"{architecture}.{key}": value for key, value in yarn.items()}
        metadata["tokenizer.ggml.tokens"] = list("abcd")
        yield written(
            partial(write_gguf, metadata=metadata, tensors=model.tensors(), architecture=architecture)
        )


def exported_programs():
    import torch
    from torch import nn

    class Function(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.forward = function

    modules = [
        nn.Sequential(nn.Conv1d(4, 2, 3, padding=1), nn.BatchNorm1d(2), nn.MaxPool1d(2), nn.Linear(2, 2)),
        nn.Sequential(nn.ConvTranspose1d(4, 2, 2), nn.Upsample(scale_factor=2), nn.AdaptiveAvgPool1d(3)),
        nn.GRU(4, 2),
        Function(lambda x: x[:, 1:, ::2].permute(0, 2, 1).reshape(x.shape[0], -1).cumsum(1).topk(2)),
        Function(lambda x: nn.functional.scaled_dot_product_attention(x, x, x).softmax(1).var(2)),
        Function(lambda x: torch.cat(x.chunk(2, 1), 2).roll(1, 1).unfold(2, 3, 2).repeat(1, 2, 1, 1)),
        Function(lambda x: torch.einsum("abc,abd->cd", x, x)[x[0, 0].argsort()].tril().nonzero()),
        Function(lambda x: torch.fft.rfft(nn.functional.pad(x, (1, 1), "reflect")).abs().flatten(1)),
        Function(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))),
    ]
    for module in modules:
        for parameter in module.parameters():
            nn.init.ones_(parameter)
        free = None if isinstance(module, nn.GRU) else [{0: torch.export.Dim.AUTO}]
        program = torch.export.export(module.eval(), (torch.ones(2, 4, 4),), dynamic_shapes=free)
        for node in program.graph.nodes:
            for key in ("stack_trace", "from_node", "torch_fn"):
                node.meta.pop(key, None)
        file = io.BytesIO()
        torch.export.save(program, file)
        with zipfile.ZipFile(file) as archive:
            members = [name for name in archive.namelist() if "sample_inputs" not in name]
            yield b"\x1e".join(name.encode() + b"\n" + archive.read(name) for name in members)
    yield file.getvalue()


def rest_requests():
    """The target, the JSON and the binary data, with a record separator between them."""
    tensors = [
        {
            "name": "a",
            "datatype": "FP32",
            "shape": [2, 2],
            "data": [[1.5e-3, float("nan")], ["-Infinity", -0.0]],
        },
        {"name": "b", "datatype": "UINT8", "shape": [2], "data": [0, 255]},
        {"name": "c", "datatype": "BOOL", "shape": [], "data": [True]},
        {"name": "d", "datatype": "FP16", "shape": [1], "parameters": {"binary_data_size": 2}},
    ]
    outputs = [{"name": "y", "parameters": {"binary_data": True}}]
    for target, body, binary in [
        ("/v2/models/m%20x/versions/1/infer", {"id": '\\"', "inputs": tensors, "outputs": outputs}, b"ab"),
        ("/v2/models/m/generate?a", {"input_ids": [1, 2], "top_p": 0.5, "parameters": {"seed": 1}}, b""),
        ("/v2/repository/index", {"ready": True}, b""),
    ]:
        yield b"\x1e".join([target.encode(), json.dumps(body).encode(), binary])


def grpc_requests():
    from tritonclient.grpc import service_pb2

    parameters = {
        "sequence_id": {"string_param": "é"},
        "timeout": {"int64_param": 5},
        "top_p": {"double_param": 1},
    }
    contents = {"FP32": "fp32", "FP64": "fp64", "INT8": "int", "UINT64": "uint64", "BOOL": "bool"}
    plain = [{"name": "x", "datatype": datatype, "shape": [2]} for datatype in contents]
    typed = [each | {"contents": {f"{contents[each['datatype']]}_contents": [1, 0]}} for each in plain]
    for request in [
        service_pb2.ModelInferRequest(
            model_name="m", id="a", inputs=typed, outputs=[{"name": "y"}], parameters=parameters
        ),
        service_pb2.ModelInferRequest(inputs=plain[:2], raw_input_contents=[bytes(8), bytes(16)]),
        service_pb2.RepositoryModelLoadRequest(model_name="m", parameters={"a": {"bool_param": True}}),
        service_pb2.RepositoryIndexRequest(ready=True),
    ]:
        yield request.SerializeToString(deterministic=True)
    yield zlib.compress(request.SerializeToString())


SEEDS = {
    "kiln": executables,
    "kir": captures,
    "text": texts,
    "options": options,
    "npy": arrays,
    "safetensors": checkpoints,
    "onnx": onnx_models,
    "gguf": language_models,
    "pt2": exported_programs,
    "rest": rest_requests,
    "grpc": grpc_requests,
}

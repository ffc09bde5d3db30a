"""Every GGUF architecture against conda-forge's build of llama.cpp."""

import subprocess
from dataclasses import replace

import gguf
import numpy as np
import pytest

import kiln
from bench.models.llama import FORMATS, write_gguf
from tests.generation.gguf_models import (
    ARCHITECTURES,
    BYTE_NOISE,
    HALF_NOISE,
    SMALL,
    TOKENS,
    assert_continues,
    variant,
)
from tests.quantization.blocks import assert_close

YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 512}


class LlamaCpp:
    def __init__(self, prefix, program):
        self.prefix, self.program = prefix, program

    def logits(self, path, context=256):
        command = [self.program, path, str(context), *map(str, TOKENS)]
        done = subprocess.run(command, check=False, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[-2000:]
        return np.frombuffer(done.stdout, np.float32).reshape(len(TOKENS), -1)

    def run(self, tool, *arguments):
        subprocess.run([self.prefix / "bin" / tool, *arguments], check=True, capture_output=True)

    def quantized(self, path, name):
        mixture = name.upper() + ("_S" if name in ("q3_K", "q4_K", "q5_K") else "")
        self.run("llama-quantize", "--pure", path, path.with_stem("quantized"), mixture, "1")
        return path.with_stem("quantized")


@pytest.fixture(scope="module")
def llama_cpp(root, tmp_path_factory, output_of):
    prefix = root / "build-llama-cpp"
    if not (prefix / "installed").exists():
        pytest.skip("`make llama-cpp` installs llama.cpp")
    program = tmp_path_factory.mktemp("llama_cpp") / "logits"
    source = root / "tests/generation/llama_cpp_logits.c"
    output_of(
        "cc",
        source,
        f"-I{prefix}/include",
        f"-L{prefix}/lib",
        f"-Wl,-rpath,{prefix}/lib,--allow-shlib-undefined",
        "-lllama",
        "-o",
        program,
    )
    return LlamaCpp(prefix, program)


def written(folder, model, metadata=None, tensors=None):
    own = {f"{model.architecture}.{key}": value for key, value in (metadata or {}).items()}
    return write_gguf(
        folder / "m.gguf", model.metadata() | own, model.tensors() | (tensors or {}), model.architecture
    )


def assert_agrees(llama_cpp, path, tolerance, context=256):
    assert_continues(
        kiln.compile(path, dims={"context": context}, target="host"),
        llama_cpp.logits(path, context),
        tolerance,
    )


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architectures(llama_cpp, tmp_path, name):
    assert_agrees(llama_cpp, written(tmp_path, replace(ARCHITECTURES[name], context=256)), 2 * HALF_NOISE)


@pytest.mark.parametrize("name", ["ungrouped and tied", "scaled positions", "biases", *FORMATS])
def test_variants_of_llama(llama_cpp, tmp_path, name):
    path = write_gguf(tmp_path / "m.gguf", *variant(name))
    if name in FORMATS:
        path = llama_cpp.quantized(path, name)
    assert_continues(
        kiln.compile(path, target="host"),
        llama_cpp.logits(path),
        2 * (BYTE_NOISE if name in FORMATS else HALF_NOISE),
    )


@pytest.mark.parametrize(
    ("name", "sizes", "metadata"),
    [
        ("qwen3", {}, YARN),
        ("gpt-oss", {}, YARN | {"rope.freq_base": 150000.0}),
        ("llama", {}, YARN | {"rope.scaling.attn_factor": 1.2}),
        ("gemma2", {}, {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.0}),
        ("gemma3", {}, {"rope.freq_base": 1e6, "rope.scaling.type": "linear", "rope.scaling.factor": 8.0}),
        ("gemma3", {"layers": 3}, {"attention.sliding_window_pattern": 3, "rope.freq_base_swa": 100.0}),
        ("phi3", {"window": 8}, {"rope.dimension_count": 24}),
    ],
)
def test_settings(llama_cpp, tmp_path, name, sizes, metadata):
    path = written(tmp_path, replace(ARCHITECTURES[name], context=2048, **sizes), metadata)
    assert_agrees(llama_cpp, path, 2 * HALF_NOISE)


@pytest.mark.parametrize("context", [256, 512])
def test_a_long_context_takes_the_long_factors(llama_cpp, tmp_path, context):
    factors = {
        f"rope_factors_{kind}.weight": np.linspace(1, most, 16, dtype=np.float32)
        for kind, most in (("short", 2), ("long", 30))
    }
    metadata = {"rope.scaling.original_context_length": 256, "rope.scaling.attn_factor": 1.19}
    assert_agrees(
        llama_cpp,
        written(tmp_path, replace(ARCHITECTURES["phi3"], context=1024), metadata, factors),
        2 * HALF_NOISE,
        context,
    )


def test_experts_in_mxfp4(llama_cpp, tmp_path):
    """Every expert is chosen, since rounding could tip a choice."""
    model = replace(ARCHITECTURES["gpt-oss"], context=256, chosen_experts=4)
    experts = {
        name: gguf.quantize(tensor.astype(np.float32), gguf.GGMLQuantizationType.MXFP4).view(
            [("mxfp4", "V17")]
        )
        for name, tensor in model.tensors().items()
        if name.endswith("_exps.weight")
    }
    assert_agrees(llama_cpp, written(tmp_path, model, tensors=experts), BYTE_NOISE)


def test_a_split_file_is_read_from_any_part(llama_cpp, tmp_path):
    whole = written(tmp_path, SMALL)
    llama_cpp.run("llama-gguf-split", "--split-max-tensors", "8", whole, tmp_path / "part")
    parts = sorted(tmp_path.glob("part-*.gguf"))
    expected = kiln.compile(whole, target="host")(TOKENS, 0)
    assert len(parts) == 3
    for part in parts[0], parts[2]:
        assert_close(kiln.compile(part, target="host")(TOKENS, 0), expected, 0)
    parts[1].unlink()
    with pytest.raises(kiln.CompileError, match=r"part 2 of 3: .*part-00002-of-00003\.gguf"):
        kiln.capture(parts[0])
    with pytest.raises(kiln.CompileError, match=r"its name must end in '-00001-of-00003\.gguf'"):
        kiln.capture(parts[0].rename(tmp_path / "renamed.gguf"))

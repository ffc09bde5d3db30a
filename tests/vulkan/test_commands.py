"""The `kiln` command on files for Vulkan."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import kiln
from kiln import ops

TABLE = np.arange(64, dtype=np.float32).reshape(8, 8) / 64


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It has products of floats and of bytes, a reduction between subgroups, a lookup and an f64 kernel."""

    def function(x, rows):
        y = ops.softmax(ops.take(TABLE, rows, 0) @ TABLE, 0)
        weights = ops.subtract_zero_point((TABLE * 64).astype(np.int8))
        return y, ops.subtract_zero_point(x) @ weights, ops.sin(y)

    path = tmp_path_factory.mktemp("vulkan") / "model.kir"
    kiln.capture(function, (np.zeros((5, 8), np.uint8), np.zeros(40, np.int64))).save(path)
    return path


@pytest.fixture(scope="module")
def both(model, build, output_of):
    path = model.with_suffix(".kiln")
    output_of(build / "bin/kiln", "compile", model, "-o", path, "--target", "host,vulkan")
    return path


def attempt(*command, **environment):
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_verify_runs_on_the_device(root, build, output_of):
    report = output_of(build / "bin/kiln", "verify", root / "examples/spirals.onnx", "--target", "vulkan")
    assert re.match(r"vulkan-1.3  probabilities  error \S+ of the largest value", report)


def test_the_profile_and_the_trace_have_the_devices_times(both, build, tmp_path):
    arguments = both, "--seconds", "0.05", "--profile", "--json", "--trace", tmp_path / "trace.json"
    report = json.loads(attempt(build / "bin/kiln", "bench", *arguments, KILN_TARGET="vulkan").stdout)
    assert report["gpu"] == kiln.load(both, target="vulkan").gpu
    assert all(step["median_ms"] > 0 for step in report["profile"])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {step["kernel"] for step in report["profile"]} <= {event["name"] for event in events}


def test_inspect_describes_either_program(both, build, output_of):
    assert "also has a program for a GPU" in output_of(build / "bin/kiln", "inspect", both)
    report = output_of(build / "bin/kiln", "inspect", both, "--gpu")
    assert re.search(r"code for vulkan-1.3.*vulkan-1.3 +shaderFloat64", report, re.DOTALL)


def test_damage_to_either_program_is_found(both, build, tmp_path):
    data = bytearray(both.read_bytes())
    data[-1] ^= 1
    (tmp_path / "m.kiln").write_bytes(data)
    assert "damaged" in attempt(build / "bin/kiln", "inspect", tmp_path / "m.kiln").stderr
    with pytest.raises(kiln.LoadError, match="damaged"):
        kiln.load(tmp_path / "m.kiln", target="vulkan")


@pytest.mark.usefixtures("spirv_cross")
def test_the_kernels_are_printed_as_source(model, build, tmp_path, output_of):
    dumps = "--dump-glsl", tmp_path / "glsl", "--dump-msl", tmp_path / "msl"
    output_of(build / "bin/kiln", "compile", model, "-o", tmp_path / "m.kiln", "--target", "vulkan", *dumps)
    glsl, metal = (re.split(r"^// \w+_\d+: .*\n", path.read_text(), flags=re.M)[1:] for path in dumps[1::2])
    assert len(glsl) == len(metal) >= 4
    for source in glsl:
        (tmp_path / "kernel.comp").write_text(source)
        output_of("glslangValidator", "--target-env", "vulkan1.2", tmp_path / "kernel.comp", "-o", os.devnull)
    assert sum("which Metal lacks" in source for source in metal) == 1
    assert sum("kernel void main0(" in source for source in metal) == len(metal) - 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dump-glsl", "g"], "need vulkan among the targets"),
        (["--target", "vulkan", "--dump-asm", "s"], "need a CPU among the targets"),
        (["--target", "vulkan", "--worker-limit", "2"], "no effect without a CPU"),
    ],
)
def test_an_option_without_its_target_is_refused(model, build, tmp_path, options, message):
    assert (
        message in attempt(build / "bin/kiln", "compile", model, "-o", tmp_path / "m.kiln", *options).stderr
    )


def test_the_library_is_optional(both, build, tmp_path):
    alone = shutil.copy(build / "bin/kiln-run", tmp_path)
    np.save(tmp_path / "x.npy", np.zeros((5, 8), np.uint8))
    np.save(tmp_path / "rows.npy", np.zeros(40, np.int64))
    assert attempt(alone, both, "--inputs", tmp_path, KILN_GPU="").returncode == 0
    assert "libkiln_vulkan.so" in attempt(alone, both, "--inputs", tmp_path, KILN_TARGET="vulkan").stderr


def test_the_bits_do_not_depend_on_the_width_of_a_subgroup(build, tmp_path):
    def function(x):
        weights = ops.softmax(x, 1)
        return ops.concat([weights, ops.cumsum(x, 1), ops.sum(x, 0, keepdims=True)], 0) @ x.T[:, :3]

    x = np.random.default_rng(0).standard_normal((3, 2000), np.float32)
    np.save(tmp_path / "x.npy", x)
    kiln.compile(function, (x,), target="vulkan").save(tmp_path / "m.kiln")
    results = []
    # These give lavapipe subgroups of 4 and of 8.
    for bits in ("128", "256"):
        arguments = "run", tmp_path / "m.kiln", "--inputs", tmp_path, "--outputs", tmp_path / bits
        assert attempt(build / "bin/kiln", *arguments, LP_NATIVE_VECTOR_WIDTH=bits).returncode == 0
        results.append(np.load(tmp_path / bits / "output.npy"))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], kiln.jit(function)(x), rtol=1e-4, atol=1e-2)

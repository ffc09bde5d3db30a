"""What the loader must get right on Arm, under qemu."""

import subprocess

import numpy as np
import pytest

from tests.images.cases import OnnxCase
from tests.images.float_cases import FLOAT_CASES
from tests.images.machines import QEMU_CPUS, under_qemu
from tests.images.narrow_cases import NARROW_CASES


@pytest.fixture
def compiled(build, tmp_path, output_of):
    """Gives the file and the last call of a case."""

    def compile_case(case, target, *options):
        arguments, calls = case.prepare(tmp_path)
        executable = tmp_path / "model.kiln"
        output_of(build / "bin/kiln", "compile", *arguments, "-o", executable, "--target", target, *options)
        return executable, calls[-1]

    return compile_case


@pytest.fixture
def emulate(tmp_path):
    def run(executable, inputs, threads=2, level="aarch64"):
        for name, value in inputs.items():
            np.save(tmp_path / f"{name}.npy", value)
        options = [f"--inputs={tmp_path}", f"--outputs={tmp_path}", f"--threads={threads}"]
        return subprocess.run([*under_qemu(level), executable, *options], capture_output=True, text=True)

    return run


@pytest.fixture
def checked_result(emulate, tmp_path):
    def run(executable, call, **options):
        result = emulate(executable, call.inputs, **options)
        assert result.returncode == 0, result.stderr
        actual, expected = np.load(tmp_path / "y.npy"), call.expected["y"]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max(), strict=True)
        return actual

    return run


def test_a_compressed_file_for_both_architectures_gives_the_same_bits_at_any_thread_count(
    compiled, checked_result
):
    case = OnnxCase(FLOAT_CASES["dense"].text, [], [{"n": 300}])
    executable, call = compiled(case, "x86-64-v3,aarch64", "--compress")
    alone, together = (checked_result(executable, call, threads=threads) for threads in (1, 3))
    assert alone.tobytes() == together.tobytes()


@pytest.mark.parametrize("level", QEMU_CPUS)
def test_each_cpu_takes_an_image_that_it_can_run(compiled, checked_result, level):
    checked_result(*compiled(NARROW_CASES["quads_of_bytes"], ",".join(QEMU_CPUS)), level=level)


@pytest.mark.parametrize("page_bytes", [4096, 16384, 65536])
def test_weights_stream_under_a_budget_at_any_page_size(page_bytes, compiled, checked_result, monkeypatch):
    text = """(float[3,701] x, float[701,1501] w1, float[1501,903] w2) => (float[3,903] y) {
        product = MatMul(x, w1)  hidden = Relu(product)  y = MatMul(hidden, w2)
    }"""
    executable, call = compiled(OnnxCase(text, []), "aarch64", "--memory-budget=4MiB", "--worker-limit=2")
    monkeypatch.setenv("QEMU_PAGESIZE", str(page_bytes))
    checked_result(executable, call)


@pytest.mark.parametrize(("target", "lack"), [("x86-64-v2", "needs x86_64"), ("aarch64-dot", "dotprod")])
def test_a_file_for_another_cpu_is_refused(compiled, emulate, target, lack):
    executable, call = compiled(FLOAT_CASES["dense"], target)
    result = emulate(executable, call.inputs)
    assert result.returncode == 1
    assert lack in result.stderr


def test_a_kernel_reports_an_index_out_of_range(compiled, emulate):
    text = "(int64[2] i, float[11,9] w) => (float[2,9] y) { y = Gather(w, i) }"
    executable, _ = compiled(OnnxCase(text, []), "aarch64")
    result = emulate(executable, {"i": np.array([3, 77])})
    assert result.returncode == 1
    assert "77" in result.stderr

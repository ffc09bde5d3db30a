"""Whole programs on Vulkan, against NumPy or against the CPU's image of the same file."""

import multiprocessing

import numpy as np
import pytest

import kiln
from bench.models.llama import write_gguf
from kiln import ops
from tests.generation.gguf_models import (
    BYTE_NOISE,
    SMALL,
    TOKENS,
    assert_continues,
    in_blocks,
    reference_logits,
)
from tests.quantization.blocks import rounded_to_bytes
from tests.training.network import batches, step_for


def test_a_llama_in_q4_k_keeps_its_cache_on_the_device(tmp_path):
    tensors = in_blocks(SMALL.tensors(), ["q4_K"])
    model = kiln.compile(write_gguf(tmp_path / "m.gguf", SMALL.metadata(), tensors), target="vulkan")
    assert model.gpu
    assert_continues(model, reference_logits(SMALL.metadata(), tensors, TOKENS, rounded_to_bytes), BYTE_NOISE)


def test_training_goes_on_from_a_cpus_checkpoint(tmp_path):
    step_for(None, kiln.optim.Adam(0.01), target=["host", "vulkan"]).save(tmp_path / "step.kiln")
    on_cpu, on_gpu = (kiln.load(tmp_path / "step.kiln", target=target) for target in ("host", "vulkan"))
    assert on_cpu.gpu is None
    data = batches(6)
    for batch in data[:3]:
        on_cpu(*batch)
    on_cpu.variables.save(tmp_path / "state")
    on_gpu.variables.load(tmp_path / "state")
    for batch in data[3:]:
        np.testing.assert_allclose(on_gpu(*batch), on_cpu(*batch), rtol=1e-4)
    for name, value in on_cpu.variables.items():
        np.testing.assert_allclose(on_gpu.variables[name], value, rtol=1e-3, atol=1e-5)


def test_a_custom_op_runs_between_kernels():
    def model(x):
        return kiln.custom_op("test.reversed", x + 1, results=[x], effects=[])[0] * 2

    kiln.register_custom_op("test.reversed", lambda x: x[::-1].copy())
    x = np.arange(3, dtype=np.float32)
    assert kiln.compile(model, (x,), target="vulkan")(x).tolist() == [6, 4, 2]


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "tanh", "sqrt"])
def test_functions_keep_their_accuracy(name):
    sizes = np.geomspace(1e-30, 1e30, 4001)
    x = np.concatenate([sizes, -sizes, np.linspace(-80, 80, 4001), [0, np.inf, -np.inf, np.nan]]).astype("f4")
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
    actual = kiln.compile(getattr(ops, name), (x,), target="vulkan")(x)
    # A device may take subnormal numbers for zeros.
    np.testing.assert_allclose(actual, expected, rtol=5 * 2.0**-23, atol=np.finfo(np.float32).tiny)


def test_a_forked_child_is_told_to_leave_the_device_alone():
    x = np.ones(3, np.float32)
    model = kiln.compile(lambda x: -x, (x,), target="vulkan")

    def call():
        with pytest.raises(kiln.Error, match="forked"):
            model(x)

    child = multiprocessing.get_context("fork").Process(target=call)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert model(x).tolist() == [-1, -1, -1]


def test_compiling_obeys_the_choice_of_a_target_and_a_device(monkeypatch):
    x = np.ones(3, np.float32)
    monkeypatch.setenv("KILN_TARGET", "vulkan")
    name = kiln.compile(ops.exp, (x,)).gpu
    assert kiln.compile(ops.exp, (x,), gpu=name).gpu == name
    with pytest.raises(kiln.LoadError, match="no such card"):
        kiln.compile(ops.exp, (x,), gpu="no such card")


def test_no_invocation_goes_through_all_the_zeros_that_nonzero_drops():
    x = np.zeros(70_000, np.float32)
    x[[5, 69_000]] = 1
    assert kiln.compile(ops.nonzero, (x,), target="vulkan")(x).ravel().tolist() == [5, 69_000]

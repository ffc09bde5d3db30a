import json
import signal
import subprocess
import sys
import time

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import kiln
from tests.training.network import batches, network, step_for


def state_of(step):
    return {name: value.tobytes() for name, value in step.variables.items()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"replicas": 3, "partition_optimizer_state": True, "offload_variables": "on", "min_offload_size": 64},
        {"replicas": 2, "partials": ml_dtypes.bfloat16, "stochastic_rounding": "on", "stages": 2},
    ],
    ids=str,
)
def test_training_resumes_exactly_in_the_middle_of_a_round(tmp_path, options):
    step, data = step_for(None, kiln.optim.Adam(0.01), accumulate=4, **options), batches(13)
    for batch in data[:6]:
        step(*batch)
    step.variables.save(tmp_path / "state")
    step.save(tmp_path / "step.kiln")
    resumed = kiln.load(tmp_path / "step.kiln")
    resumed.variables.load(tmp_path / "state")
    assert [resumed(*batch) for batch in data[6:]] == [step(*batch) for batch in data[6:]]
    assert state_of(resumed) == state_of(step)


def test_the_safetensors_library_reads_and_writes_them(tmp_path):
    values = {
        'a "quoted"\\\n name': np.arange(3, dtype=np.uint8),
        "höhe/😀": np.array(2.5),
        "none": np.ones((0, 2), "f4"),
        "flag": np.array([True]),
    }
    variables = [kiln.Variable(name, value) for name, value in values.items()]
    model = kiln.compile(lambda: [variable.read() for variable in variables], target="host")
    model.variables.save(tmp_path / "ours")
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "ours"), values)

    changed = {name: np.zeros_like(value) for name, value in values.items()}
    safetensors.numpy.save_file(changed, tmp_path / "theirs", metadata={"format": "np"})
    model.variables.load(tmp_path / "theirs")
    np.testing.assert_equal(dict(model.variables), changed)


def holding(**values):
    variables = [kiln.Variable(name, value) for name, value in values.items()]
    return kiln.compile(lambda: [variable.read() for variable in variables], target="host")


def codes(dtype, shape=(2, 3)):
    """Distinct bytes that are small enough for any of the narrow types."""
    dtype = kiln.dtype(dtype)
    return (np.arange(np.prod(shape, dtype=int) * dtype.itemsize) % 4).astype("u1").view(dtype).reshape(shape)


NARROW_TYPES = {
    "float8_e4m3fn": ("F8_E4M3", "F8E4M3FN"),
    "float8_e4m3fnuz": ("F8_E4M3FNUZ", "F8E4M3FNUZ"),
    "float8_e5m2": ("F8_E5M2", "F8E5M2"),
    "float8_e5m2fnuz": ("F8_E5M2FNUZ", "F8E5M2FNUZ"),
    "float4_e2m1fn": ("U8", "F4E2M1"),
    "int4": ("U8", "I4"),
    "uint4": ("U8", "U4"),
    "int2": ("U8", "I2"),
    "uint2": ("U8", "U2"),
}


def test_the_library_reads_every_element_type(tmp_path):
    values = {name: codes(name) for name in [*NARROW_TYPES, "q4_0", "q6_K", "bfloat16"]}
    values["one block"] = codes("q8_0", ())
    expected = {name: (stored, [2, 3]) for name, (stored, _) in NARROW_TYPES.items()}
    expected |= {
        "q4_0": ("U8", [2, 54]),
        "q6_K": ("U8", [2, 630]),
        "one block": ("U8", [34]),
        "bfloat16": ("BF16", [2, 3]),
    }
    holding(**values).variables.save(tmp_path / "state")
    tensors = dict(safetensors.deserialize((tmp_path / "state").read_bytes()))
    assert {name: (tensor["dtype"], tensor["shape"]) for name, tensor in tensors.items()} == expected

    resumed = holding(**{name: np.zeros_like(value) for name, value in values.items()})
    resumed.variables.load(tmp_path / "state")
    written = {name: value.tobytes() for name, value in values.items()}
    assert state_of(resumed) == written == {name: tensor["data"] for name, tensor in tensors.items()}


def test_the_names_that_the_first_release_gave_narrow_types_still_load(tmp_path):
    fields = {
        name: {"dtype": old, "shape": [2, 3], "data_offsets": [6 * i, 6 * i + 6]}
        for i, (name, (_, old)) in enumerate(NARROW_TYPES.items())
    }
    header, elements = json.dumps(fields).encode(), codes("uint8").tobytes()
    (tmp_path / "state").write_bytes(len(header).to_bytes(8, "little") + header + elements * len(fields))
    model = holding(**{name: np.zeros((2, 3), kiln.dtype(name)) for name in NARROW_TYPES})
    model.variables.load(tmp_path / "state")
    assert set(state_of(model).values()) == {elements}


def test_bytes_that_stand_for_one_type_do_not_load_as_another(tmp_path):
    holding(v=codes("int4")).variables.save(tmp_path / "state")
    for other in "uint4", "uint8":
        with pytest.raises(kiln.LoadError, match=r"tensor 'v' is U8\[2, 3\] of i4, but"):
            holding(v=codes(other)).variables.load(tmp_path / "state")


def test_the_formats_reserved_name_is_refused(tmp_path):
    with pytest.raises(kiln.Error, match="cannot hold a variable named '__metadata__'"):
        holding(__metadata__=np.ones(1)).variables.save(tmp_path / "state")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("w3"), "it has no tensor 'w3'"),
        (lambda tensors: tensors.update(extra=np.ones(1)), "tensor 'extra' is not a variable of this model"),
        (
            lambda tensors: tensors.update(w3=np.ones(2, "f4")),
            r"tensor 'w3' is F32\[2\], but this model's is F32\[24, 24\]",
        ),
        (lambda tensors: tensors.update(b1=np.ones(24, "i4")), "tensor 'b1' is I32"),
    ],
)
def test_another_models_checkpoint_changes_nothing(tmp_path, change, message):
    step = step_for()
    tensors, before = {name: np.asarray(value + 1) for name, value in step.variables.items()}, state_of(step)
    change(tensors)
    safetensors.numpy.save_file(tensors, tmp_path / "other")
    with pytest.raises(kiln.LoadError, match=message):
        step.variables.load(tmp_path / "other")
    assert state_of(step) == before


def test_every_truncation_is_refused(tmp_path):
    variable = kiln.Variable("v", np.arange(4.0))
    model = kiln.compile(variable.read, target="host")
    model.variables.save(tmp_path / "whole")
    whole = (tmp_path / "whole").read_bytes()
    for length in range(len(whole)):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(kiln.LoadError, match="cut"):
            model.variables.load(tmp_path / "cut")


SAVE_FOR_EVER = """
import itertools, sys, kiln
model = kiln.load(sys.argv[1])
for count in itertools.count():
    model()
    model.variables.save(sys.argv[2])
    if count == 0: print(flush=True)
"""


def test_being_killed_during_a_save_leaves_the_last_checkpoint(build, monkeypatch, tmp_path):
    variables = [kiln.Variable(name, np.zeros(1 << 20, np.float32)) for name in "ab"]
    model = kiln.compile(lambda: [each.write(each.read() + 1) for each in variables], target="host")
    model.save(tmp_path / "model.kiln")
    monkeypatch.setenv("PYTHONPATH", str(build / "python"))
    for delay in (0.002, 0.011, 0.03):
        command = [sys.executable, "-c", SAVE_FOR_EVER, tmp_path / "model.kiln", tmp_path / "state"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(delay)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        model.variables.load(tmp_path / "state")
        (count,) = np.unique([model.variables["a"], model.variables["b"]])
        assert count >= 1


def test_a_checkpoint_moves_between_stages_and_replicas(tmp_path):
    spread = step_for(network(), stages=2, schedule="sequential", replicas=2, partition_optimizer_state=True)
    single, data = step_for(), batches(3)
    spread(*data[0])
    spread.variables.save(tmp_path / "state")
    single.variables.load(tmp_path / "state")
    np.testing.assert_allclose(
        [single(*batch) for batch in data[1:]], [spread(*batch) for batch in data[1:]], rtol=1e-5
    )

"""Runs the image of every CPU level: here if this CPU can, and otherwise in an emulator."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tests.images.bochs import MISREAD
from tests.images.cases import Call
from tests.images.float_cases import FLOAT_CASES
from tests.images.machines import machine_for
from tests.images.narrow_cases import NARROW_CASES

CASES = FLOAT_CASES | NARROW_CASES

# With what each multiplies narrow numbers. Floats get the same code at all levels of one vector width.
BASE_LEVELS = {
    "x86-64-v2": ["pmaddubsw", "pmaddwd"],
    "x86-64-v3": ["vpmaddubsw", "vpmaddwd"],
    "x86-64-v4": ["vpmaddubsw", "vpmaddwd"],
    "aarch64": ["smlal"],
}
LEVELS = BASE_LEVELS | {
    "x86-64-v3-vnni": ["{vex}\tvpdpbusd", "{vex}\tvpdpwssd"],
    "x86-64-v4-vnni": ["vpdpbusd", "vpdpwssd"],
    "x86-64-v4-dot": ["vpdpbusd", "vdpbf16ps"],
    "aarch64-dot": ["udot", "sdot"],
    "aarch64-i8mm": ["usmmla", "usdot"],
}


def trials_of(level):
    if level in BASE_LEVELS:
        return [f"{name}-{sizes}" for name in CASES for sizes in ("free", "fixed")]
    return [f"{name}-free" for name in (["bf16", "any_bytes"] if level == "x86-64-v4-dot" else NARROW_CASES)]


@dataclass
class Outcome:
    dumps: str
    assembly: str
    calls: list[tuple[Call, Path, int, str]]
    """Each with the folder of its outputs, its exit status and its messages."""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """For each trial, the arguments that compile it and its calls."""
    trials = {trial: trial.split("-") for level in LEVELS for trial in trials_of(level)}
    return {
        trial: CASES[name].prepare(tmp_path_factory.mktemp(trial), fixes_sizes=sizes == "fixed")
        for trial, (name, sizes) in trials.items()
    }


def compile_trial(kiln, arguments, level, folder):
    folder.mkdir()
    command = [kiln, "compile", *arguments, "-o", "model.kiln", f"--target={level}"]
    command += ["--dump-after=fuse", "--dump-schedules", "--dump-asm=model.s"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, f"{folder}: {result.stderr}"
    assembly = (folder / "model.s").read_text()
    assert not MISREAD.findall(assembly), (
        f"{folder}: Bochs would misread this code, so give the case other sizes"
    )
    return Outcome(result.stdout, assembly, [])


def try_level(kiln, prepared, level, folder):
    """All its trials at once, since an emulator takes long to start."""
    outcomes, jobs, calls = {}, [], []
    for trial in trials_of(level):
        outcomes[trial] = compile_trial(kiln, prepared[trial][0], level, folder / trial)
        for i, call in enumerate(prepared[trial][1]):
            inputs, outputs = f"{trial}/{i}", f"results/{trial}-{i}"
            (folder / inputs).mkdir()
            for name, value in call.inputs.items():
                np.save(folder / inputs / name, value)
            jobs.append([f"{trial}/model.kiln", f"--inputs={inputs}", f"--outputs={outputs}", "--threads=2"])
            calls.append((trial, call, folder / outputs))
    for (trial, *call), ending in zip(calls, machine_for(level)(folder, jobs), strict=True):
        outcomes[trial].calls.append((*call, *ending))
    return outcomes


@pytest.fixture(scope="module")
def outcomes_of(request, tmp_path_factory, build, prepared):
    """Tries the levels of all the selected tests, side by side."""
    tests = [
        test for test in request.session.items if test.module is request.module and hasattr(test, "callspec")
    ]
    levels = dict.fromkeys(test.callspec.params["level"] for test in tests)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        trying = {
            level: pool.submit(try_level, build / "bin/kiln", prepared, level, tmp_path_factory.mktemp(level))
            for level in levels
        }
    return lambda level: trying[level].result()


@pytest.mark.parametrize(
    ("level", "trial"), [(level, trial) for level in LEVELS for trial in trials_of(level)]
)
def test_gives_the_right_answers(outcomes_of, level, trial):
    case, outcome = CASES[trial.split("-")[0]], outcomes_of(level)[trial]
    assert [word for word in case.shows if word not in outcome.dumps] == []
    for call, outputs, status, messages in outcome.calls:
        assert status == 0, messages
        for name, expected in call.expected.items():
            room = (
                case.tolerance * float(np.abs(expected).max(initial=0)) if expected.dtype.kind == "f" else 0
            )
            actual = np.load(outputs / f"{name}.npy")
            np.testing.assert_allclose(actual, expected, rtol=0, atol=room, strict=True, err_msg=name)


@pytest.mark.parametrize("level", LEVELS)
def test_its_product_instructions_have_run(outcomes_of, level):
    assembly = "".join(outcome.assembly for outcome in outcomes_of(level).values())
    assert [instruction for instruction in LEVELS[level] if instruction not in assembly] == []


@pytest.mark.parametrize("level", ["x86-64-v2", "x86-64-v3"])
def test_bytes_are_convolved_by_winograds_method_without_dot_products(outcomes_of, level):
    assert "winograd_product" in outcomes_of(level)["winograd_of_bytes-fixed"].dumps


@pytest.mark.parametrize("level", [level for level in LEVELS if level.startswith("aarch64")])
def test_x18_is_left_to_the_operating_system(outcomes_of, level):
    assembly = "".join(outcome.assembly for outcome in outcomes_of(level).values())
    assert "x17" in assembly
    assert "x18" not in assembly.replace("0x18", "")
    assert "w18" not in assembly


def test_these_are_all_the_levels(build):
    result = subprocess.run(
        [build / "bin/kiln", "compile", "none.onnx", "-o", "none", "--target=?"],
        capture_output=True,
        text=True,
    )
    assert set(re.findall(r"(?:x86|aarch64)[\w-]*", result.stderr)) == set(LEVELS)

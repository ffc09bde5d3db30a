"""Where `kiln-run` runs an image. Each machine takes a folder, and arguments with paths within it."""

import subprocess
from functools import partial
from pathlib import Path

from tests.images.bochs import run_in_bochs
from tests.quantization.conftest import runs_here

ROOT = Path(__file__).resolve().parents[2]

# The oldest CPU of each level that qemu has, so that an instruction beyond the level would trap.
QEMU_CPUS = {"aarch64": "cortex-a53", "aarch64-dot": "neoverse-n1", "aarch64-i8mm": "max"}


def under_qemu(level):
    return ["qemu-aarch64", "-cpu", QEMU_CPUS[level], ROOT / "build-arm/bin/kiln-run"]


def run_each(command, folder, jobs):
    results = [subprocess.run([*command, *job], cwd=folder, capture_output=True, text=True) for job in jobs]
    return [(result.returncode, result.stderr) for result in results]


def machine_for(level):
    """A function from a folder and jobs to the exit status and the messages of each."""
    if level in QEMU_CPUS:
        return partial(run_each, under_qemu(level))
    if runs_here(level):
        return partial(run_each, [ROOT / "build/bin/kiln-run"])
    return partial(run_in_bochs, ROOT / "build-bochs", ROOT / "build/bin/kiln-run")

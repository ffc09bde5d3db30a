import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

os.environ["KILN_CACHE"] = "off"


@pytest.fixture(scope="session")
def root() -> Path:
    return ROOT


@pytest.fixture(scope="session")
def build() -> Path:
    return ROOT / "build"


@pytest.fixture
def spirv_cross(build):
    """Printing shaders is an optional part, which conda-forge's environment lacks."""
    if "spirv_cross_FOUND:INTERNAL=1" not in (build / "CMakeCache.txt").read_text():
        pytest.skip("Kiln was built without SPIRV-Cross")


@pytest.fixture(scope="session")
def output_of() -> Callable[..., str]:
    """Runs a command that must succeed, and gives its standard output."""

    def run(*command: str | Path) -> str:
        result = subprocess.run(command, check=False, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def command(build):
    """Runs `kiln`, and gives what it prints: its results, or with `status` its messages."""

    def run(*arguments, status=0):
        result = subprocess.run([build / "bin/kiln", *arguments], check=False, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return run


@pytest.fixture
def report_of(command, tmp_path):
    """Saves an executable as m.kiln in `tmp_path`, and gives what `kiln inspect --json` says of it."""

    def report(executable):
        executable.save(tmp_path / "m.kiln")
        return json.loads(command("inspect", tmp_path / "m.kiln", "--json"))

    return report


@pytest.fixture(scope="session")
def mpirun_command():
    # mpirun listens on every interface, so where the system allows it, it gets only loopback.
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    is_isolated = subprocess.run([*isolated, "true"], check=False, capture_output=True).returncode == 0
    command = [*(isolated if is_isolated else []), "mpirun", "--oversubscribe", "--mca", "pml", "ob1"]
    command += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    return command + (["--allow-run-as-root"] if is_isolated or os.geteuid() == 0 else [])


@pytest.fixture(scope="session")
def mpirun(mpirun_command):
    return lambda *arguments: subprocess.run(
        [*mpirun_command, *arguments], check=False, capture_output=True, text=True, timeout=120
    )

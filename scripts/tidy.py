"""Runs clang-tidy in parallel over the sources of a finished Ninja build.

A source that passes is remembered by a hash of its command, the settings and every file that it
includes. The record lies outside the checkout, so another checkout with the same text is not checked again.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
# g++ has warnings that clang lacks, and clang takes libstdc++ 12's own std::stable_sort for deprecated code.
LEFT_TO_GCC = ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-deprecated-declarations"]
# clang cannot read g++'s precompiled headers.
PRECOMPILED_HEADER = re.compile(r" -include (\S+/cmake_pch\.hxx)")
ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln" / "tidy"


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str
    inputs: list[Path]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def inputs_by_object(build: Path) -> dict[str, list[Path]]:
    """The files that the compiler read for each object, as Ninja recorded them."""
    inputs = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        heading, *paths = record.splitlines()
        inputs[heading.split(": #deps")[0]] = [build / path.strip() for path in paths]
    return inputs


def translation_units(build: Path, wanted: list[Path]) -> list[Unit]:
    inputs = inputs_by_object(build)
    not_ours = (build, ROOT / ".venv")  # generated code, and nanobind
    units: dict[Path, Unit] = {}  # A source that two targets compile is checked once.
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        is_wanted = any(source.is_relative_to(path.resolve()) for path in wanted)
        if source in units or not is_wanted or any(map(source.is_relative_to, not_ours)):
            continue
        words = shlex.split(entry["command"])
        built = words[words.index("-o") + 1]
        if built not in inputs:
            sys.exit(f"{source} has not been built yet")
        read = [path for path in inputs[built] if "cmake_pch" not in path.name]
        for header in PRECOMPILED_HEADER.findall(entry["command"]):
            precompiled = inputs[f"{Path(header).relative_to(build)}.gch"]
            read += [path for path in precompiled if "cmake_pch" not in path.name]
        units[source] = Unit(source, PRECOMPILED_HEADER.sub("", entry["command"]), read)
    return list(units.values())


@functools.cache
def file_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@functools.cache
def settings(folder: Path) -> str:
    """The linter's version and the configuration that applies in a folder."""
    return output_of(CLANG_TIDY, "--version") + output_of(
        CLANG_TIDY, "--dump-config", folder / "any.cpp", "--"
    )


def record_of(unit: Unit) -> Path:
    digest = hashlib.sha256((settings(unit.source.parent) + unit.command.replace(str(ROOT), "")).encode())
    for path in unit.inputs:
        digest.update(file_digest(path))
    return PASSED / digest.hexdigest()


def passes(build: Path, unit: Unit, record: Path) -> bool:
    _compiler, *flags = shlex.split(unit.command.replace(f" -c {unit.source}", ""))
    command = [CLANG_TIDY, "--quiet", *LEFT_TO_GCC, str(unit.source), "--", *flags]
    result = subprocess.run(
        command, cwd=build, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode == 0:
        record.touch()
    else:
        print(result.stdout, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="files or folders (default: all)")
    arguments = parser.parse_args()
    build = arguments.build.resolve()

    PASSED.mkdir(parents=True, exist_ok=True)
    records = [(unit, record_of(unit)) for unit in translation_units(build, arguments.paths)]
    changed = [(unit, record) for unit, record in records if not record.exists()]
    print(f"clang-tidy: checking {len(changed)} of {len(records)} sources", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(lambda job: passes(build, *job), changed)).count(False)
    if failures:
        print(f"clang-tidy: {failures} sources have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

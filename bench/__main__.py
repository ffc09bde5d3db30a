"""Measures Kiln against ONNX Runtime and OpenVINO, and prints Markdown tables."""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.machine import describe_machine
from bench.models import pretrained
from bench.models.llama import FORMATS
from bench.models.published import FAMILY_OF
from bench.programs import BUILD, KILN, ROOT
from bench.sections import SECTIONS
from bench.session import Session
from bench.table import Table
from bench.workload import OTHER_ARCHITECTURES, STANDARD


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    summaries = "".join(f"\n  {name:17}{section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"sections:{summaries}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", default=["speed"], metavar="SECTION", help="or all (default: speed)")
    add(
        "--workloads",
        nargs="+",
        default=[],
        choices=STANDARD + OTHER_ARCHITECTURES,
        metavar="NAME",
        help="instead of each section's own list: %(choices)s",
    )
    add("--architectures", nargs="+", default=[], metavar="NAME", help="the part of sweep or gguf to run")
    add(
        "--files",
        nargs="+",
        default=[],
        choices=FAMILY_OF | pretrained.FAMILY_OF,
        metavar="NAME",
        help="for published, trees and error-budget",
    )
    add(
        "--formats",
        nargs="+",
        default=[],
        choices=FORMATS,
        metavar="NAME",
        help="for language and quantizers: %(choices)s",
    )
    add("--threads", nargs="+", type=positive, default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=positive, default=12, metavar="N", help="default: 12; 3 gives a quick look")
    add(
        "--workloads-dir",
        type=Path,
        default=ROOT / ".cache/workloads",
        metavar="DIR",
        help="where the workloads are kept, and made if missing (default: .cache/workloads)",
    )
    add("--output", type=Path, default=BUILD / "bench", metavar="DIR", help="gets JSON and the chart")

    options = parser.parse_args()
    if options.sections == ["all"]:
        options.sections = list(SECTIONS)
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"unknown section '{unknown[0]}'; expected all, or some of {', '.join(SECTIONS)}")
    if not KILN.exists():
        parser.error(f"{KILN} is missing; `make bench` builds it")
    if not any((BUILD / "python/kiln").glob("_runtime.*.so")):
        parser.error(
            "the Python package has not been built; `make python` does that, as does -DKILN_PYTHON=ON"
        )
    return options


def run_section(name: str, session: Session, machine: Table) -> None:
    print(f"{name}:", file=sys.stderr)
    earlier_failures = len(session.failures)
    tables = [machine]
    with session.recording_failure(name):
        for table in SECTIONS[name](session):
            print(table.markdown(), flush=True)
            tables.append(table)
    report = {
        "rounds": session.rounds,
        "tables": {table.title: table.records() for table in tables},
        "notes": {table.title: table.notes for table in tables if table.notes},
        "failures": session.failures[earlier_failures:],
    }
    (session.output_folder / f"{name}.json").write_text(json.dumps(report, indent=2) + "\n")


def main() -> int:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    machine = describe_machine()
    print(machine.markdown(), flush=True)
    # Not in the system's temporary folder, which may be in memory: executables are mapped from disk.
    with TemporaryDirectory(dir=options.output) as scratch:
        session = Session(
            workloads_folder=options.workloads_dir,
            output_folder=options.output,
            scratch=Path(scratch),
            chosen_workloads=options.workloads,
            chosen_architectures=options.architectures,
            chosen_files=options.files,
            chosen_formats=options.formats,
            threads=options.threads,
            rounds=options.rounds,
        )
        for name in options.sections:
            run_section(name, session, machine)
    for failure in session.failures:
        print(f"FAILED {failure}", file=sys.stderr)
    return 1 if session.failures else 0


if __name__ == "__main__":
    sys.exit(main())

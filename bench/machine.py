"""Describes what the figures were measured on."""

import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from bench.programs import KILN, multiply_add_peaks, output_of
from bench.table import Table


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def describe_machine() -> Table:
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = cpu.get("model name", platform.machine())
    if "cpu family" in cpu:
        name += f" (family {cpu['cpu family']}, model {cpu['model']})"

    table = Table("Machine and versions", {"Part": None, "Description": None})
    table.add("CPU", f"{name}, {len(os.sched_getaffinity(0))} available")
    table.add("Best code image", next(iter(multiply_add_peaks(1))))
    table.add("Kiln", output_of(KILN, "--version").split()[-1])
    table.add("ONNX Runtime", _version("onnxruntime"))
    table.add("OpenVINO", _version("openvino"))
    table.add("Python", platform.python_version())
    return table

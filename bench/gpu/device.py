"""The device that Kiln chooses, and on which every peer must then run."""

import os
from functools import partial
from pathlib import Path

from bench.gpu.vulkan import Device, devices
from bench.models.synthetic import matrix_product
from bench.programs import VULKAN
from bench.session import Session
from bench.table import Table
from bench.worker import Worker


def _name_of_choice(executable: Path) -> str | None:
    import kiln

    return kiln.load(executable, target=VULKAN).gpu


def chosen_device(session: Session) -> Device | None:
    """None if the machine has no device. It is a failure if Kiln can use none of those that it has."""
    with Worker("Vulkan") as worker:
        if not (present := worker.call(devices)):
            return None
        probe = matrix_product(session.scratch / "probe.onnx", 1, 1, 1)
        name = worker.call(partial(_name_of_choice, session.compile(probe.model, f"--target={VULKAN}")))
    # Of several with one name, Kiln takes the first unless it is given a number.
    namesakes = [device for device in present if device.name == name]
    return max(namesakes, key=lambda device: str(device.number) == os.environ.get("KILN_GPU"))


def describe_device(device: Device | None) -> Table:
    table = Table("Vulkan device", {"Part": None, "Description": None})
    if device:
        table.add("Device", device.name)
        table.add("Driver", device.driver)
    else:
        table.add("Device", "None was found, so this section is left out")
    return table

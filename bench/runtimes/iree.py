import os
import time
from pathlib import Path

import numpy as np
from iree import runtime

from bench.arrays import Array, Arrays
from bench.gpu.vulkan import Device
from bench.runtimes import Run


def _to_host(gpu: runtime.HalDevice, array: runtime.DeviceArray) -> Array:
    """Its own `to_host` imports a NumPy array into Vulkan, and fails unless that happens to start a page."""
    source = array._buffer_view.get_buffer()
    staging = gpu.allocator.allocate_buffer(
        runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE,
        runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED,
        source.byte_length(),
    )
    semaphore = gpu.create_semaphore(0)
    copied = runtime.HalFence.create_at(semaphore, 1)
    gpu.queue_copy(source, staging, runtime.HalFence.create_at(semaphore, 0), copied)
    copied.wait()
    output: Array = staging.map().asarray(array.shape, array.dtype)
    return output


def _thread_ticks() -> dict[int, int]:
    """The CPU time that each thread has used, in hundredths of a second."""
    threads = Path("/proc/self/task").iterdir()
    fields = {int(each.name): (each / "stat").read_text().rpartition(")")[2].split() for each in threads}
    return {thread: int(stat[11]) + int(stat[12]) for thread, stat in fields.items()}


def _demote_spinning_threads() -> None:
    """A software driver lets IREE's waiting threads spin, on the cores that should run its kernels."""
    before = _thread_ticks()
    time.sleep(0.3)
    for thread, ticks in _thread_ticks().items():
        if ticks - before.get(thread, 0) > 2:
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def load(file: Path, threads: int, device: Device) -> Run:
    gpu = runtime.get_driver("vulkan").create_device_by_uri(f"vulkan://GPU-{device.uuid}")
    if device.is_software:
        _demote_spinning_threads()
    config = runtime.Config(device=gpu)
    module = runtime.VmModule.mmap(config.vm_instance, str(file))
    (name,) = (name for name in module.function_names if f"{name}$async" in module.function_names)
    function = runtime.load_vm_module(module, config)[name]

    def run(inputs: Arrays) -> Array:
        narrow = (each.astype(np.int32) if each.dtype == np.int64 else each for each in inputs.values())
        return _to_host(gpu, function(*narrow))

    return run

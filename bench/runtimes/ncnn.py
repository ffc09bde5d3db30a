import re
from pathlib import Path

import ncnn
import numpy as np

from bench.arrays import Array, Arrays
from bench.errors import BenchmarkError
from bench.gpu.vulkan import Device
from bench.runtimes import Run

_net = ncnn.Net()  # A process hosts one model.


def _number_of(device: Device) -> int:
    """ncnn does not count the devices that it cannot use."""
    count = ncnn.get_gpu_count()
    numbers = [number for number in range(count) if ncnn.get_gpu_info(number).device_name() == device.name]
    if not numbers:
        raise BenchmarkError(f"it does not list {device.name}")
    return device.number if device.number in numbers else numbers[0]


def _check_layers(file: Path) -> None:
    """pnnx writes out the operators that it cannot convert, and succeeds."""
    layers = {line.split()[0] for line in file.read_text().splitlines()[2:]}
    if unknown := sorted(layer for layer in layers if ncnn.layer_to_index(layer) < 0):
        raise BenchmarkError(f"it has no layer for {', '.join(unknown)}")


def caveat() -> str | None:
    on_cpu = sorted({layer.type for layer in _net.layers() if not layer.support_vulkan})
    return f"runs {', '.join(on_cpu)} on the CPU" if on_cpu else None


def load(file: Path, threads: int, device: Device) -> Run:
    _check_layers(file)
    _net.opt.use_vulkan_compute, _net.opt.num_threads = True, threads
    _net.opt.use_fp16_packed = _net.opt.use_fp16_storage = _net.opt.use_fp16_arithmetic = False
    _net.set_vulkan_device(_number_of(device))
    if _net.load_param(str(file)) != 0 or _net.load_model(str(file.with_suffix(".bin"))) != 0:
        raise BenchmarkError("it cannot load what pnnx wrote")
    # Only pnnx's sample program tells which axis of each input, and of the output, it took for the batch.
    sample = file.with_name("model_ncnn.py").read_text()
    *input_axes, output_axis = map(int, re.findall(r"batch_index=(\d+)", sample))

    def run(inputs: Arrays) -> Array:
        arrays = [each.astype(np.int32) if each.dtype == np.int64 else each for each in inputs.values()]
        with _net.create_extractor() as extractor:
            for number, (array, axis) in enumerate(zip(arrays, input_axes, strict=True)):
                extractor.input(f"in{number}", ncnn.Mat(array, batch_index=axis).clone())
            status, result = extractor.extract("out0")
        if status != 0:
            raise BenchmarkError(f"a run gave status {status}")
        output: Array = result.numpy(batch_index=output_axis)
        return output

    return run

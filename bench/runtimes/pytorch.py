"""PyTorch with CUDA, on the workload's own modules rather than on an exported graph."""

import time
from pathlib import Path

import torch

from bench.arrays import Array, Arrays
from bench.gpu.vulkan import Device
from bench.runtimes import Run

PRODUCTS_IN_A_BURST = 50


def cuda_device(device: Device) -> str | None:
    """PyTorch's name for the Vulkan device."""
    cards = [torch.cuda.get_device_properties(number) for number in range(torch.cuda.device_count())]
    same = [number for number, card in enumerate(cards) if str(card.uuid).replace("-", "") == device.uuid]
    alike = [number for number, card in enumerate(cards) if card.name == device.name]
    return next((f"cuda:{number}" for number in same + alike), None)


def _prepare(device: Device) -> torch.device:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    return torch.device(cuda_device(device))


def load(file: Path, threads: int, device: Device, *, is_compiled: bool = False) -> Run:
    from bench.models.catalogue import example_of

    place = _prepare(device)
    model = example_of(file.parent.name).model.to(place)
    if is_compiled:
        # With CUDA graphs, as is advised for small batches.
        model = torch.compile(model, mode="reduce-overhead")

    def run(inputs: Arrays) -> Array:
        tensors = {name: torch.from_numpy(array).to(place) for name, array in inputs.items()}
        output: Array = model(**tensors).cpu().numpy()
        return output

    return run


def product_ms(size: int, dtype: str, device: Device) -> float:
    """Products are queued in a burst, so that the device never waits for Python."""
    place = _prepare(device)
    left, right = torch.randn(2, size, size, dtype=getattr(torch, dtype), device=place)
    for _ in "warm-up", "timed":
        began = time.perf_counter()
        for _ in range(PRODUCTS_IN_A_BURST):
            torch.matmul(left, right)
        torch.get_device_module(place).synchronize(place)
    return 1e3 * (time.perf_counter() - began) / PRODUCTS_IN_A_BURST

"""The runtimes that Kiln meets on a GPU, and the ways in which each may run a model."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from bench.gpu import conversion
from bench.gpu.vulkan import Device
from bench.runtimes import IREE, NCNN, PYTORCH, PYTORCH_COMPILED


@dataclass(frozen=True)
class Peer:
    runtime: str
    recipes: Callable[[Path, Device], conversion.Recipes]
    modules: tuple[str, ...]
    package: str
    """The one whose version is shown."""
    needs_cuda: bool = False

    def reason_for_absence(self, device: Device) -> str | None:
        if missing := [module for module in self.modules if not _is_installed(module)]:
            return f"{missing[0]} is not installed"
        if self.needs_cuda:
            from bench.runtimes.pytorch import cuda_device

            if not cuda_device(device):
                return "it has no CUDA for this device"
        return None


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # Nor is its parent.
        return False


_FOR_MODELS = ("torch", "torchvision", "transformers")
PEERS = (
    Peer(IREE, conversion.for_iree, ("iree.compiler", "iree.runtime"), "iree-base-compiler"),
    Peer(NCNN, conversion.for_ncnn, ("ncnn", "pnnx"), "ncnn"),
    Peer(PYTORCH, conversion.for_pytorch, _FOR_MODELS, "torch", needs_cuda=True),
    Peer(PYTORCH_COMPILED, conversion.for_pytorch, _FOR_MODELS, "torch", needs_cuda=True),
)

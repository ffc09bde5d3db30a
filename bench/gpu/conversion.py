"""Turns an ONNX file into what each peer loads."""

import re
import subprocess
from collections.abc import Callable
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from sys import executable as python

import onnx

from bench.errors import BenchmarkError
from bench.gpu.vulkan import Device

Recipes = dict[str, Callable[[Path], Path]]
"""The ways to make a peer's file, each under its settings. Each is given an empty folder."""

PEER_LIMIT_SECONDS = 300
"""For each step of a peer: a conversion, the load with the first run, or a round."""

IREE_FLAGS = ("--iree-hal-target-device=vulkan", "--iree-opt-level=O3", "--iree-input-demote-i64-to-i32")
IREE_IM2COL = "--iree-global-opt-use-im2col-for-convs"
IREE_ANY_DEVICE = "vp_android_baseline_2022"
# By PCI vendor: NVIDIA, AMD, Arm and Qualcomm. A target assumes its own size of subgroup, so another
# maker's gives wrong results.
IREE_TARGETS = {
    0x10DE: ("ampere", "pascal"),
    0x1002: ("rdna3", "rdna2"),
    0x13B5: ("valhall4",),
    0x5143: ("adreno",),
}


def _run(folder: Path, name: str, *command: str | Path) -> None:
    try:
        result = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=PEER_LIMIT_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise BenchmarkError(f"{name}: no result in {PEER_LIMIT_SECONDS} s") from error
    except OSError as error:
        raise BenchmarkError(f"{name}: {error}") from error
    if result.returncode != 0:
        reasons = re.findall(r"error: (.*)", result.stderr, re.IGNORECASE)
        raise BenchmarkError(f"{name}: {reasons[0] if reasons else f'status {result.returncode}'}")


def _program(package: str, path: str) -> Path:
    """The script that pip installs for it would leave it running at the time limit."""
    spec = PathFinder.find_spec(package)
    assert spec and spec.submodule_search_locations
    return Path(next(iter(spec.submodule_search_locations)), path)


def _with_narrow_inputs(model: onnx.ModelProto) -> onnx.ModelProto:
    """IREE demotes every i64 but those of the signature, which it would then read as pairs of i32."""
    for value in model.graph.input:
        if value.type.tensor_type.elem_type == onnx.TensorProto.INT64:
            cast = onnx.helper.make_node(
                "Cast", [f"{value.name}_i32"], [value.name], to=onnx.TensorProto.INT64
            )
            model.graph.node.insert(0, cast)
            value.name, value.type.tensor_type.elem_type = cast.input[0], onnx.TensorProto.INT32
    return model


def _compile_with_iree(model: Path, flags: list[str], folder: Path) -> Path:
    onnx.save(_with_narrow_inputs(onnx.load(model)), folder / "model.onnx")
    importer = (python, "-m", "iree.compiler.tools.import_onnx")
    _run(folder, "iree-import-onnx", *importer, "model.onnx", "-o", "model.mlir")
    compiler = _program("iree", "compiler/_mlir_libs/iree-compile")
    _run(folder, "iree-compile", compiler, "model.mlir", *IREE_FLAGS, *flags, "-o", "model.vmfb")
    return folder / "model.vmfb"


def for_iree(model: Path, device: Device) -> Recipes:
    has_convolutions = any(node.op_type == "Conv" for node in onnx.load(model).graph.node)
    recipes: Recipes = {}
    for target in (*IREE_TARGETS.get(device.vendor, ()), IREE_ANY_DEVICE):
        flags = [f"--iree-vulkan-target={target}"]
        if has_convolutions:
            recipes[f"{target} with im2col"] = partial(_compile_with_iree, model, [*flags, IREE_IM2COL])
        recipes[target] = partial(_compile_with_iree, model, flags)
    return recipes


def _convert_with_pnnx(model: Path, folder: Path) -> Path:
    (folder / "model.onnx").symlink_to(model.resolve())  # It writes its files beside the model.
    _run(folder, "pnnx", _program("pnnx", "pnnx"), "model.onnx", "fp16=0")
    return folder / "model.ncnn.param"


def for_ncnn(model: Path, _: Device) -> Recipes:
    return {"pnnx": partial(_convert_with_pnnx, model)}


def for_pytorch(model: Path, _: Device) -> Recipes:
    return {"the model's own modules": lambda _: model}

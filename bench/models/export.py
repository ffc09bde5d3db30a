"""Writes a workload's folder: model.onnx, model.pt2, inputs/NAME.npy, and PyTorch's expected/NAME.npy."""

from pathlib import Path

import onnxscript.optimizer
import torch

from bench.arrays import save_arrays
from bench.drafts import drafting
from bench.models.catalogue import Example, example_of


def export(name: str, folder: Path) -> None:
    example = example_of(name)
    with drafting(folder) as draft, torch.no_grad():
        save_arrays(draft / "inputs", {key: tensor.numpy() for key, tensor in example.inputs.items()})
        save_arrays(draft / "expected", {example.output: example.model(**example.inputs).numpy()})
        save_onnx(example, draft / "model.onnx")
        torch.export.save(torch.export.export(example.model, (), example.inputs), draft / "model.pt2")


def save_onnx(example: Example, path: Path) -> None:
    # Batch norms are left for the runtimes to fold. onnxscript 0.5.6 folded them wrongly where two
    # convolutions share an input.
    has_norms = any(isinstance(layer, torch.nn.BatchNorm2d) for layer in example.model.modules())
    program = torch.onnx.export(
        example.model,
        kwargs=example.inputs,
        input_names=list(example.inputs),
        output_names=[example.output],
        optimize=not has_norms,
        verbose=False,
    )
    if has_norms:
        onnxscript.optimizer.fold_constants(program.model)
        onnxscript.optimizer.remove_unused_nodes(program.model)
    program.save(path, external_data=False)

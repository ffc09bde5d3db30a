"""Writes an architecture's folder: model.pt2, and for each run N, runN/inputs and runN/expected."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from bench.arrays import Arrays, save_arrays
from bench.drafts import drafting
from bench.errors import BenchmarkError
from bench.models.sweep.architecture import Architecture, Inputs
from bench.models.sweep.weights import redraw

LEAST_RESPONSE = 1e-2


class TensorOutputs(nn.Module):
    """Takes the inputs as one dictionary, and returns every tensor of the result under a name."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Inputs) -> dict[str, Tensor]:
        result = self.model(**inputs)
        if not isinstance(result, Mapping):
            result = {f"output{i}": leaf for i, leaf in enumerate(torch.utils._pytree.tree_leaves(result))}
        return {name: value for name, value in result.items() if isinstance(value, Tensor)}


def write_archive(architecture: Architecture, folder: Path) -> None:
    torch.manual_seed(0)
    try:
        model = TensorOutputs(architecture.build()).eval()
    except OSError as error:
        raise BenchmarkError(f"cannot download the weights: {error}") from error
    runs = [architecture.draw_inputs(*sizes) for sizes in architecture.sizes]
    with drafting(folder) as draft, torch.no_grad():
        if not architecture.is_pretrained:
            redraw(model, architecture.draw_inputs(16, *architecture.sizes[0][1:]))
        results = [model(inputs) for inputs in runs]
        _expect_response(results[0], model(architecture.draw_inputs(*architecture.sizes[0])))
        for number, (inputs, result) in enumerate(zip(runs, results, strict=True)):
            save_arrays(draft / f"run{number}/inputs", _arrays(inputs, prefix="inputs_"))
            save_arrays(draft / f"run{number}/expected", _arrays(result))
        program = torch.export.export(model, (runs[0],), dynamic_shapes=(_free_axes(*runs),))
        torch.export.save(program, draft / "model.pt2")


def _arrays(tensors: dict[str, Tensor], prefix: str = "") -> Arrays:
    return {prefix + name: tensor.contiguous().numpy() for name, tensor in tensors.items()}


def _free_axes(first: Inputs, second: Inputs) -> dict[str, dict[int, object]]:
    return {
        name: {
            axis: torch.export.Dim.DYNAMIC
            for axis, size in enumerate(tensor.shape)
            if size != second[name].shape[axis]
        }
        for name, tensor in first.items()
    }


def _expect_response(first: dict[str, Tensor], second: dict[str, Tensor]) -> None:
    """An output that hardly follows the input would hide a wrong kernel in the early layers."""
    for name, output in first.items():
        response = float((output - second[name]).abs().max() / output.abs().max())
        if not response >= LEAST_RESPONSE:
            raise BenchmarkError(f"other inputs move {name} by only {response:.1e} of its largest value")

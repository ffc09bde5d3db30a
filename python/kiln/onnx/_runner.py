"""Calls with ONNX's kinds of results: lists, strings and maps."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kiln import _runtime
from kiln._arrays import Array
from kiln._executable import Executable


def decoder_for(output: str, metadata: Mapping[str, str]) -> Callable[[Array], Any] | None:
    if listed := metadata.get(f"kiln.labels.{output}"):
        labels = np.array(json.loads(listed), dtype=object)
        return lambda positions: labels[positions.ravel()].reshape(positions.shape)
    if listed := metadata.get(f"kiln.keys.{output}"):
        keys, columns = zip(*sorted((key, i) for i, key in enumerate(json.loads(listed))), strict=True)
        return lambda rows: [dict(zip(keys, row, strict=True)) for row in rows[:, columns].tolist()]
    return None


class Runner:
    def __init__(self, executable: Executable) -> None:
        self.executable = executable
        self.inputs = executable.inputs
        metadata = executable.metadata
        self._outputs = {
            name: (position, decoder_for(name, metadata)) for position, name in enumerate(executable.outputs)
        }

    def run(
        self, names: Sequence[str], feeds: Mapping[str, Any], stop: _runtime.StopFlag | None = None
    ) -> list[Any]:
        results = self.executable._call_until(stop, feeds)
        if len(self._outputs) == 1:
            results = (results,)
        chosen = [self._outputs[name] for name in names]
        return [decode(results[position]) if decode else results[position] for position, decode in chosen]

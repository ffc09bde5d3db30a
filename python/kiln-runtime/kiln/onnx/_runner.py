"""Calls with ONNX's kinds of results: lists, strings and maps."""

import json
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kiln import _runtime
from kiln._arrays import Array
from kiln._executable import Executable

Reader = Callable[[Sequence[Array]], Any]


def reader_for(output: str, positions: Mapping[str, int], metadata: Mapping[str, str]) -> Reader:
    """Makes one of the model's outputs from those of the executable."""
    if listed := metadata.get(f"kiln.items.{output}"):
        if (count := json.loads(listed)) is None:
            return lambda results: [np.asarray(row) for row in results[positions[output]]]
        return lambda results: [results[positions[f"{output}[{i}]"]] for i in range(count)]
    at = positions[output]
    if listed := metadata.get(f"kiln.labels.{output}"):
        labels = np.array(json.loads(listed), dtype=object)
        return lambda results: labels[results[at].ravel()].reshape(results[at].shape)
    if listed := metadata.get(f"kiln.keys.{output}"):
        keys, columns = zip(*sorted((key, i) for i, key in enumerate(json.loads(listed))), strict=True)
        return lambda results: [dict(zip(keys, row, strict=True)) for row in results[at][:, columns].tolist()]
    return operator.itemgetter(at)


class Runner:
    def __init__(self, executable: Executable) -> None:
        self.executable = executable
        self.inputs = executable.inputs
        metadata = executable.metadata
        positions = {name: position for position, name in enumerate(executable.outputs)}
        sequences = (key.removeprefix("kiln.items.") for key in metadata if key.startswith("kiln.items."))
        self._readers = {name: reader_for(name, positions, metadata) for name in (*positions, *sequences)}
        self._has_one_result = len(positions) == 1

    def run(
        self, names: Sequence[str], feeds: Mapping[str, Any], stop: _runtime.StopFlag | None = None
    ) -> list[Any]:
        results = self.executable._call_until(stop, feeds)
        return [self._readers[name]((results,) if self._has_one_result else results) for name in names]

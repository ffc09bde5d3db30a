"""A model's signature and metadata, as ONNX Runtime reports them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kiln._arrays import TensorSpec
from kiln._executable import Executable

ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass
class NodeArg:
    """An input or an output. Each size is a number, the name of a free dimension, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def compiled_arg(name: str, spec: TensorSpec) -> NodeArg:
    element = ONNX_TYPE_NAMES.get(spec.dtype.name, spec.dtype.name.replace("_", ""))
    shape = [size if isinstance(size, int) or size.isidentifier() else None for size in spec.shape]
    return NodeArg(name, f"tensor({element})", shape)


def merged_arg(declared: Mapping[str, Any], spec: TensorSpec | None) -> NodeArg:
    """What the model declares, with what the compiler has found out."""
    name, kind, shape = declared["name"], declared["type"], declared["shape"]
    if spec is None or (not kind.startswith("tensor") and kind):
        return NodeArg(name, kind, shape or [])
    found = compiled_arg(name, spec)
    if shape is not None and len(shape) == len(found.shape):
        found.shape = [
            size if isinstance(size, int) else stated for size, stated in zip(found.shape, shape, strict=True)
        ]
    return NodeArg(name, kind or found.type, found.shape)


class Description:
    """`executable` is None for a model that is compiled only once a call brings its inputs."""

    def __init__(self, metadata: Mapping[str, str], executable: Executable | None) -> None:
        header = json.loads(metadata.get("kiln.onnx", "{}"))
        inputs, outputs = (executable.inputs, executable.outputs) if executable else ({}, {})

        def args(key: str, compiled: Mapping[str, TensorSpec]) -> list[NodeArg]:
            if key not in header:
                return [compiled_arg(name, spec) for name, spec in compiled.items()]
            return [merged_arg(declared, compiled.get(declared["name"])) for declared in header.pop(key)]

        self.inputs = args("inputs", inputs)
        self.inputs_with_defaults = args("inputs_with_defaults", inputs if header else {})
        self.outputs = args("outputs", outputs)
        if executable:  # Options may have frozen some inputs, or kept others.
            self.inputs = [arg for arg in self.inputs + self.inputs_with_defaults if arg.name in inputs]
            self.inputs_with_defaults = [arg for arg in self.inputs_with_defaults if arg.name not in inputs]
        own = {key: value for key, value in metadata.items() if not key.startswith("kiln.")}
        self.model = ModelMetadata(**header, custom_metadata_map=own)

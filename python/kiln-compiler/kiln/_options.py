"""From keyword arguments to the compiler's options."""

import json
import operator
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from kiln import _compiler
from kiln._errors import CompileError

Dims: TypeAlias = Mapping[str, int | tuple[int, int | None]]
# Reads a model's file, or the bytes of an ONNX model, under some options.
Loader: TypeAlias = Callable[[str | bytes, _compiler.Options], _compiler.Module]


def as_json(number: Any) -> int | float:
    return float(number) if isinstance(number, np.floating) else operator.index(number)


def target_here() -> str:
    """For an executable that only this process will run."""
    return os.environ.get("KILN_TARGET") or "host"


def parse_options(
    dims: Dims | None = None,
    constants: Mapping[str, object] | None = None,
    options: Mapping[str, object] | None = None,
) -> _compiler.Options:
    options = options or {}
    if "dim" in options:
        raise CompileError("unknown option 'dim'; use dims")
    ranges = {
        name: ["" if end is None else end for end in size] if isinstance(size, tuple | list) else size
        for name, size in (dims or {}).items()
    }
    # The default targets are CPUs, so the loader could not obey a variable that asks for a GPU.
    forced = os.environ.get("KILN_TARGET", "")
    defaults = {"target": forced} if forced.startswith("vulkan") else {}
    text = json.dumps({**defaults, **options, "dim": ranges}, default=as_json)
    return _compiler.parse_options(text, dict(constants or {}))

"""The model behind a session. Only this needs the compiler."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from kiln import _compiler
from kiln._compile import compile_module
from kiln._errors import CompileError
from kiln._executable import Executable, decode_metadata
from kiln._options import parse_options, target_here
from kiln.onnx._options import EXTERNAL_DATA_FOLDER, SessionOptions
from kiln.onnx._variants import Variants


def identity_of(path: Path) -> tuple[int, int, int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Source:
    def __init__(self, model: str | bytes, options: SessionOptions) -> None:
        self._given, self._threads = model, options.intra_op_num_threads or None
        self._overrides = dict(options._dims)
        folder = options._entries.get(EXTERNAL_DATA_FOLDER)
        place = model if isinstance(model, str) else folder and Path(folder, "model.onnx")
        self._path = str(Path(place).absolute()) if place else ""
        self._identity = identity_of(Path(self._path)) if isinstance(model, str) else None

    def compile(self) -> Executable:
        """For all the sizes that the model leaves free."""
        options = parse_options(self._dims)
        return self._build(
            _compiler.load_model(self._given, options)
            if isinstance(self._given, str)
            else self._read().load(options)
        )

    def metadata(self) -> dict[str, str]:
        return decode_metadata(self._held.metadata())

    @cached_property
    def variants(self) -> Variants:
        return Variants(self._held, self._dims, self._build)

    @cached_property
    def _held(self) -> _compiler.OnnxModel:
        return self._read()

    @cached_property
    def _dims(self) -> Mapping[str, int]:
        """ONNX Runtime passes over the overrides that name no dimension."""
        if not self._overrides:
            return {}
        header = json.loads(self._read().metadata()[b"kiln.onnx"])
        names = {size for declared in header["inputs"] for size in declared["shape"] or ()}
        return {name: size for name, size in self._overrides.items() if name in names}

    def _read(self) -> _compiler.OnnxModel:
        if isinstance(self._given, bytes):
            return _compiler.OnnxModel(self._given, self._path)
        if self._identity is None or identity_of(Path(self._path)) != self._identity:
            raise CompileError(f"{self._given} is gone, or has changed since the session was made")
        return _compiler.OnnxModel(Path(self._path).read_bytes(), self._path)

    def _build(self, module: _compiler.Module) -> Executable:
        options = parse_options(options={"target": target_here()})
        return Executable(compile_module(module, options, cache=True, threads=self._threads), self._threads)

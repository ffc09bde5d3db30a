"""ONNX Runtime's InferenceSession."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kiln import _runtime
from kiln._arrays import Array, numpy_dtype
from kiln._errors import CompileError, InputError, NeedsInputsError
from kiln._executable import Executable, PathLike, load
from kiln._installation import require_compiler
from kiln.onnx._description import ONNX_TYPE_NAMES, Description, ModelMetadata, NodeArg
from kiln.onnx._environment import CPU, Providers, check_providers
from kiln.onnx._options import RunOptions, SessionOptions
from kiln.onnx._runner import Runner

if TYPE_CHECKING:
    from kiln.onnx._source import Source

NUMPY_TYPE_NAMES = {onnx: numpy for numpy, onnx in ONNX_TYPE_NAMES.items()}


def load_compiled(model: str | bytes, options: SessionOptions) -> Executable | None:
    """None for anything but a .kiln file."""
    threads = options.intra_op_num_threads or None
    if isinstance(model, str):
        return load(model, threads=threads) if model.endswith(".kiln") else None
    if not model.startswith(_runtime.FILE_MAGIC):
        return None
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        path = Path(folder, "model.kiln")
        path.write_bytes(model)
        return load(path, threads=threads)


def as_declared(value: object, declared: NodeArg) -> Array:
    element = declared.type.removeprefix("tensor(").removesuffix(")")
    dtype = numpy_dtype(
        NUMPY_TYPE_NAMES.get(element, element.replace("e4m3", "_e4m3").replace("e5m2", "_e5m2"))
    )
    if isinstance(value, np.ndarray) and value.dtype != dtype:
        raise InputError(f"input '{declared.name}': expected {dtype}, got {value.dtype}")
    return np.asarray(value, dtype)


class InferenceSession:
    """Takes a .kiln file, or an ONNX model, which it compiles through the cache. Any thread may run it."""

    __module__ = "kiln.onnx"

    def __init__(
        self,
        path_or_bytes: PathLike | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"expected a model's path or its bytes, got {type(path_or_bytes).__name__}")
        model = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._options = sess_options or SessionOptions()
        self._options._warn_of_missing_files()
        check_providers(providers)
        self._model_path = model if isinstance(model, str) else None  # Optimum and others read this.

        self._source: Source | None = None
        executable = load_compiled(model, self._options)
        if executable is None:
            require_compiler("a session on anything but a .kiln file", ModuleNotFoundError)
            from kiln.onnx import _source

            self._source = _source.Source(model, self._options)
            try:
                executable = self._source.compile()
            except NeedsInputsError:
                self._description = Description(self._source.metadata(), None)
        elif overridden := self._options._dims.keys() & executable.dims.keys():
            raise CompileError(
                f"a compiled file cannot have the dimensions {sorted(overridden)} fixed; compile with --dim"
            )
        self._general = executable and Runner(executable)
        if executable:
            self._description = Description(executable.metadata, executable)
        self._output_names = [output.name for output in self._description.outputs]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all. ZipMap's is a list of dicts, and strings are objects."""
        if isinstance(output_names, str):
            raise TypeError(f"expected a list of the outputs' names, such as [{output_names!r}]")
        names = output_names or self._output_names
        if output_names and (unknown := set(names).difference(self._output_names)):
            raise InputError(f"the model has no output {sorted(unknown)}; it has {self._output_names}")
        stop = run_options._stop if run_options else None
        general = self._general
        if self._source and (general is None or input_feed.keys() != general.inputs.keys()):
            return self._source.variants.run(names, self._arrays(input_feed), stop)
        assert general
        try:
            return general.run(names, input_feed, stop)
        except InputError as refusal:
            try:
                variants = self._source.variants if self._source else None
            except CompileError:
                variants = None
            if variants is None:
                raise refusal from None
            return variants.run_at_these_shapes(names, self._arrays(input_feed), stop, refusal)

    def _arrays(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        required = [each.name for each in self._description.inputs]
        known = {
            each.name: each for each in self._description.inputs + self._description.inputs_with_defaults
        }
        if missing := [name for name in required if name not in feeds]:
            raise InputError(
                f"the inputs {missing} are missing; the model needs {required}, and got {list(feeds)}"
            )
        if unknown := [name for name in feeds if name not in known]:
            raise InputError(f"the model has no input {unknown}; it has {list(known)}")
        return {name: as_declared(value, known[name]) for name, value in feeds.items()}

    def get_inputs(self) -> list[NodeArg]:
        return list(self._description.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._description.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._description.inputs_with_defaults) if self._source else []

    def get_modelmeta(self) -> ModelMetadata:
        return self._description.model

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        check_providers(providers)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """The name of the profile, which is empty since none is written."""
        return ""

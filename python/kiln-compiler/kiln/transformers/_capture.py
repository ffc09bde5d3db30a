"""Traces a model of transformers into a language model with the usual entry points."""

import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import torch

import kiln
from kiln import _compiler
from kiln._arrays import TensorSpec
from kiln._errors import CompileError
from kiln._examples import Call
from kiln._torch.export import Bounds, Trace, export
from kiln._torch.importing import SizeCases, can_have_size, with_dims
from kiln.transformers._agreement import filled_cache
from kiln.transformers._steps import ENCODED, Encode, InFloat32, Step, as_plain_code
from kiln.transformers._traced_cache import spec_with_length, specs_of, states

Part: TypeAlias = tuple[_compiler.Module, list[str]]

PLUMBING = tuple(str(Path(package.__file__ or "").parent) for package in (torch, kiln))
PROBED_SOURCE = 3


def line_that_raised(error: BaseException) -> str | None:
    """The innermost line of the model's own code."""
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
    own = [
        frame
        for frame in frames
        if frame.line and not frame.filename.startswith(PLUMBING) and "contextlib" not in frame.filename
    ]
    return f"{own[-1].filename}:{own[-1].lineno}: {own[-1].line}" if own else None


@contextmanager
def explaining(model: Any, traces: list[Trace]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = str(error.__cause__ or error).strip().split("\n\n")[0]
        # The importer names nodes, and those that a decomposition has made after the one that they replace.
        nodes = re.findall(r"/(\w+?)(?:_part\w*)?\b", reason) if traces and not error.__cause__ else []
        line = next(
            (traces[-1].lines[node] for node in reversed(nodes) if node in traces[-1].lines), None
        ) or line_that_raised(error)
        raise CompileError(
            f"cannot capture {type(model).__name__}: {reason}" + (f"\n  at {line}" if line else "")
        ) from error


class Capturer:
    def __init__(
        self, model: Any, context: int, source: int, encoder_inputs: Mapping[str, TensorSpec]
    ) -> None:
        self._model, self._encoder_inputs = model, encoder_inputs
        self._source_is_free = any("source" in spec.shape for spec in encoder_inputs.values())
        self._bounds = {"tokens": [1, context], "length": [1, context], "source": [1, source]}
        self._traces: list[Trace] = []

    def parts(self) -> dict[str, Part]:
        with explaining(self._model, self._traces), as_plain_code(self._model), torch.no_grad():
            caches, is_recurrent = self._probe()
            parts = self._steps(caches, is_recurrent)
            if self._encoder_inputs:
                parts["encode"] = self._import(
                    Encode(self._model, list(self._encoder_inputs)), self._encoder_inputs
                )
            return parts

    def _probe(self) -> tuple[dict[str, TensorSpec], bool]:
        """Runs the model once, to see what it keeps."""
        encoded: dict[str, TensorSpec] = {}
        if self._encoder_inputs:
            inputs = {
                name: torch.zeros(
                    [PROBED_SOURCE if size == "source" else int(size) for size in spec.shape],
                    dtype=getattr(torch, spec.dtype.name),
                )
                for name, spec in self._encoder_inputs.items()
            }
            outputs, cache = Encode(self._model, list(inputs)).with_cache(inputs)
            if self._source_is_free and outputs[ENCODED].shape[-2] != PROBED_SOURCE:
                raise CompileError(
                    "its encoder changes the length of its input, so `encoder_inputs` must have a fixed shape"
                )
            encoded[ENCODED] = spec_with_length(
                outputs[ENCODED], "source" if self._source_is_free else outputs[ENCODED].shape[-2]
            )
        else:
            cache = filled_cache(self._model)
        specs = specs_of(cache, self._source_is_free)
        if not specs:
            raise CompileError("it keeps nothing in the cache that it is given")
        return specs | encoded, bool(states(cache))

    def _steps(self, caches: Mapping[str, TensorSpec], is_recurrent: bool) -> dict[str, Part]:
        def step_for(tokens: int | str) -> Part:
            inputs = {
                "tokens": TensorSpec("int64", (tokens,)),
                "mask": TensorSpec("int64", ("length",)),
                **caches,
            }
            return self._import(Step(self._model, list(caches)), inputs)

        if not is_recurrent:
            step = step_for("tokens")
            return {"step": step} | ({} if can_have_size(step[0], "tokens", 1) else {"token": step_for(1)})
        # A scan in chunks is traced for whole chunks only, or for all other lengths, as an odd one is.
        for name in "tokens", "length":
            self._bounds[name][1] |= 1
        parts = {"token": step_for(1)}
        with suppress(CompileError):  # A scan in Python has no free length.
            parts["step"] = step_for("tokens")
        return parts

    def _import(self, module: InFloat32, inputs: Mapping[str, TensorSpec]) -> Part:
        call = Call(tuple(inputs.values()), {})

        def trace(bounds: Bounds) -> Trace:
            self._traces[:] = [export(module, call, bounds, is_training=False)]
            return self._traces[0]

        dims = with_dims({name: self._bounds[name] for name in call.dim_names()})
        return SizeCases(trace, call, _compiler.load_model, "a decoder's step").import_all(dims), list(inputs)

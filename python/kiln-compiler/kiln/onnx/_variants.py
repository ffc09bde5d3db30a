"""Some ONNX models compile only once a call has shown the shapes or values that decide their ranks."""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kiln import _compiler, _runtime
from kiln._arrays import Array
from kiln._errors import CompileError, InputError
from kiln._executable import Executable
from kiln._options import parse_options
from kiln.onnx._runner import Runner

MOST_VARIANTS = 16


class Variant:
    def __init__(self, executable: Executable, arrays: Mapping[str, Array], fixes_shapes: bool) -> None:
        self.runner = Runner(executable)
        self.fixes_shapes = fixes_shapes
        self._frozen = {name: arrays[name].copy() for name in arrays.keys() - executable.inputs}

    def suits(self, arrays: Mapping[str, Array]) -> bool:
        def fits(shape: Sequence[int], sizes: Sequence[int | str]) -> bool:
            return len(shape) == len(sizes) and all(
                isinstance(size, str) or size == given for size, given in zip(sizes, shape, strict=True)
            )

        return (
            arrays.keys() == {*self.runner.inputs, *self._frozen}
            and all(np.array_equal(arrays[name], value) for name, value in self._frozen.items())
            and all(fits(arrays[name].shape, spec.shape) for name, spec in self.runner.inputs.items())
        )

    def run(
        self, names: Sequence[str], arrays: Mapping[str, Array], stop: _runtime.StopFlag | None
    ) -> list[Any]:
        return self.runner.run(names, {name: arrays[name] for name in self.runner.inputs}, stop)


class Variants:
    """The executables that recent calls have needed. Any thread may call it."""

    def __init__(
        self,
        model: _compiler.OnnxModel,
        dims: Mapping[str, int],
        build: Callable[[_compiler.Module], Executable],
    ) -> None:
        self._model, self._dims, self._build = model, dims, build
        self._known: deque[Variant] = deque(maxlen=MOST_VARIANTS)
        self._compiling = threading.Lock()

    def run(
        self, names: Sequence[str], arrays: Mapping[str, Array], stop: _runtime.StopFlag | None = None
    ) -> list[Any]:
        try:
            return self._find(arrays, fixes_shapes=False).run(names, arrays, stop)
        except InputError as refusal:
            return self.run_at_these_shapes(names, arrays, stop, refusal)

    def run_at_these_shapes(
        self,
        names: Sequence[str],
        arrays: Mapping[str, Array],
        stop: _runtime.StopFlag | None,
        refusal: InputError,
    ) -> list[Any]:
        """For shapes that a general executable has refused. That stands if the model cannot take them."""
        try:
            variant = self._find(arrays, fixes_shapes=True)
        except CompileError:
            raise refusal from None
        return variant.run(names, arrays, stop)

    def _find(self, arrays: Mapping[str, Array], fixes_shapes: bool) -> Variant:
        def known() -> Variant | None:
            return next(
                (
                    each
                    for each in tuple(self._known)
                    if each.fixes_shapes >= fixes_shapes and each.suits(arrays)
                ),
                None,
            )

        if variant := known():
            return variant
        with self._compiling:
            if (variant := known()) is None:
                module = self._model.load_for_call(parse_options(self._dims, arrays), fixes_shapes)
                variant = Variant(self._build(module), arrays, fixes_shapes)
                self._known.appendleft(variant)
            return variant

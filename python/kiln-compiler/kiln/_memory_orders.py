"""A PyTorch model's result can depend on its inputs' strides, as when it writes to what `reshape` gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kiln import _runtime
from kiln._arrays import TensorSpec
from kiln._errors import InputError
from kiln._executable import Executable


@dataclass(frozen=True, init=False, repr=False)
class OrderedSpec(TensorSpec):
    """The type of an example, with its axes from the outermost in memory to the innermost."""

    order: tuple[int, ...]

    def __init__(self, spec: TensorSpec, order: Sequence[int]) -> None:
        super().__init__(spec.dtype, spec.shape)
        object.__setattr__(self, "order", tuple(order))


def strides_of(array: Any) -> Sequence[int] | None:
    """In elements. None for what has no strides to speak of, such as a list."""
    if isinstance(array, np.ndarray):
        return [stride // array.itemsize for stride in array.strides]
    return array.stride() if callable(getattr(array, "stride", None)) else None


def lies_in_order(array: Any, order: Sequence[int]) -> bool:
    """Whether the elements have no gaps between them when the axes are taken in this order."""
    strides, span = strides_of(array), 1
    if strides is None or 0 in array.shape:
        return True
    for axis in reversed(order):
        if array.shape[axis] != 1 and strides[axis] != span:
            return False
        span *= array.shape[axis]
    return True


def with_order_of(example: Any, spec: TensorSpec) -> TensorSpec:
    """Keeps the order of a transposed example, or of one that has its channels last."""
    strides, axes = strides_of(example), range(len(spec.shape))
    if strides is None or lies_in_order(example, axes):
        return spec
    order = sorted(axes, key=lambda axis: (-strides[axis], example.shape[axis] == 1))
    return OrderedSpec(spec, order) if lies_in_order(example, order) else spec


class OrderedExecutable(Executable):
    """It refuses the inputs for which PyTorch, seeing their strides, could give another result."""

    __module__ = "kiln"

    def __init__(
        self, loaded: _runtime.Loaded, orders: Mapping[str, Sequence[int]], threads: int | None = None
    ) -> None:
        super().__init__(loaded, threads)
        self._orders = orders
        self._input_names = list(self.inputs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_by_name = len(args) == 1 and isinstance(args[0], Mapping)
        given = dict(args[0] if is_by_name else zip(self._input_names, args, strict=False)) | kwargs
        for name, order in self._orders.items():
            array = given.get(name)
            if getattr(array, "ndim", 0) > max(order, default=0) and not lies_in_order(array, order):
                raise InputError(
                    f"input '{name}': the model's result depends on its strides, and was compiled for "
                    f"elements without gaps whose axes lie in the order {list(order)}; pass such an array"
                )
        return super().__call__(*args, **kwargs)

    def new_context(self, *, threads: int | None = None) -> Executable:
        return OrderedExecutable(self._loaded, self._orders, self._threads if threads is None else threads)

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
import numpy.typing as npt

from kiln import _compiler, ops
from kiln._arrays import DTypeLike
from kiln._dim import Dim, Size, is_size
from kiln._errors import CompileError
from kiln._indexing import puts_positions_first, range_of, without_ellipsis
from kiln._recording import users_line

Operand: TypeAlias = "Tensor | Dim | npt.ArrayLike"


def binary(op: Callable[[Operand, Operand], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: op(self, other)


def reflected(op: Callable[[Operand, Operand], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: op(other, self)


class Tensor(_compiler.Tensor):
    """A value of the function being traced. It has a type but no elements.

    Its operators and indexing mean what NumPy's do. `kiln.ops` has everything else.
    """

    __module__ = "kiln"
    __array_priority__ = 1000  # so that `array + tensor` comes here, and `np.sin(tensor)` to __array__

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype()

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(self._shape())

    @property
    def ndim(self) -> int:
        return len(self._shape())

    @property
    def T(self) -> Tensor:  # noqa: N802
        """With its axes reversed."""
        return ops.permute(self, range(self.ndim)[::-1])

    def astype(self, dtype: DTypeLike) -> Tensor:
        return ops.cast(self, dtype)

    def reshape(self, shape: Size | Sequence[Size], *more: Size) -> Tensor:
        return ops.reshape(self, [*(shape if isinstance(shape, Sequence) else [shape]), *more])

    __add__, __radd__ = binary(ops.add), reflected(ops.add)
    __sub__, __rsub__ = binary(ops.subtract), reflected(ops.subtract)
    __mul__, __rmul__ = binary(ops.multiply), reflected(ops.multiply)
    __matmul__, __rmatmul__ = binary(ops.matmul), reflected(ops.matmul)
    __truediv__, __rtruediv__ = binary(ops.divide), reflected(ops.divide)
    __floordiv__, __rfloordiv__ = binary(ops.floor_divide), reflected(ops.floor_divide)
    __mod__, __rmod__ = binary(ops.remainder), reflected(ops.remainder)
    __pow__, __rpow__ = binary(ops.pow), reflected(ops.pow)
    __and__, __rand__ = binary(ops.bitwise_and), reflected(ops.bitwise_and)
    __or__, __ror__ = binary(ops.bitwise_or), reflected(ops.bitwise_or)
    __xor__, __rxor__ = binary(ops.bitwise_xor), reflected(ops.bitwise_xor)
    __lshift__, __rlshift__ = binary(ops.left_shift), reflected(ops.left_shift)
    __rshift__, __rrshift__ = binary(ops.right_shift), reflected(ops.right_shift)
    __lt__, __le__ = binary(ops.less), binary(ops.less_equal)
    __gt__, __ge__ = binary(ops.greater), binary(ops.greater_equal)
    __eq__, __ne__ = binary(ops.equal), binary(ops.not_equal)  # type: ignore[assignment]

    def __neg__(self) -> Tensor:
        return ops.negative(self)

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return ops.abs(self)

    def __invert__(self) -> Tensor:
        return ops.bitwise_not(self)

    def __getitem__(self, index: Any) -> Tensor:
        return subscript(self, index)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError(f"{self!r} has no axes")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return f"<kiln.Tensor {self}>"

    def __setitem__(self, index: object, value: object) -> NoReturn:
        self._refuse("cannot be changed. Write to a kiln.MutableTensor(tensor), or use kiln.ops.where")

    def __bool__(self) -> NoReturn:
        self._refuse(
            "has no value yet, so Python's `if`, `while`, `and`, `or` and `not` cannot use it. Choose "
            "between values with kiln.ops.where, branch with kiln.ops.conditional, loop with "
            "kiln.ops.while_loop, and combine conditions with &, | and ~"
        )

    def __index__(self) -> NoReturn:
        self._refuse("has no value yet, so it cannot become a Python number")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        self._refuse("has no value yet, so it cannot become a NumPy array. Use kiln.ops in place of NumPy")

    @classmethod
    def __torch_function__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise CompileError(
            f"{users_line()}: PyTorch's functions do not take Kiln's tensors. Use kiln.ops, or compile a "
            "torch.nn.Module"
        )

    def _refuse(self, reason: str) -> NoReturn:
        raise CompileError(f"{users_line()}: the traced tensor {self} {reason}")


def as_positions(item: Any) -> Tensor:
    positions = item if isinstance(item, Tensor) else ops.constant(item)
    if not np.issubdtype(positions.dtype, np.integer):
        raise IndexError(
            f"an index must hold integers, got {positions}; for a mask, use kiln.ops.masked_select"
        )
    return positions


def subscript(x: Tensor, index: Any) -> Tensor:
    items = list(index) if isinstance(index, tuple) else [index]
    axis = 0
    taken: range | None = None  # the axes that came from an array of positions
    for item in without_ellipsis(items, x.ndim):
        if item is None:
            x = ops.unsqueeze(x, axis)
            axis += 1
        elif isinstance(item, slice):
            x = ops.slice(x, axis, *range_of(item))
            axis += 1
        elif is_size(item) and not isinstance(item, bool):
            x = ops.select(x, axis, item)
        elif taken is None:
            positions = as_positions(item)
            x = ops.take(x, positions, axis)
            taken = range(axis, axis := axis + positions.ndim)
        else:
            raise IndexError("an index can have only one array; for more, use kiln.ops.gather_nd")
    if taken is not None and puts_positions_first(items):
        x = ops.permute(x, [*taken, *(other for other in range(x.ndim) if other not in taken)])
    return x

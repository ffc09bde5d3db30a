from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from kiln import _compiler, ops
from kiln._recording import at_users_line
from kiln._tensor import Operand, Tensor
from kiln._tracing import Variable

VIEWS = "reshape flatten unflatten squeeze unsqueeze permute transpose moveaxis slice narrow select flip"


def in_place(op: Callable[..., Tensor]) -> Callable[..., MutableTensor]:
    return lambda self, *args, **kwargs: self.apply(op, *args, **kwargs)


class MutableTensor:
    """Elements that a traced function may overwrite: a copy of a tensor, or a variable itself.

    Any op's name with an underscore is its in-place form, as in `m.relu_()` and `m.add_(y)`. Indexing, and
    the ops that only move elements (`m.reshape_(shape)`), give views that share the elements.
    """

    __module__ = "kiln"

    def __init__(self, initial: Operand | Variable) -> None:
        if isinstance(initial, _compiler.MutableTensor):
            self._elements: _compiler.MutableTensor = initial
        elif isinstance(initial, Variable):
            self._elements = at_users_line(lambda: _compiler.MutableTensor.of_variable(initial._state()))
        else:
            self._elements = at_users_line(lambda: _compiler.MutableTensor.copy_of(initial))

    @staticmethod
    def concat(pieces: Sequence[MutableTensor], axis: int = 0) -> MutableTensor:
        """A view of all the pieces, which must have one element type."""
        return sharing(lambda: _compiler.MutableTensor.concat([piece._elements for piece in pieces], axis))

    def read(self) -> Tensor:
        """The elements as they are now. Later writes do not change the result."""
        return at_users_line(self._elements.read)

    def write(self, value: Operand | MutableTensor) -> None:
        """`value` broadcasts, and is converted within its kind: a float does not become an integer."""
        at_users_line(lambda: self._elements.write(elements_of(value)))

    def apply(self, op: Callable[..., Tensor], *args: Any, **kwargs: Any) -> MutableTensor:
        """Writes `op(self.read(), ...)`."""
        self.write(op(self.read(), *map(elements_of, args), **kwargs))
        return self

    def view(self, select: Callable[[Tensor], Tensor]) -> MutableTensor:
        """The elements that `select` picks. It may reshape, transpose, slice and flip, in any order."""
        return sharing(lambda: self._elements.view(select))

    def __getitem__(self, index: Any) -> MutableTensor:
        return self.view(lambda whole: whole[index])

    def __setitem__(self, index: Any, value: Operand | MutableTensor) -> None:
        self[index].write(value)

    def __getattr__(self, name: str) -> Callable[..., MutableTensor]:
        if not name.endswith("_") or name[:-1] not in ops.__all__:
            raise AttributeError(f"'{name}' is not the name of an op followed by an underscore")
        op = getattr(ops, name[:-1])
        if name[:-1] in VIEWS.split():
            return lambda *args, **kwargs: self.view(lambda whole: op(whole, *args, **kwargs))
        return lambda *args, **kwargs: self.apply(op, *args, **kwargs)

    __iter__ = None  # or Python would index until it fails
    __iadd__, __isub__ = in_place(ops.add), in_place(ops.subtract)
    __imul__, __itruediv__ = in_place(ops.multiply), in_place(ops.divide)
    __ifloordiv__, __imod__ = in_place(ops.floor_divide), in_place(ops.remainder)


def sharing(make: Callable[[], Any]) -> MutableTensor:
    return MutableTensor(at_users_line(make))


def elements_of(value: Any) -> Any:
    return value.read() if isinstance(value, MutableTensor) else value

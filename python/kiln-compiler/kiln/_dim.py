from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from kiln import _compiler, ops
from kiln._errors import CompileError
from kiln._recording import users_line


def is_size(value: object) -> bool:
    return isinstance(value, Dim | numbers.Integral)


class Dim(_compiler.Dim):
    """A size in a traced tensor's shape that is known only at run time.

    Arithmetic with integers gives sizes, and with anything else tensors. A comparison works only where the
    dimensions' bounds decide it.
    """

    __module__ = "kiln"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: object) -> Any:
        """NumPy's operators come here too, as in `array * size`."""
        if method != "__call__" or options or ufunc not in REFLECTIONS or isinstance(operands[0], Dim):
            raise CompileError(
                f"{users_line()}: the size {self} has no value yet, so numpy.{ufunc.__name__} cannot "
                "take it. Use kiln.ops in place of NumPy"
            )
        return REFLECTIONS[ufunc](
            self, operands[0][()] if isinstance(operands[0], np.ndarray) else operands[0]
        )

    def __add__(self, other: Any) -> Any:
        return _compiler.add(self, other) if is_size(other) else ops.add(self, other)

    def __mul__(self, other: Any) -> Any:
        return _compiler.multiply(self, other) if is_size(other) else ops.multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return _compiler.multiply(self, -1)

    def __sub__(self, other: Any) -> Any:
        return self + _compiler.multiply(other, -1) if is_size(other) else ops.subtract(self, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other if is_size(other) else ops.subtract(other, self)

    def __floordiv__(self, other: Any) -> Any:
        return _compiler.floor_divide(self, other) if is_size(other) else ops.floor_divide(self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _compiler.floor_divide(other, self) if is_size(other) else ops.floor_divide(other, self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __truediv__(self, other: Any) -> Any:
        return ops.divide(self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return ops.divide(other, self)

    def __pow__(self, other: Any) -> Any:
        return ops.pow(self, other)

    def __le__(self, other: Any) -> bool:
        return at_most(self, other) if is_size(other) else NotImplemented

    def __ge__(self, other: Any) -> bool:
        return at_most(other, self) if is_size(other) else NotImplemented

    def __lt__(self, other: Any) -> bool:
        return not at_most(other, self) if is_size(other) else NotImplemented

    def __gt__(self, other: Any) -> bool:
        return not at_most(self, other) if is_size(other) else NotImplemented

    def __eq__(self, other: Any) -> bool:
        if isinstance(other, float):
            refuse_to_decide(f"{self} == {other}")
        if not is_size(other):
            return NotImplemented
        if _compiler.provably_at_most(self + 1, other) or _compiler.provably_at_most(other + 1, self):
            return False
        if _compiler.provably_at_most(self, other) and _compiler.provably_at_most(other, self):
            return True
        refuse_to_decide(f"{self} == {other}")

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> NoReturn:
        refuse_to_decide(f"the size {self}")

    def __repr__(self) -> str:
        return str(self)


Size: TypeAlias = int | Dim

# For each of NumPy's operators, the method that takes over when a size is its right operand.
REFLECTIONS: dict[np.ufunc, Callable[[Dim, Any], Any]] = {
    np.add: Dim.__radd__,
    np.subtract: Dim.__rsub__,
    np.multiply: Dim.__rmul__,
    np.divide: Dim.__rtruediv__,
    np.floor_divide: Dim.__rfloordiv__,
    np.remainder: Dim.__rmod__,
    np.less: Dim.__gt__,
    np.less_equal: Dim.__ge__,
    np.greater: Dim.__lt__,
    np.greater_equal: Dim.__le__,
    np.equal: Dim.__eq__,
    np.not_equal: Dim.__ne__,
}


def at_most(a: Size, b: Size) -> bool:
    if _compiler.provably_at_most(a, b):
        return True
    if _compiler.provably_at_most(b + 1, a):
        return False
    refuse_to_decide(f"{a} <= {b}")


def refuse_to_decide(question: str) -> NoReturn:
    raise CompileError(
        f"{users_line()}: {question} is not known until the program runs. Fix or bound the dimension with "
        "dims=, or compute with it in kiln.ops, which take sizes as operands"
    )

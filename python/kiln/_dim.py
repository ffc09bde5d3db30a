from __future__ import annotations

import numbers
from typing import Any, NoReturn, TypeAlias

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
    __array_ufunc__ = None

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

"""Recording ops that the application carries out itself."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Literal, NamedTuple

from numpy.typing import DTypeLike

from kiln import _compiler
from kiln._dim import Size
from kiln._recording import at_users_line
from kiln._tensor import Operand, Tensor


class Effect(NamedTuple):
    """Something that a custom op does beside computing its results.

    name: Which resource of its kind; by default any. "external" ones are the application's own.
    whole: The write leaves nothing of what was there.
    stage: Orders one op's effects, lowest first.
    """

    kind: Literal["allocate", "free", "read", "write"]
    resource: Literal["everything", "variable", "stream", "remote_buffer", "console", "external"]
    name: str = ""
    whole: bool = False
    stage: int = 0


def custom_op(
    name: str,
    *operands: Operand,
    results: Sequence[Tensor | tuple[DTypeLike, Sequence[Size]]] = (),
    scalars: Sequence[float] = (),
    effects: Sequence[Effect] | Callable[[], Sequence[Effect]] | None = None,
) -> list[Tensor]:
    """Records a call of the function that is registered under `name` when the program is loaded.

    results: For each, a tensor of the same type, or an element type and a shape.
    effects: Empty for a pure op. With None, or a callback that raises, it may write anything.
    """
    types = [
        each if isinstance(each, Tensor) else SimpleNamespace(dtype=each[0], shape=each[1])
        for each in results
    ]
    return at_users_line(lambda: _compiler.custom_op(name, operands, types, scalars, effects))

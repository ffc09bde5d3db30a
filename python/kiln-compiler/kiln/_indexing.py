"""What the index in NumPy's `x[...]` means, whatever `x` is."""

from typing import Any

from kiln import _compiler


def is_basic(item: object) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def without_ellipsis(items: list[Any], rank: int) -> list[Any]:
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if used > rank:
        raise IndexError(f"too many indices: {used} for a tensor of rank {rank}")
    if not ellipses:
        return items
    return [*items[: ellipses[0]], *[slice(None)] * (rank - used), *items[ellipses[0] + 1 :]]


def range_of(part: slice) -> tuple[Any, Any, Any]:
    """The start, the stop and the step, with none left out."""
    step = 1 if part.step is None else part.step
    first, end = (0, _compiler.UNBOUNDED) if step > 0 else (_compiler.UNBOUNDED, -_compiler.UNBOUNDED)
    return first if part.start is None else part.start, end if part.stop is None else part.stop, step


def puts_positions_first(items: list[Any]) -> bool:
    """NumPy counts integers among the arrays, and puts their axes first unless they all stand together."""
    picking = [position for position, item in enumerate(items) if not is_basic(item)]
    return picking[-1] - picking[0] >= len(picking)

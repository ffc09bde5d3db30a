"""Differentiation of functions whose arguments are nests of tensors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from kiln import ops
from kiln._tensor import Tensor
from kiln._tree import leaves, map_leaves


def refilled(tree: Any, values: Sequence[Any]) -> Any:
    """The same nest with other leaves."""
    remaining = iter(values)
    return map_leaves(lambda _, leaf: None if leaf is None else next(remaining), tree)


def flattened(tree: Any) -> list[Any]:
    return [leaf for _, leaf in leaves(tree) if leaf is not None]


def value_and_grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that gives `function`'s result and its gradient, for use while tracing.

    The result is a float of one element, or a tuple that starts with one. The gradient is with respect to
    the argument at `argnums`, in the same tuples, lists and dicts; for several positions, a tuple of those.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if not all(0 <= position < len(args) for position in positions) or len({*positions}) < len(positions):
            raise TypeError(f"argnums={argnums} does not choose among {len(args)} positional arguments")
        chosen = [args[position] for position in positions]
        result = None

        def of_tensors(tensors: list[Tensor]) -> list[Any]:
            nonlocal result
            replaced = dict(zip(positions, refilled(chosen, tensors), strict=True))
            result = function(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)
            return flattened(result)

        results, gradients = ops.value_and_grad(of_tensors, flattened(chosen))
        nested = refilled(chosen, gradients)
        return refilled(result, results), nested[0] if isinstance(argnums, int) else tuple(nested)

    return differentiated


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """`value_and_grad`, for the gradient alone."""
    both = value_and_grad(function, argnums)
    return functools.wraps(function)(lambda *args, **kwargs: both(*args, **kwargs)[1])

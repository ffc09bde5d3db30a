"""Nests of tuples, lists and dicts, in which functions take and return their tensors."""

from collections.abc import Callable
from typing import Any


def map_leaves(function: Callable[[str, Any], Any], tree: Any, name: str = "") -> Any:
    """The same nest with `function(name, leaf)` for each leaf. Names are paths, such as `layers_0_bias`."""

    def inner(key: object, item: Any) -> Any:
        return map_leaves(function, item, f"{name}_{key}" if name else str(key))

    if isinstance(tree, dict):
        return {key: inner(key, item) for key, item in tree.items()}
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*map(inner, tree._fields, tree))
    if isinstance(tree, tuple | list):
        items = [inner(position, item) for position, item in enumerate(tree)]
        return items if isinstance(tree, list) else tuple(items)
    return function(name, tree)


def leaves(tree: Any) -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    map_leaves(lambda name, leaf: found.append((name, leaf)), tree)
    return found

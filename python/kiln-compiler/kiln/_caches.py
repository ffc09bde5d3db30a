"""torch.export takes only tensors in plain containers, so the caches of transformers cross it as such."""

import copy
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kiln._arrays import TensorSpec, spec_of
from kiln._errors import CompileError
from kiln._examples import as_call
from kiln._executable import Executable
from kiln._tree import leaves, map_leaves

PAST = "past"
PARTS = ("self_attention_cache", "cross_attention_cache")


def is_cache(value: object) -> bool:
    cache_utils = sys.modules.get("transformers.cache_utils")
    return cache_utils is not None and isinstance(value, cache_utils.Cache)


def caches_among(examples: Any) -> dict[int | str, Any]:
    """By their positions or keywords."""
    args, kwargs = as_call(examples)
    arguments: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
    return {key: value for key, value in arguments if is_cache(value)}


def tensors_in(cache: Any) -> Any:
    if hasattr(cache, PARTS[0]):
        return {part: tensors_in(getattr(cache, part)) for part in PARTS}
    for layer in cache.layers:
        if type(layer).__name__ not in ("DynamicLayer", "DynamicSlidingWindowLayer"):
            raise CompileError(
                f"a cache with a {type(layer).__name__} cannot be an input or an output; "
                "use kiln.transformers.compile"
            )
    return [
        {"keys": layer.keys, "values": layer.values} if layer.is_initialized else {} for layer in cache.layers
    ]


def without_caches(tree: Any) -> Any:
    return map_leaves(lambda _, leaf: tensors_in(leaf) if is_cache(leaf) else leaf, tree)


def described(cache: Any, bounds: Mapping[str, tuple[int, int]], is_own: bool = True) -> Any:
    """The types of its tensors. Their length is free if `bounds` has "past"."""
    if hasattr(cache, PARTS[0]):
        return {part: described(getattr(cache, part), bounds, part == PARTS[0]) for part in PARTS}
    longest = bounds[PAST][1] if PAST in bounds else cache.get_seq_length()
    if any(longest >= getattr(layer, "sliding_window", longest + 2) - 1 for layer in cache.layers):
        raise CompileError(
            "the cache can fill its sliding window, after which its tensors do not tell the position; "
            "use kiln.transformers.compile"
        )

    def spec(_: str, tensor: Any) -> TensorSpec:
        own = spec_of(tensor)
        batch = "batch" if "batch" in bounds else own.shape[0]
        return TensorSpec(
            own.dtype,
            (batch, *own.shape[1:-2], PAST if PAST in bounds and is_own else own.shape[-2], own.shape[-1]),
        )

    return map_leaves(spec, tensors_in(cache))


def refilled(example: Any, tensors: Any) -> Any:
    cache = copy.copy(example)
    if hasattr(example, PARTS[0]):
        cache.is_updated = dict(example.is_updated)
        for part in PARTS:
            setattr(cache, part, refilled(getattr(example, part), tensors[part]))
        return cache
    cache.layers = [copy.copy(layer) for layer in example.layers]
    for layer, own in zip(cache.layers, tensors, strict=True):
        vars(layer).update(own)
        if own and hasattr(layer, "cumulative_length"):
            layer.cumulative_length = own["keys"].shape[-2]
    return cache


@contextmanager
def passing_caches(module: Any, examples: Mapping[int | str, Any]) -> Iterator[None]:
    """While it lasts, the module takes and gives tensors in place of caches."""

    def before(_: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def argument(key: int | str, value: Any) -> Any:
            return refilled(examples[key], value) if key in examples else value

        return tuple(argument(*item) for item in enumerate(args)), {
            key: argument(key, value) for key, value in kwargs.items()
        }

    def after(_: object, __: object, result: Any) -> Any:
        return without_caches(result) if any(is_cache(leaf) for _, leaf in leaves(result)) else None

    with module.register_forward_pre_hook(before, with_kwargs=True), module.register_forward_hook(after):
        yield


class ExecutableWithCaches(Executable):
    """It takes a cache where the model did, as well as the cache's tensors under their own names."""

    __module__ = "kiln"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and isinstance(by_name := args[0], Mapping):
            args, kwargs = (), {**by_name, **kwargs}
        return super().__call__(
            *(leaf for _, leaf in leaves(without_caches(args))), **dict(leaves(without_caches(kwargs)))
        )

    def new_context(self, *, threads: int | None = None) -> Executable:
        return ExecutableWithCaches(self._loaded, self._threads if threads is None else threads)

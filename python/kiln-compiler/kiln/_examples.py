"""From the examples that a user gives to the types of a model's inputs."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from kiln._arrays import TensorSpec, is_array, spec_of
from kiln._memory_orders import with_order_of
from kiln._tree import leaves, map_leaves

BATCH = "batch"


class Call(NamedTuple):
    """Arguments in which each tensor is a TensorSpec. Anything else reaches the model as it is."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def specs(self) -> list[TensorSpec]:
        return [leaf for _, leaf in leaves(self) if isinstance(leaf, TensorSpec)]

    def dim_names(self) -> set[str]:
        return {size for spec in self.specs() for size in spec.shape if isinstance(size, str)}


def as_call(examples: Any) -> Call:
    if isinstance(examples, Call):
        return examples
    if isinstance(examples, Mapping):
        return Call((), dict(examples))
    return Call(tuple(examples) if isinstance(examples, tuple | list) else (examples,), {})


def batch_size(examples: Any, dim_names: Collection[str]) -> dict[str, int]:
    """The size that "batch" has in the examples, if `dim_names` has it and an array has an axis."""
    if BATCH not in dim_names:
        return {}
    shapes = [spec_of(leaf).shape for _, leaf in leaves(as_call(examples)) if is_array(leaf)]
    return next(({BATCH: int(shape[0])} for shape in shapes if shape), {})


def describe_examples(examples: Any, dim_names: Collection[str]) -> Call:
    """If `dim_names` has "batch", that is the first axis of the first array, and of each as long as it."""
    given = as_call(examples)
    batch = batch_size(given, dim_names).get(BATCH)

    def describe(_: str, leaf: Any) -> Any:
        if not is_array(leaf):
            return leaf
        spec = spec_of(leaf)
        spec = TensorSpec(spec.dtype, (BATCH, *spec.shape[1:])) if spec.shape[:1] == (batch,) else spec
        return with_order_of(leaf, spec)

    described: Call = map_leaves(describe, given)
    return described

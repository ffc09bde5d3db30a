"""Whether a module that changes itself, in ways that no variable can follow, does the same on each call.

A table that it fills on the first call changes nothing later, and neither does a log or a counter that it
never reads. So Kiln calls the module several times on stand-ins, and compares the calls op by op.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from kiln._torch.draws import LOW_AND_HIGH_WORDS, drawing_from
from kiln._torch.holders import Path
from kiln._torch.snapshot import SYMBOLIC_TYPES, Snapshot, geometry_of, storage_of
from kiln._torch.state import copy_back, has_same_type

MOST_CALLS = 8
# A model that draws from Python's generators in training may take the same branch several times by chance.
CALLS_WITH_DRAWS = 32


class Unknown:
    """Stands for a value that changes with each call. It can be added to, but any look at it raises."""

    def _stays(self, *_: object) -> "Unknown":
        return self

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("the value changes with each call")

    def _takes(self, *_: object) -> None:
        pass

    __add__ = __radd__ = __sub__ = detach = _stays
    __setitem__ = append = appendleft = extend = add = update = clear = _takes
    __bool__ = __eq__ = __ne__ = __hash__ = _refuse


class History(TorchDispatchMode):
    """Numbers the contents of each storage, so that the same computation always gives the same number."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self._numbers: dict[Hashable, int] = {}
        self._contents: dict[object, int] = {}
        self._varying: set[object] = set()  # These depend on what differs from call to call.
        self._draws = itertools.count()
        self.numbers_read: list[int] = []

    def begin_call(self, fresh: Iterable[torch.Tensor]) -> None:
        """`fresh` are this call's inputs and variables. What earlier calls made of theirs is like nothing."""
        for storage in self._varying:
            self._contents[storage] = self._number(object())
        for position, tensor in enumerate(fresh):
            self._contents[storage_of(tensor)] = self._number(position)
            self._varying.add(storage_of(tensor))
        self._draws, self.numbers_read = itertools.count(), []

    def describe(self, tree: Any) -> Hashable:
        return tuple(self._describe_leaf(leaf) for leaf in pytree.tree_leaves(tree))

    def _describe_leaf(self, leaf: Any) -> Hashable:
        if isinstance(leaf, torch.fx.GraphModule):
            return str(leaf.code)
        if not isinstance(leaf, torch.Tensor):
            return "read" if depends_on_data(leaf) else repr(leaf)
        storage = storage_of(leaf)
        if storage not in self._contents:
            with _disable_current_modes():
                elements = (
                    object()
                    if is_fake(leaf)
                    else bytes(leaf.flatten().contiguous().view(torch.uint8).numpy())
                )
            self._contents[storage] = self._number(elements)
        return self._contents[storage], leaf.ndim if depends_on_data(leaf) else geometry_of(leaf)

    def _number(self, cause: Hashable) -> int:
        return self._numbers.setdefault(cause, len(self._numbers))

    def __torch_dispatch__(
        self, op: Any, _: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        is_random = torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
        cause = self._number((op, self.describe((args, kwargs)), next(self._draws) if is_random else None))
        varies = is_random or any(storage in self._varying for storage in storages_in((args, kwargs)))
        result = op(*args, **kwargs)
        if isinstance(result, SYMBOLIC_TYPES):
            self.numbers_read.append(cause)
        parameters = op._schema.arguments if isinstance(op, torch._ops.OpOverload) else []
        given = dict(zip((each.name for each in parameters), args, strict=False)) | dict(kwargs)
        written = storages_in([given.get(each.name) for each in parameters if each.is_write])
        created = [storage for storage in storages_in(result) if storage not in self._contents]
        for position, storage in enumerate(written + created):
            self._contents[storage] = self._number((cause, position))
            if varies:
                self._varying.add(storage)
        return result


def depends_on_data(value: Any) -> bool:
    """Such a number or shape has another name on each call, unlike one that the inputs' sizes give."""
    return isinstance(value, (torch.Tensor, *SYMBOLIC_TYPES)) and bool(free_unbacked_symbols(value))


def pretend_sizes_were_smaller(module: torch.nn.Module) -> bool:
    """Alters the free sizes that a call has stored, as if it had seen others. False if there are none."""
    stored = Snapshot(module)
    sizes = {
        path: each
        for path, each in stored.values.items()
        if isinstance(each, torch.SymInt | torch.SymFloat) and not depends_on_data(each)
    }
    for path, size in sizes.items():
        stored.put(path, size - 1)
    return bool(sizes)


def storages_in(tree: Any) -> list[object]:
    return [storage_of(leaf) for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def repeats_itself(
    module: torch.nn.Module, run: Callable[[Any], Any], inputs: Any, state: list[Path]
) -> bool:
    """Call this during export. `run` calls the module, and `state` are the tensors that become variables."""
    given = Snapshot(module)
    for path in state:
        if not is_fake(tensor := given.tensors[path]):
            given.put(path, torch.empty(tensor.shape, dtype=tensor.dtype))
    history, start = History(), Snapshot(module)
    variables = [start.tensors[path] for path in state]

    def call() -> Hashable:
        own = pytree.tree_map_only(torch.Tensor, torch.clone, inputs)
        tensors = [leaf for leaf in pytree.tree_leaves(own) if isinstance(leaf, torch.Tensor)]
        history.begin_call([*tensors, *variables])
        with history:
            result = run(own)
            after = Snapshot(module)
            assigned = [path for path in state if after.values[path] is not start.tensors[path]]
            assigned = [path for path in assigned if has_same_type(start.tensors[path], after.values[path])]
            result = copy_back(start, after, assigned, result)
        for path in assigned:
            after.put(path, start.tensors[path])
        return history.describe((result, tensors, variables)), *history.numbers_read

    first = call()
    unknown: list[Path] = []
    try:
        if pretend_sizes_were_smaller(module) and call() != first:
            return False
        if Snapshot(module).generators != start.generators:
            for word in LOW_AND_HIGH_WORDS:
                with drawing_from(word):
                    if call() != first:
                        return False
        for count in range(CALLS_WITH_DRAWS + MOST_CALLS):
            before = Snapshot(module)
            if call() != first:
                return False
            after = Snapshot(module)
            changed = [path for path in before.changes(after) if path not in unknown]
            may_differ = (
                before.generators != after.generators and module.training and count < CALLS_WITH_DRAWS
            )
            if not changed and not may_differ:
                return True
            unknown += changed
            for path in unknown:
                after.put(path, Unknown())
    except Exception:  # It has looked at an unknown value.
        return False
    finally:
        given.restore()
    return False

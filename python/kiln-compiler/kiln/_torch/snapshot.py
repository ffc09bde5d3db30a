"""All that a PyTorch module's forward can reach and change, so that Kiln can see a change and undo it."""

import io
import pickle
import random
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from kiln._torch.holders import MISSING, Path, Unnamed, assign, entries_of

PLAIN_TYPES = (bool, int, float, complex, str, bytes, np.generic, torch.dtype, torch.device, type(None))
SYMBOLIC_TYPES = (torch.SymInt, torch.SymFloat, torch.SymBool)


def inner_state(value: Any) -> Any:
    """A copy of what can change inside an object that has no entries."""
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.flags.writeable and not value.dtype.hasobject else None
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    # Nothing shows how far an iterator has come, so it always counts as changed.
    return object() if isinstance(value, Iterator) and not isinstance(value, io.IOBase) else None


def storage_of(tensor: torch.Tensor) -> object:
    return tensor.untyped_storage() if tensor.layout is torch.strided else tensor


def geometry_of(tensor: torch.Tensor) -> str:
    strides = (tensor.stride(), tensor.storage_offset()) if tensor.layout is torch.strided else None
    return f"{tensor.dtype} {tensor.shape} {strides} {tensor.is_conj()} {tensor.is_neg()}"


def is_static(tensor: torch.Tensor) -> bool:
    return all(isinstance(size, int) for size in tensor.shape)


def is_same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor):
        return storage_of(old) is storage_of(new) and geometry_of(old) == geometry_of(new)
    is_value = isinstance(old, PLAIN_TYPES + SYMBOLIC_TYPES)
    return is_value and type(old) is type(new) and repr(old) == repr(new)


def version_of(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


class Snapshot:
    """Every value within a module at one moment, by its path from that module."""

    def __init__(self, root: torch.nn.Module) -> None:
        self.values: dict[Path, Any] = {}
        self._entries: dict[Path, dict[Any, Any]] = {}
        self._inner_states: dict[Path, Any] = {}
        seen = set()
        # Breadth first, so that an object which has several paths is looked into at its shortest.
        pending: deque[tuple[Path, Any]] = deque([((), root)])
        while pending:
            path, value = pending.popleft()
            self.values[path] = value
            if isinstance(value, PLAIN_TYPES) or (id(value) in seen and not isinstance(value, tuple)):
                continue
            seen.add(id(value))
            if (entries := entries_of(value)) is not None:
                self._entries[path] = entries
                pending.extend(((*path, key), item) for key, item in entries.items())
            elif (state := inner_state(value)) is not None:
                self._inner_states[path] = state
        self.tensors = {path: each for path, each in self.values.items() if isinstance(each, torch.Tensor)}
        # Tracing would fix what the model draws from these.
        self.generators = {"random": random.getstate(), "numpy.random": pickle.dumps(np.random.get_state())}
        self._versions = {path: version_of(tensor) for path, tensor in self.tensors.items()}
        self._storages = {path: storage_of(tensor) for path, tensor in self.tensors.items()}
        self._geometries = {
            path: geometry_of(tensor) for path, tensor in self.tensors.items() if is_static(tensor)
        }

    def is_registered(self, path: Path) -> bool:
        """Whether a tensor is a parameter or a buffer of one of the submodules."""
        owners = [self.values[path[:length]] for length in range(len(path))]
        if not all(isinstance(owner, torch.nn.Module) for owner in owners):
            return False
        return path[-1] in owners[-1]._buffers or path[-1] in owners[-1]._parameters

    def written(self) -> list[Path]:
        """The tensors that have been written in place since."""
        return [path for path, tensor in self.tensors.items() if version_of(tensor) != self._versions[path]]

    def moved(self) -> list[Path]:
        """The tensors that have been given other storage, another shape or other strides since."""
        return [
            path
            for path, each in self.tensors.items()
            if storage_of(each) is not self._storages[path]
            or (path in self._geometries and geometry_of(each) != self._geometries[path])
        ]

    def sharing_storage(self, path: Path) -> list[Path]:
        """The other tensors that had the same storage as this one."""
        own = self._storages[path]
        return [other for other, storage in self._storages.items() if storage is own and other != path]

    def changes(self, later: "Snapshot", path: Path = ()) -> Iterator[Path]:
        """The values that have been replaced. A container that has gained or lost items counts as one."""
        old, new = self.values.get(path, MISSING), later.values.get(path, MISSING)
        if path in self._entries and path in later._entries and type(old) is type(new):
            keys, new_keys = self._entries[path], later._entries[path]
            if keys.keys() != new_keys.keys() and isinstance(old, dict | list | tuple | deque):
                yield path
                return
            for key in keys | new_keys:
                if (key in keys and key in new_keys) or not isinstance(key, Unnamed):
                    yield from self.changes(later, (*path, key))
        elif not is_same(old, new) or self._inner_states.get(path) != later._inner_states.get(path):
            yield path

    def put(self, path: Path, value: Any) -> None:
        """Changes the module, whose containers must still be those of this snapshot."""
        holder = self.values[path[:-1]]
        if not isinstance(holder, tuple):
            return assign(holder, path[-1], value)
        items = [value if position == path[-1] else item for position, item in enumerate(holder)]
        self.values[path[:-1]] = holder._make(items) if hasattr(holder, "_make") else tuple(items)
        return self.put(path[:-1], self.values[path[:-1]])

    def restore(self) -> None:
        """Puts every value back in its place. The elements of tensors stay as they are."""
        for path, entries in self._entries.items():
            holder = self.values[path]
            now = {} if isinstance(holder, tuple) else entries_of(holder) or {}
            keys = [key for key in entries | now if entries.get(key, MISSING) is not now.get(key, MISSING)]
            if isinstance(holder, tuple) or not keys:
                continue
            if isinstance(holder, list | deque):
                holder.clear()
                holder.extend(entries.values())
                continue
            for key in keys:
                if not isinstance(key, Unnamed):
                    assign(holder, key, entries.get(key, MISSING))
        for path, state in self._inner_states.items():
            value = self.values[path]
            if isinstance(value, np.ndarray) and value.tobytes() != state:
                value[...] = np.frombuffer(state, value.dtype).reshape(value.shape)
            elif isinstance(value, set) and value != state:
                value.clear()
                value.update(state)

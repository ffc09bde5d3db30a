"""Export keeps only what a module writes into a tensor. This turns its other state into such writes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree

from kiln._errors import CompileError
from kiln._torch.holders import OWN_PREFIX, Path, name_of
from kiln._torch.snapshot import Snapshot, storage_of


def listed(paths: Iterable[Path]) -> str:
    return ", ".join(dict.fromkeys(f"'{name_of(path)}'" for path in paths))


def has_same_type(old: Any, new: Any) -> bool:
    """A free size is the same as no number, and asking would fix it."""
    if not (isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor)):
        return False
    return old.dtype == new.dtype and str(old.shape) == str(new.shape)


@contextmanager
def left_as_it_is(module: torch.nn.Module) -> Iterator[Snapshot]:
    """Export runs the module on stand-ins for its parameters and buffers, but on the rest for real."""
    snapshot = Snapshot(module)
    registered = {id(each) for each in (*module.parameters(), *module.buffers())}
    copies = {
        path: each.detach().clone() for path, each in snapshot.tensors.items() if id(each) not in registered
    }
    try:
        yield snapshot
    finally:
        snapshot.restore()
        for path in copies.keys() & snapshot.written():
            snapshot.tensors[path].detach().copy_(copies[path])


@contextmanager
def seeing_writes() -> Iterator[None]:
    """Export cannot follow `.data`, and it copies what the outermost module assigns in the wrong order."""
    data = property(lambda tensor: tensor.detach(), torch._C.TensorBase.data.__set__)
    hooks = torch.nn.modules.module._global_buffer_registration_hooks
    with mock.patch.object(torch.Tensor, "data", data), mock.patch.dict(hooks, clear=True):
        yield


def copy_back(before: Snapshot, after: Snapshot, paths: list[Path], result: Any) -> Any:
    """Writes the tensors that were assigned into those that they replaced, which `result` may still use."""
    overwritten = {id(storage_of(before.tensors[path])) for path in paths}

    def rescued(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone() if id(storage_of(tensor)) in overwritten else tensor

    if any(
        isinstance(leaf, torch.Tensor) and id(storage_of(leaf)) in overwritten
        for leaf in pytree.tree_leaves(result)
    ):
        result = pytree.tree_map_only(torch.Tensor, rescued, result)
    for path, new in [(path, rescued(after.tensors[path].detach())) for path in paths]:
        old = before.tensors[path]
        (old.detach() if old.requires_grad else old).copy_(new)
    return result


class Changes:
    """What one call did to a module."""

    def __init__(self, before: Snapshot, after: Snapshot) -> None:
        if moved := before.moved():
            raise CompileError(
                f"the model gives {listed(moved)} other storage or another shape in place, as by setting "
                ".data; write with copy_ instead"
            )
        replaced = list(before.changes(after))
        self.written = before.written()
        self.assigned = [
            path for path in replaced if has_same_type(before.values.get(path), after.values.get(path))
        ]
        self.others = [path for path in replaced if path not in self.assigned]
        self.generators = [
            (name,) for name, state in before.generators.items() if after.generators[name] != state
        ]
        self.others += self.generators
        # Each variable has storage of its own, so a write to one would miss the other.
        for path in self.assigned:
            sharers = [path, *before.sharing_storage(path), *after.sharing_storage(path)]
            if len(sharers) > 1 and set(sharers) & set(self.written):
                raise CompileError(
                    f"the model writes in place to storage that {listed(sharers)} share from one call to "
                    "the next; clone what it assigns"
                )


class StateKeeper:
    """Runs a module during export so that the tensors which it assigns become variables.

    The first trace shows which they are. Those that are no buffers become such for a second one.
    """

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._promoted: dict[Path, str] = {}
        self._aliases: dict[Path, Path] = {}
        self.changes: Changes

    def around_forward(self) -> Callable[[Any], Any]:
        """Call this before the forward, and what it gives on the result."""
        start = Snapshot(self._module)
        for path, name in self._promoted.items():
            start.put(path, self._module.get_buffer(name))
        for path, registered in self._aliases.items():
            start.put(path, start.tensors[registered])
        before = Snapshot(self._module)

        def finish(result: Any) -> Any:
            after = Snapshot(self._module)
            self.changes = Changes(before, after)
            kept = [
                path for path in self.changes.assigned if before.is_registered(path) or path in self._promoted
            ]
            result = copy_back(before, after, kept, result)
            before.restore()
            start.restore()
            return result

        return finish

    def export(self, trace: Callable[[], torch.export.ExportedProgram]) -> torch.export.ExportedProgram:
        with left_as_it_is(self._module) as snapshot:
            self._find_aliases(snapshot)
            try:
                first = trace()
            except CompileError as error:
                if not (written := snapshot.written()):
                    raise
                raise CompileError(f"the model keeps state in {listed(written)}, and {error}") from error
        state = listed([*self.changes.assigned, *self.changes.written])
        if not state:
            return first
        with left_as_it_is(self._module) as snapshot:
            try:
                if not self._promote(snapshot):
                    return first
                self._find_aliases(Snapshot(self._module))
                try:
                    second = trace()
                except CompileError as error:
                    raise CompileError(f"the model keeps state in {state}, and {error}") from error
            finally:
                for name in set(self._promoted.values()):
                    delattr(self._module, name)
        return self._named(second)

    def _find_aliases(self, snapshot: Snapshot) -> None:
        """Export takes a parameter or buffer for a constant where it lies in a list or a closure."""
        registered = {
            id(each): path for path, each in snapshot.tensors.items() if snapshot.is_registered(path)
        }
        self._aliases = {
            path: registered[id(each)]
            for path, each in snapshot.tensors.items()
            if id(each) in registered and not snapshot.is_registered(path)
        }

    def _promote(self, snapshot: Snapshot) -> bool:
        """Gives each tensor that holds state a buffer and storage of its own. False if all have those."""
        # Where two places start with one tensor, the first call may move it between them unseen.
        replaced = {id(snapshot.tensors[path]) for path in self.changes.assigned}
        assigned = [
            path
            for path, tensor in snapshot.tensors.items()
            if path in self.changes.assigned
            or (id(tensor) in replaced and not isinstance(tensor, torch.nn.Parameter))
        ]
        written = [path for path in self.changes.written if path not in self._aliases]
        by_identity: dict[object, str] = {}
        is_changed = False
        for path in dict.fromkeys([*assigned, *written]):
            tensor, sharers = snapshot.tensors[path], snapshot.sharing_storage(path)
            if snapshot.is_registered(path):
                if path in assigned and sharers and not isinstance(tensor, torch.nn.Parameter):
                    snapshot.put(path, tensor.detach().clone())
                    is_changed = True
                continue
            if path in written and any(
                snapshot.tensors[other] is not tensor or snapshot.is_registered(other) for other in sharers
            ):
                raise CompileError(
                    f"the model writes to storage that {listed([path, *sharers])} share; give each its own"
                )
            name = by_identity.setdefault(
                path if path in assigned else id(tensor), f"{OWN_PREFIX}{len(by_identity)}"
            )
            self._module.register_buffer(name, tensor.detach().clone())
            self._promoted[path] = name
        return is_changed or bool(self._promoted)

    def _named(self, exported: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
        """Names the promoted tensors after their paths. One that is never read is no state, and goes."""
        paths = {name: path for path, name in reversed(self._promoted.items())}
        nodes = {node.name: node for node in exported.graph.find_nodes(op="placeholder")}
        taken = {spec.target for spec in exported.graph_signature.input_specs}
        for spec in exported.graph_signature.input_specs:
            if spec.target not in paths:
                continue
            path, users = paths[spec.target], list(nodes[spec.arg.name].users)
            if (
                path in self.changes.assigned
                and len(users) == 1
                and not users[0].users
                and users[0].target is torch.ops.aten.copy_.default
                and users[0].args[0].name == spec.arg.name
            ):
                exported.graph.erase_node(users[0])
            name = name_of(path)
            while name in taken:
                name += "_"
            taken.add(name)
            exported.state_dict[name] = exported.state_dict.pop(spec.target)
            spec.target = name
        return exported

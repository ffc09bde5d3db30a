"""The objects that a module's forward can reach, each seen as a table of entries that can be read and set."""

import dis
import functools
import inspect
import pathlib
import sys
import types
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

Path: TypeAlias = tuple[Hashable, ...]

MISSING: Any = object()
OWN_AND_STANDARD = {"kiln", "numpy", "torch", *sys.stdlib_module_names}
MODULE_TABLES = ("_parameters", "_buffers", "_modules")
# The buffers that Kiln adds while it traces.
OWN_PREFIX = "kiln_state_"
# Beside what every module has, the copies that a recurrent layer keeps of its parameters.
BOOKKEEPING = {*vars(torch.nn.Module()), "_flat_weights", "_flat_weight_refs"} - {"training"}


@dataclass(frozen=True)
class Unnamed:
    """A step of a path that its name leaves out, such as that from a module to its class."""

    step: Hashable


def name_of(path: Path) -> str:
    return ".".join(str(key) for key in path if not isinstance(key, Unnamed))


def is_users(kind: Any) -> bool:
    return (kind.__module__ or "").partition(".")[0] not in OWN_AND_STANDARD


@functools.lru_cache(maxsize=1024)
def is_installed(module_name: str | None) -> bool:
    """Whether code comes with Python or with a package, rather than from the user's own files."""
    name = module_name or ""
    folders = pathlib.Path(getattr(sys.modules.get(name), "__file__", None) or "").parts
    package = name.partition(".")[0]
    return package in OWN_AND_STANDARD or "site-packages" in folders or "dist-packages" in folders


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType, kinds: tuple[str, ...]) -> frozenset[str]:
    """Those that instructions of some kinds use, in nested functions and comprehensions too."""
    nested = (names_in(each, kinds) for each in code.co_consts if isinstance(each, types.CodeType))
    own = frozenset(each.argval for each in dis.get_instructions(code) if each.opname.endswith(kinds))
    return own.union(*nested)


@dataclass(frozen=True)
class ModulePart:
    """The attributes of a Python module that one function names. The rest could be a whole program."""

    module: types.ModuleType
    names: frozenset[str]


# Two snapshots must find the same object.
part_of = functools.cache(ModulePart)


def followed(values: dict[str, Any], attributes: frozenset[str], home: str | None) -> dict[Any, Any]:
    """Leaves out installed code from other modules than `home`, which would lead through libraries."""
    found: dict[Any, Any] = {}
    for name, value in values.items():
        if isinstance(value, types.ModuleType) and not is_installed(value.__name__):
            found[name] = part_of(value, attributes)
        elif not isinstance(value, type | types.FunctionType) or (
            value.__module__ == home or not is_installed(value.__module__)
        ):
            found[name] = value
    return found


def variables_of(function: types.FunctionType) -> dict[Any, Any]:
    """Those of its closure, the globals that it names, its arguments' defaults and its own attributes."""
    code = function.__code__
    names = sorted(names_in(code, ("_GLOBAL",)) & function.__globals__.keys())
    found = {name: function.__globals__[name] for name in names} | defaults_of(function)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:
            found[name] = None  # It has no value yet.
    entries = followed(found, names_in(code, ("_ATTR", "_METHOD")), function.__module__)
    return entries | {Unnamed("attributes"): vars(function)}


def defaults_of(function: types.FunctionType) -> dict[str, Any]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    return dict(reversed(defaults.items())) | (function.__kwdefaults__ or {})


def set_variable(function: types.FunctionType, name: str, value: Any) -> None:
    if name in function.__code__.co_freevars and function.__closure__:
        function.__closure__[function.__code__.co_freevars.index(name)].cell_contents = value
    elif function.__kwdefaults__ and name in function.__kwdefaults__:
        function.__kwdefaults__[name] = value
    elif function.__defaults__ and name in (defaults := defaults_of(function)):
        function.__defaults__ = tuple((defaults | {name: value}).values())[: len(function.__defaults__)]
    else:
        assign(function.__globals__, name, value)


def entries_of(holder: Any) -> dict[Any, Any] | None:
    """What an object holds, or None if Kiln does not look inside it."""
    if isinstance(holder, torch.nn.Module):
        own = vars(holder)
        entries = {name: value for table in MODULE_TABLES for name, value in own[table].items()}
        entries = {name: value for name, value in entries.items() if not name.startswith(OWN_PREFIX)}
        entries |= {name: value for name, value in own.items() if name not in BOOKKEEPING}
        hooks = (*holder._forward_pre_hooks.values(), *holder._forward_hooks.values())
        code = [each for each in (*type(holder).__mro__, *hooks) if is_users(each)]
        return entries | {Unnamed(id(each)): each for each in code}
    if isinstance(holder, ModulePart):
        own = vars(holder.module)
        return followed({name: own[name] for name in sorted(holder.names & own.keys())}, holder.names, None)
    if isinstance(holder, dict):
        # A subclass may make something else of each value that it is asked for.
        return dict(dict.items(holder))
    if isinstance(holder, list | tuple | deque):
        return dict(enumerate(holder))
    if isinstance(holder, types.FunctionType):
        return variables_of(holder) if is_users(holder) else None
    if isinstance(holder, type):
        if not is_users(holder):
            return None
        own = {
            name: value
            for name, value in vars(holder).items()
            if name == "__call__" or not name.startswith("__")
        }
        data = {name: value for name, value in own.items() if not hasattr(value, "__get__")}
        methods = {name: getattr(value, "__wrapped__", value) for name, value in own.items()}
        return data | {Unnamed(name): each for name, each in methods.items() if inspect.isfunction(each)}
    if isinstance(holder, types.MethodType):
        return {Unnamed("self"): holder.__self__}
    if isinstance(holder, torch.Tensor) or not (
        is_users(type(holder)) or type(holder) is types.SimpleNamespace
    ):
        return None
    slots = {name: getattr(holder, name) for name in slots_of(type(holder)) if hasattr(holder, name)}
    return slots | dict(vars(holder) if type(holder).__dictoffset__ else {})


def slots_of(kind: type) -> list[str]:
    members = [item for each in kind.__mro__ if is_users(each) for item in vars(each).items()]
    return [name for name, value in members if isinstance(value, types.MemberDescriptorType)]


def assign(holder: Any, key: Any, value: Any) -> None:
    """Sets an entry, or removes it for MISSING, without running any of the holder's own code."""
    if isinstance(holder, type):
        return delattr(holder, key) if value is MISSING else setattr(holder, key, value)
    if isinstance(holder, types.FunctionType):
        return set_variable(holder, key, value)
    if isinstance(holder, ModulePart):
        table: Any = vars(holder.module)
    elif isinstance(holder, dict | list | deque):
        table = holder
    elif key in slots_of(type(holder)):
        return object.__delattr__(holder, key) if value is MISSING else object.__setattr__(holder, key, value)
    else:
        tables = MODULE_TABLES if isinstance(holder, torch.nn.Module) else ()
        table = next((vars(holder)[each] for each in tables if key in vars(holder)[each]), vars(holder))
    if value is MISSING:
        del table[key]
    else:
        table[key] = value
    return None

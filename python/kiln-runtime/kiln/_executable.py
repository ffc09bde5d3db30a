"""Loading and running, which need no compiler."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kiln import _runtime
from kiln._arrays import Array, TensorSpec
from kiln._stream import Stream

PathLike: TypeAlias = str | os.PathLike[str]


class HostEmbedding(NamedTuple):
    table: Array
    notify: Callable[[], object] | None


custom_functions: dict[str, Callable[..., object] | HostEmbedding] = {}


def register_custom_op(name: str, function: Callable[..., object]) -> None:
    """Gives the programs that are loaded or compiled from now on a function for the custom op `name`.

    It takes a NumPy array for each operand and then the scalars. It returns an array, a tuple or None.
    """
    if not callable(function):
        raise TypeError(f"expected a function, got {type(function).__name__}")
    custom_functions[name] = function


def register_host_embedding(name: str, table: Array, notify: Callable[[], object] | None = None) -> None:
    """The same for a host embedding. Programs read and update `table`, of [rows, width], where it lies."""
    if not (
        isinstance(table, np.ndarray) and table.ndim == 2 and table.flags.carray and table.dtype.isnative
    ):
        raise TypeError("expected a dense, writable NumPy array with two axes")
    custom_functions[name] = HostEmbedding(table, notify)


def registered_custom_ops() -> _runtime.CustomOps:
    return _runtime.to_custom_ops(custom_functions)


def specs_by_name(described: _runtime.Described) -> dict[str, TensorSpec]:
    return {name: TensorSpec(dtype, shape) for name, dtype, shape in described}


def decode_metadata(items: Mapping[bytes, bytes]) -> dict[str, str]:
    return {
        key.decode(errors="surrogateescape"): text.decode(errors="surrogateescape")
        for key, text in items.items()
    }


class Entry(_runtime.Caller):
    """An entry point. Call it with its inputs: by position, by name, or in one dict.

    An input is any array that supports DLPack, a number or a list. The result is a new NumPy array, a tuple
    of them in the order of `outputs`, or None if there are none. A call releases the GIL, and may be made
    from any thread.
    """

    __module__ = "kiln"
    _stream_type = Stream

    @property
    def name(self) -> str:
        return self._name()

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        return specs_by_name(self._inputs())

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        return specs_by_name(self._outputs())

    @property
    def dims(self) -> dict[str, tuple[int, int | None]]:
        """The least and the greatest size of each free dimension."""
        return self._dims()

    @property
    def batch_dim(self) -> str | None:
        """The free dimension along which calls are independent, if the compiler has proved one."""
        return self._batch_dim()

    @property
    def streamed_inputs(self) -> dict[str, TensorSpec]:
        return specs_by_name(self._streamed_inputs())

    @property
    def streamed_outputs(self) -> dict[str, TensorSpec]:
        return specs_by_name(self._streamed_outputs())

    @property
    def can_stall(self) -> bool:
        """Whether, in a stream, a result can wait until more is pushed or the stream is closed."""
        return self._can_stall()

    def stream(
        self,
        source: Iterable[Any] | None = None,
        *,
        depth: int = 3,
        keep_last: bool = False,
        low_latency: bool = False,
    ) -> Stream:
        """Runs the entry point over and over, on threads of its own.

        source: Elements to push, after which the stream is closed: arrays, or tuples or dicts of inputs.
        depth: How many elements can wait on either side.
        keep_last: A new result replaces those that wait.
        low_latency: Whoever waits spins for a while before sleeping.
        """
        outfeeds: set[str | None] = {*self.streamed_outputs}
        if self.outputs or not outfeeds:
            outfeeds.add(None)
        if source is not None and len(self.inputs) > 1:  # A DataLoader gives lists.
            source = (tuple(element) if isinstance(element, list) else element for element in source)
        return self._stream_type(_runtime.Stream(self, depth, keep_last, low_latency), outfeeds, source)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {dtype}[{', '.join(map(str, shape))}]" for name, dtype, shape in described)
            for described in (self._inputs(), self._outputs())
        )
        return f"<kiln.{type(self).__name__} {self.name}({inputs}) -> ({outputs})>"


class Variables(Mapping[str, Array]):
    """The state that an executable keeps between calls. Reading and assigning both copy."""

    __module__ = "kiln"

    def __init__(self, loaded: _runtime.Loaded, contexts: _runtime.ContextPool) -> None:
        self._indices = {name: index for index, (name, _, _) in enumerate(loaded.variables())}
        self._contexts = contexts

    def __getitem__(self, name: str) -> Array:
        return self._contexts.get_variable(self._indices[name])

    def __setitem__(self, name: str, value: object) -> None:
        self._contexts.set_variable(self._indices[name], value)

    def __contains__(self, name: object) -> bool:
        return name in self._indices

    def __iter__(self) -> Iterator[str]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)

    def __repr__(self) -> str:
        return f"<kiln.Variables {list(self)}>"

    def reset(self, *names: str) -> None:
        """Gives these variables, or by default all, their initial values."""
        for name in names or self:
            self._contexts.reset_variable(self._indices[name])

    def save(self, path: PathLike) -> None:
        """Writes a checkpoint, as a safetensors file. An earlier one stays whole until this one is."""
        self._contexts.save_variables(os.fspath(path))

    def load(self, path: PathLike) -> None:
        """Reads a checkpoint. One with other variables is a LoadError, and changes nothing."""
        self._contexts.load_variables(os.fspath(path))


class Executable(Entry):
    """A compiled program, from `kiln.compile` or `kiln.load`. It acts as its first entry point.

    Calls from several threads run at the same time, unless the program has remote buffers, or variables
    other than `random_draws`: then they take turns. A call that fails leaves every variable as it was.
    """

    __module__ = "kiln"

    def __init__(self, loaded: _runtime.Loaded, threads: int | None = None, mpi: bool = False) -> None:
        contexts = _runtime.ContextPool(loaded, threads or 0, mpi)
        super().__init__(contexts, 0)
        entries = (Entry(contexts, index) for index in range(loaded.entry_count()))
        self._entries = {entry.name: entry for entry in entries}
        self._variables = Variables(loaded, contexts)
        self._loaded = loaded
        self._threads = threads
        self._mpi = mpi
        self._rank = contexts.rank()

    @property
    def entries(self) -> Mapping[str, Entry]:
        """Every entry point, by name. They share the variables."""
        return self._entries

    @property
    def variables(self) -> Variables:
        return self._variables

    @property
    def target(self) -> str:
        """The code image in use, such as "x86-64-v3"."""
        return self._loaded.target()

    @property
    def gpu(self) -> str | None:
        """The name of the Vulkan device that it runs on, or None on the CPU."""
        return self._loaded.gpu() or None

    @property
    def metadata(self) -> dict[str, str]:
        """What the source model says about itself, such as an ONNX file's `metadata_props`."""
        return decode_metadata(self._loaded.metadata())

    @property
    def options(self) -> dict[str, Any]:
        """What it was compiled with, as keywords for `kiln.compile`.

        After `max_error`, "format" has each product's format and "measured" the errors.
        """
        recorded = json.loads(self._loaded.options())
        return {
            "dims" if name == "dim" else name.replace("-", "_"): value for name, value in recorded.items()
        }

    @property
    def mpi_rank(self) -> int:
        """Which MPI rank this process is; 0 without MPI."""
        return self._rank

    def new_context(self, *, threads: int | None = None) -> Executable:
        """The same code and weights with variables of its own, which start at their initial values."""
        return Executable(self._loaded, self._threads if threads is None else threads, self._mpi)

    def save(self, path: PathLike) -> None:
        """Writes the .kiln file, in which variables have their initial values."""
        self._loaded.save(os.fspath(path))


def load(
    path: PathLike,
    *,
    threads: int | None = None,
    target: str | None = None,
    gpu: int | str | None = None,
    mpi: bool = False,
) -> Executable:
    """Loads a .kiln file. It holds native code: loading one is trusting it like a shared library.

    threads: The most that a call uses. By default, as many as this process may use.
    target: The code image, such as "x86-64-v2" or "vulkan". By default, the best that this machine can run.
    gpu: The Vulkan device, by its number or a part of its name. By default, the best.
    mpi: This process is one rank of an MPI job, in which every rank makes the same calls.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected the path of a .kiln file as a str or a Path, got {type(path).__name__}")
    return Executable(load_file(path, threads, target, gpu), threads, mpi)


def load_file(
    path: PathLike, threads: int | None, target: str | None, gpu: int | str | None
) -> _runtime.Loaded:
    device = "" if gpu is None else str(gpu)
    return _runtime.load(os.fspath(path), threads or 0, target or "", device, registered_custom_ops())

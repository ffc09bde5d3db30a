"""From any kind of model to a program, and from there to an executable."""

import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kiln import _compiler, _runtime
from kiln._caches import PAST, ExecutableWithCaches, caches_among, described, is_cache, passing_caches
from kiln._calibration import Calibration, warn_of_outcome, with_samples
from kiln._errors import CompileError, LoadError
from kiln._examples import Call, as_call, batch_size, describe_examples
from kiln._executable import Executable, PathLike, load_file
from kiln._memory_orders import OrderedExecutable
from kiln._options import Dims, Loader, parse_options
from kiln._recording import at_users_line, current, record
from kiln._tracing import trace_entry
from kiln._tree import map_leaves


class Program:
    """A captured model, which `kiln.compile` takes. As a string it is GraphIr text, less large constants."""

    __module__ = "kiln"

    def __init__(self, module: _compiler.Module) -> None:
        self._module = module

    def save(self, path: PathLike) -> None:
        """Writes a .kir file, which holds the weights too and compiles with no Python."""
        self._module.save(os.fspath(path))

    def __call__(self, *inputs: Any) -> Any:
        """While tracing, makes its first entry point a part of the function, which can be differentiated."""
        recording = current()
        if self._module not in recording.included:
            at_users_line(lambda: _compiler.declare_variables(recording.capture, self._module))
            recording.included.add(self._module)
        outputs = at_users_line(lambda: _compiler.apply_model(self._module, inputs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __str__(self) -> str:
        return self._module.text()


def capture(
    model: Any, examples: Any = (), *, dims: Dims | None = None, constants: Mapping[str, object] | None = None
) -> Program:
    """The first half of `kiln.compile`, whose documentation describes the arguments."""
    module = to_module(model, examples, parse_options(dims, constants))
    return Program(detached(module) if isinstance(model, str | os.PathLike) else module)


def detached(module: _compiler.Module) -> _compiler.Module:
    """Moves the weights from the user's file, which may be overwritten, to one that has no name."""
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        path = str(Path(folder, "captured.kir"))
        module.save(path)
        return _compiler.load_model(path, parse_options())


def compile(
    model: Any,
    examples: Any = (),
    *,
    dims: Dims | None = None,
    constants: Mapping[str, object] | None = None,
    calibration: Calibration | None = None,
    cache: bool = True,
    threads: int | None = None,
    gpu: int | str | None = None,
    **options: object,
) -> Executable:
    """Compiles a model and loads the result.

    model: A function of tensors, a dict of them by entry point's name, a `torch.nn.Module`, a
        `torch.export.ExportedProgram`, a `kiln.Program`, an ONNX model as bytes or as a `ModelProto`,
        or the path of an .onnx, .pt2, .gguf, .kir or GraphIr file.
    examples: For a function or a module, its arguments: a tuple, or a dict by name. Each array or
        `kiln.TensorSpec` among them becomes an input. For a dict of functions, a dict of those.
    dims: Fixes free dimensions (`8`) or bounds them (`(1, 32)`, `(1, None)`). "batch" frees the first axis
        of the first example array, and of each as long as it; a TensorSpec names any other.
    constants: Freezes inputs at these values.
    calibration: Real inputs for `max_error`, int8 or `quantize` to measure on. It is any iterable, whose
        items are arrays, or tuples or dicts of them. For several entry points, a dict of those,
        or items such as `{"decode": inputs}`.
    cache: Whether to use the compile cache.
    threads: The most that a call uses, as for `kiln.load`.
    gpu: The Vulkan device, as for `kiln.load`. It needs `target="vulkan"`.

    The other options are those of the command `kiln compile`:

    """
    parsed = parse_options(dims, constants, options)
    memory_orders: dict[str, list[int]] = {}

    def load(source: str | bytes, given: _compiler.Options) -> _compiler.Module:
        if isinstance(source, bytes) or not source.endswith(".pt2"):
            return _compiler.load_model(source, given)
        module, orders = _compiler.load_program(source, given)
        memory_orders.update(orders | memory_orders)
        return module

    module = to_module(model, examples, parsed, load)
    if calibration is not None:
        parsed = with_samples(parsed, module, calibration)
    loaded = compile_module(module, parsed, cache, threads, gpu)
    kind = ExecutableWithCaches if caches_among(examples) else Executable
    executable = OrderedExecutable(loaded, memory_orders, threads) if memory_orders else kind(loaded, threads)
    if options.get("max_error") is not None or options.get("measured"):
        warn_of_outcome(executable.options, is_new=options.get("max_error") is not None)
    return executable


compile.__doc__ = (compile.__doc__ or "") + "\n    ".join(
    f"{name.replace('-', '_')}: {text}" for name, text in _compiler.describe_options() if name != "dim"
)


def compile_module(
    module: _compiler.Module,
    options: _compiler.Options,
    cache: bool,
    threads: int | None = None,
    gpu: int | str | None = None,
) -> _runtime.Loaded:
    # A compile that Ctrl-C has left behind may still be writing there.
    with tempfile.TemporaryDirectory(prefix="kiln-", ignore_cleanup_errors=True) as folder:
        path = str(Path(folder, "compiled.kiln"))
        module.compile_to_file(options, path, cache)
        try:
            return load_file(path, threads, None, gpu)
        except LoadError as error:
            raise LoadError(str(error).removeprefix(f"{path}: ")) from None


def to_module(
    model: Any, examples: Any, options: _compiler.Options, load: Loader = _compiler.load_model
) -> _compiler.Module:
    torch = sys.modules.get("torch")
    is_exported = torch is not None and isinstance(model, torch.export.ExportedProgram)
    onnx = sys.modules.get("onnx")
    if onnx is not None and isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    if isinstance(model, str | os.PathLike | Program | bytes | bytearray | memoryview) or is_exported:
        if not (isinstance(examples, tuple) and not examples):
            raise CompileError(
                "only a function or a module takes examples; this model has its inputs already"
            )
        if isinstance(model, Program):
            return model._module.specialized(options, ())
        if isinstance(model, bytes | bytearray | memoryview):
            return load(bytes(model), options)
        if not is_exported:
            return load(os.fsdecode(model), options)
    if is_exported or (torch is not None and isinstance(model, torch.nn.Module)):
        from kiln._torch.importing import import_exported, import_module

        if is_exported:
            return import_exported(model, options, load)
        caches = caches_among(examples)
        plain = map_leaves(
            lambda _, leaf: described(leaf, options.bounds()) if is_cache(leaf) else leaf, as_call(examples)
        )
        (call,) = describe_calls({"main": plain}, options).values()
        sizes = batch_size(examples, options.bounds())
        if caches:
            sizes[PAST] = next(iter(caches.values())).get_seq_length()
        with passing_caches(model, caches):
            return import_module(model, call, sizes, options, load)
    if isinstance(model, Mapping):
        return trace_functions(model, dict(examples), options)
    if callable(model):
        return trace_functions({"main": model}, {"main": examples}, options)
    raise TypeError(
        f"expected a function, a PyTorch module, an ONNX model or a model's path, got {type(model).__name__}"
    )


def describe_calls(examples: Mapping[str, Any], options: _compiler.Options) -> dict[str, Call]:
    calls = {name: describe_examples(given, options.bounds()) for name, given in examples.items()}
    known = set().union(*(call.dim_names() for call in calls.values()))
    for name in options.bounds().keys() - known:
        raise CompileError(
            f"no input has the dimension '{name}'; name its axis in an example such as "
            f"kiln.TensorSpec('float32', (3, '{name}'))"
        )
    return calls


def trace_functions(
    functions: Mapping[str, Any], examples: Mapping[str, Any], options: _compiler.Options
) -> _compiler.Module:
    if not functions or examples.keys() - functions.keys():
        raise CompileError(f"expected examples for the entry points {list(functions)}, got {list(examples)}")
    calls = describe_calls({name: examples.get(name, ()) for name in functions}, options)

    def trace(_: _compiler.Capture) -> None:
        for name, function in functions.items():
            trace_entry(name, function, calls[name], options.bounds())

    return record(trace).specialized(options, options.bounds())

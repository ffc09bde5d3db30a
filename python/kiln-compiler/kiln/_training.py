"""From a model, a loss and an optimiser to an executable that takes a step with each call."""

import dataclasses
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kiln import _compiler, _runtime, optim
from kiln._arrays import DTypeLike, TensorSpec, is_array, spec_of
from kiln._compile import Program, compile_module, describe_calls, to_module
from kiln._errors import CompileError, InputError
from kiln._examples import Call, as_call, batch_size, describe_examples
from kiln._executable import Executable
from kiln._memory_orders import OrderedSpec
from kiln._options import Dims, Loader, parse_options
from kiln._recording import current, record
from kiln._stream import FinishingStream
from kiln._tensor import Tensor
from kiln._tracing import declare_input
from kiln._tree import leaves, map_leaves

LEARNING_RATE = "optimizer.learning_rate"


class TrainingStep(Executable):
    """Calling it with a batch's inputs and targets takes one step, and gives the loss before that step."""

    __module__ = "kiln"
    _stream_type = FinishingStream

    def __init__(self, loaded: _runtime.Loaded, module: Any = None) -> None:
        super().__init__(loaded)
        self._torch_state: Callable[[], dict[str, Any]] | None = None
        if module is not None:
            from kiln._torch.training import StateDict

            self._torch_state = StateDict(module, self.variables)

    @property
    def learning_rate(self) -> float:
        """It can be changed between calls, and between streams."""
        return float(self.variables[LEARNING_RATE])

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        if not 0 <= rate < math.inf:
            raise InputError(f"the learning rate must be at least 0 and finite, not {rate}")
        self.variables[LEARNING_RATE] = float(rate)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the weights: as a PyTorch module's `load_state_dict` takes them, or else as arrays."""
        if self._torch_state:
            return self._torch_state()
        own = [
            name for name in self.variables if not name.startswith("optimizer.") and name != "random_draws"
        ]
        return {name: self.variables[name] for name in own}


def compile_training(
    model: Any,
    loss: Callable[..., Any] | None,
    optimizer: optim.Optimizer,
    examples: Any = (),
    targets: Any = None,
    *,
    frozen: str | Iterable[str] = (),
    accumulate: int = 1,
    partials: DTypeLike | None = None,
    stochastic_rounding: str | bool = "off",
    partition_optimizer_state: bool = False,
    share_statistics: bool = False,
    seed: int = 0,
    predict: bool = False,
    dims: Dims | None = None,
    constants: Mapping[str, object] | None = None,
    cache: bool = True,
    **options: object,
) -> TrainingStep:
    """Compiles a model, its gradients and an optimiser into one step. The model is left as it is.

    model, examples: As for `kiln.compile`. A PyTorch module trains in the mode that it is in.
    loss: A function of the model's result and the targets, which gives one number; or None if the model does.
        For a PyTorch module it is written in PyTorch. Otherwise it is a PyTorch module or uses `kiln.ops`.
    targets: An example of the loss's second argument.
    frozen: Parameters that stay as they are, beside those that need no gradient. `*` stands for anything.
    accumulate: The weights move once in so many calls, by the mean of their gradients.
    partials: The type of accumulated gradients and of the optimiser's moments. By default float32.
    stochastic_rounding: "off", "on" or "replica-identical-only", for variables of a half type.
    partition_optimizer_state: Each replica keeps and computes only its share.
    share_statistics: Batch norm takes its statistics over all replicas.
    seed: For stochastic rounding, and for dropout in a PyTorch or ONNX model. A function has its own keys.
    predict: Adds the entry point "predict": the model alone, in evaluation mode, on the same weights.

    `dims`, `constants`, `cache` and the compiler's options are as for `kiln.compile`. Replicas share out the
    first axis of every input.
    """
    if not isinstance(optimizer, optim.Optimizer):
        raise TypeError(f"expected one of the optimisers in kiln.optim, got {type(optimizer)}")
    if not isinstance(optimizer.lr, int | float):
        raise TypeError("an optimiser takes no parameters, only numbers: the learning rate comes first")
    if isinstance(loss, type):
        raise TypeError(f"expected a loss, got its class; call it, as in {loss.__name__}()")
    if loss is None and targets is not None:
        raise CompileError("there are targets, but no loss to take them")
    parsed = parse_options(dims, constants, options)
    replicas = _compiler.replicas_of(parsed)
    if share_statistics and replicas == 1:
        raise CompileError("share_statistics needs several replicas")

    variables: list[str] = []
    is_imported = False

    def load(source: str | bytes, given: _compiler.Options) -> _compiler.Module:
        """What is a variable of the step, such as running statistics, is one of "predict" too."""
        nonlocal is_imported
        is_imported = isinstance(source, bytes) or not _compiler.is_graphir_file(source)
        loaded = _compiler.load_for_training(source, given, seed, share_statistics, variables)
        variables.extend(_compiler.variable_names(loaded))
        return loaded

    torch = sys.modules.get("torch")
    module = model if torch and isinstance(model, torch.nn.Module) else None
    if torch and isinstance(model, torch.export.ExportedProgram):
        from kiln._torch.gradients import refuse_hooks

        refuse_hooks(model)
    build = module_with_loss if module is not None else model_with_loss
    own_dims = one_replicas_dims(model, examples, parsed) if replicas > 1 else dims
    trainable = build(
        model, loss, examples, targets, parse_options(own_dims, constants, options), load, predict
    )
    if share_statistics and not is_imported:
        raise CompileError("share_statistics has no effect: it needs a model from PyTorch or an ONNX file")
    if seed and not is_imported and stochastic_rounding in ("off", False):
        raise CompileError(
            "seed has no effect: it needs stochastic rounding, or a model from PyTorch or an ONNX file. A "
            "function draws from its own keys, so give the seed to kiln.ops.random_key"
        )
    patterns = [frozen] if isinstance(frozen, str) else list(frozen)
    if module is not None:
        from kiln._torch.training import frozen_variables

        patterns = frozen_variables(module, patterns, {*_compiler.variable_names(trainable)})
    settings = {
        "frozen": patterns,
        "accumulate": accumulate,
        "partials": partials,
        "stochastic_rounding": ("off", "on")[stochastic_rounding]
        if isinstance(stochastic_rounding, bool)
        else stochastic_rounding,
        "seed": seed,
        "replicas": replicas,
        "partition_optimizer_state": partition_optimizer_state,
    }
    step = _compiler.training_step(
        trainable, type(optimizer).__name__, dataclasses.asdict(optimizer), settings
    )
    return TrainingStep(compile_module(step, parsed, cache), module)


def one_replicas_dims(model: Any, examples: Any, options: _compiler.Options) -> Dims:
    if callable(model) and not isinstance(model, Program):
        specs = describe_examples(examples, options.bounds()).specs()
        leading = [spec.shape[0] for spec in specs if spec.shape]
    else:
        leading = [*_compiler.leading_dims(to_module(model, (), parse_options()))]
    dims: dict[str, tuple[int, int | None]] = {}
    for name, (least, most) in options.bounds().items():
        replicas = _compiler.replicas_of(options) if name in leading else 1
        dims[name] = -(-least // replicas), None if most == _compiler.UNBOUNDED else most // replicas
        if -(-least // replicas) * replicas > most:
            raise CompileError(f"{replicas} replicas cannot share out any size of dimension '{name}'")
    return dims


def one_replicas_share(tree: Any, options: _compiler.Options) -> Any:
    replicas = _compiler.replicas_of(options)

    def share(_: str, spec: Any) -> Any:
        if not isinstance(spec, TensorSpec) or not spec.shape or isinstance(spec.shape[0], str):
            return spec
        if spec.shape[0] % replicas:
            raise CompileError(f"{replicas} replicas cannot share out a batch of {spec.shape[0]}")
        own = TensorSpec(spec.dtype, (spec.shape[0] // replicas, *spec.shape[1:]))
        return OrderedSpec(own, spec.order) if isinstance(spec, OrderedSpec) else own

    return map_leaves(share, tree)


def describe(examples: Any, targets: Any, options: _compiler.Options) -> tuple[Call, Any]:
    """Together, so that the targets have the batch axis of the examples."""
    call, described = describe_calls({"main": (as_call(examples), targets)}, options)["main"].args
    return call, described


def module_with_loss(
    module: Any,
    loss: Any,
    examples: Any,
    targets: Any,
    options: _compiler.Options,
    load: Loader,
    predict: bool,
) -> _compiler.Module:
    from kiln._torch.importing import import_module
    from kiln._torch.training import evaluating, import_with_loss

    sizes = batch_size((as_call(examples), targets), options.bounds())
    own_sizes = {name: size // _compiler.replicas_of(options) for name, size in sizes.items()}
    call, targets = describe(examples, targets, options)
    own_call, own_targets = one_replicas_share((call, targets), options)
    trainable = import_with_loss(module, loss, own_call, own_targets, own_sizes, options, load)
    if not predict:
        return trainable
    with evaluating(module):
        return _compiler.with_entry(trainable, "predict", import_module(module, call, sizes, options, load))


def model_with_loss(
    model: Any,
    loss: Any,
    examples: Any,
    targets: Any,
    options: _compiler.Options,
    load: Loader,
    predict: bool,
) -> _compiler.Module:
    is_function = callable(model) and not isinstance(model, Program)
    if is_function:
        call, targets = one_replicas_share(describe(examples, targets, options), options)
        examples = call.kwargs or call.args
    forward = to_module(model, examples, options, load)

    def trace(capture: _compiler.Capture) -> None:
        inputs = _compiler.declare_inputs(capture, forward)
        result = Program(forward)(*inputs)
        if loss is not None:
            declared = map_leaves(lambda name, leaf: declare_target(name, leaf, inputs), targets, "target")
            inputs += [leaf for _, leaf in leaves(declared) if isinstance(leaf, Tensor)]
            result = apply_loss(loss, (result,) if targets is None else (result, declared))
        capture.end_entry("main", inputs, {"loss": result[0] if isinstance(result, tuple) else result})

    def declare_target(name: str, leaf: Any, inputs: list[Any]) -> Any:
        if not (isinstance(leaf, TensorSpec) or is_array(leaf)):
            return leaf
        spec, batch = spec_of(leaf), next((each.shape[:1] for each in inputs if each.ndim), ())
        if is_function or isinstance(leaf, TensorSpec) or not (spec.shape and batch):
            return declare_input(name, spec, {**options.bounds(), **_compiler.input_bounds(forward)})
        # A file has its own batch axis, which the targets follow.
        return current().capture.input(name, spec.dtype, [*batch, *map(int, spec.shape[1:])])

    trainable = record(trace)
    return _compiler.with_entry(trainable, "predict", forward) if predict else trainable


def apply_loss(loss: Any, arguments: tuple[Any, ...]) -> Any:
    torch = sys.modules.get("torch")
    if not (torch and isinstance(loss, torch.nn.Module)):
        return loss(*arguments)
    tensors = [leaf for _, leaf in leaves(arguments)]
    names: dict[str, str] = {}

    def as_spec(_: str, tensor: Any) -> TensorSpec:
        shape = [
            size if isinstance(size, int) else names.setdefault(str(size), f"size{len(names)}")
            for size in tensor.shape
        ]
        return TensorSpec(tensor.dtype, shape)

    return Program(to_module(loss, map_leaves(as_spec, arguments), parse_options()))(*tensors)

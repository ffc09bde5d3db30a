"""ONNX Runtime's options. Those that only tune its insides are accepted, since they change no result."""

import enum
import warnings
from dataclasses import dataclass, field
from typing import NoReturn

from kiln import _runtime
from kiln._errors import CompileError

EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
# These tune threads, memory, logs and the optimiser, or ask for exact integer products, as Kiln's are.
HARMLESS_ENTRIES = (
    "disable_synchronize_execution_providers",
    "memory.",
    "optimization.disable_specified_optimizers",
    "session.allow_released_opsets_only",
    "session.disable_aot_function_inlining",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.strict_shape_type_inference",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.x64quantprecision",
    EXTERNAL_DATA_FOLDER,
)


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def refuse(what: str) -> NoReturn:
    raise CompileError(f"Kiln cannot honour {what}, which could change the results")


def checked_entry(key: str, value: str) -> str:
    is_default = value == ("ONNX" if key == "session.load_model_format" else "0")
    if not (is_default or key.startswith(HARMLESS_ENTRIES)):
        refuse(f"the configuration entry {key}={value}")
    return value


@dataclass(slots=True)
class SessionOptions:
    """Kiln uses `intra_op_num_threads` and the overrides of free dimensions."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = checked_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        refuse("an override by denotation")

    def add_initializer(self, name: str, value: object) -> None:
        refuse("add_initializer")

    def add_external_initializers(self, names: object, values: object) -> None:
        refuse("add_external_initializers")

    def register_custom_ops_library(self, path: str) -> None:
        refuse("a library of custom operators")

    def _warn_of_missing_files(self) -> None:
        if self.enable_profiling:
            warnings.warn("enable_profiling writes no file here; use `kiln bench --profile`", stacklevel=3)
        if self.optimized_model_filepath:
            warnings.warn("optimized_model_filepath writes no file here; use `kiln compile`", stacklevel=3)


@dataclass(slots=True)
class RunOptions:
    """Setting `terminate`, from any thread, cancels the runs that were given these options."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _stop: _runtime.StopFlag = field(default_factory=_runtime.StopFlag, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        return self._stop.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = checked_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_active_adapter(self, adapter: object) -> None:
        refuse("a LoRA adapter")

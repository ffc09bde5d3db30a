"""What programs ask of ONNX Runtime before they make a session."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

CPU = "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, dict[Any, Any]]]


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """Kiln sends none."""


def set_default_logger_severity(level: int) -> None:
    """Kiln logs nothing, at any level."""


def set_default_logger_verbosity(level: int) -> None:
    """Kiln logs nothing, at any level."""


def check_providers(providers: Providers | None) -> None:
    """As in ONNX Runtime, one that is not there is passed over with a warning."""
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU:
            warnings.warn(f"the provider '{name}' is not available; the model runs on {CPU}", stacklevel=3)

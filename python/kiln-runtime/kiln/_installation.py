"""Whether kiln-compiler is installed beside kiln-runtime. Both put their files into this package."""

import importlib.util


def has_compiler() -> bool:
    return importlib.util.find_spec("kiln._compiler") is not None


def require_compiler(feature: str, error: type[Exception]) -> None:
    if not has_compiler():
        raise error(f"{feature} needs the package kiln-compiler, and only kiln-runtime is installed")

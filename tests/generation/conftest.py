from tests.quantization.conftest import command, target  # noqa: F401

from tests.quantization.conftest import target  # noqa: F401

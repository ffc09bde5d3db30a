from contextlib import ExitStack

import pytest

import kiln
from bench.serving import models
from bench.serving.process import Server


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(Server(*arguments))


@pytest.fixture(params=["http", "grpc"])
def protocol(request):
    return request.param


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="session")
def spirals(root, shelf):
    kiln.compile(root / "examples/spirals.onnx").save(shelf / "spirals.kiln")
    return shelf / "spirals.kiln"


@pytest.fixture(scope="session")
def rows(shelf):
    return models.looking_up(shelf / "rows.kiln", 1, most_rows=8)


@pytest.fixture(scope="session")
def sums(shelf):
    return {scale: models.summing(shelf / f"times{scale}.kiln", scale) for scale in (1, 100)}


@pytest.fixture(scope="session")
def chat(shelf):
    return models.language_model(shelf / "chat.kiln", slots=3)

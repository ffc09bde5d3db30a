"""Narrow formats and the error budget on a GPU."""

import pytest

import kiln
from kiln import ops
from tests.quantization.blocks import error_of
from tests.quantization.layers import LAYERS, normal, prepared


@pytest.mark.parametrize("name", ["matmul", "separable", "strided_window"])
@pytest.mark.parametrize(("precision", "least", "most"), [("i16", 1e-5, 3e-4), ("int8", 2e-3, 4e-2)])
def test_a_precision(tmp_path, name, precision, least, most):
    path, calls = prepared(LAYERS[name], tmp_path)
    samples = [normal(*calls[-1].inputs["x"].shape) for _ in range(4)] if precision == "int8" else None
    compiled = kiln.compile(path, precision=precision, calibration=samples, target="vulkan")
    assert least < error_of(compiled(calls[-1].inputs), calls[-1].expected["y"]) < most


@pytest.mark.parametrize("targets", ["vulkan", "host,vulkan"])
@pytest.mark.parametrize(("bound", "bytes_for_a_weight"), [(1e-3, 2), (0.15, 1)])
def test_an_error_budget(tmp_path, targets, bound, bytes_for_a_weight):
    w, path = normal(2048, 4096), tmp_path / "m.kiln"
    x, *samples = (normal(2, 2048) for _ in range(4))
    kiln.compile(
        lambda x: x @ ops.constant(w), (x,), max_error=bound, calibration=samples, target=targets
    ).save(path)
    assert path.stat().st_size < (bytes_for_a_weight + 0.5) * w.size * len(targets.split(","))
    assert 0 < error_of(kiln.load(path, target="vulkan")(x), x @ w) < bound

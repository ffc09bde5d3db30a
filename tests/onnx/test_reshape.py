"""A size of 0 stands for the input's size, however the model has come by it."""

import itertools

import numpy as np
import onnxruntime
import pytest

from kiln import Error
from kiln.onnx import Backend

CONSTANTS = "<int64[1] open = {-1}, int64[1] one = {1}, int64[2] swap = {1, 0}, float[2, 2] w = {1, 2, 3, 4}>"
SIZES = {
    "another's": "s = Shape(like)",
    "arithmetic": "t = Shape(like) s = Mul(t, t)",
    "with -1": "t = Shape<end = 1>(like) s = Concat<axis = 0>(t, open)",
    "its own": "t = Shape(x) s = Gather(t, swap)",
    "from data": "u = NonZero(like) t = Shape<start = 1>(u) s = Concat<axis = 0>(t, open)",
}


def outcome(run):
    try:
        return run()[0].shape
    except (Error, onnxruntime.capi.onnxruntime_pybind11_state.Fail):
        return None


def outcomes(kiln, sizes, reshape="Reshape", more="p = Identity(w)"):
    """Kiln's shape and ONNX Runtime's, for many inputs. A failure is None."""
    model = kiln.save(f"""(float[a, b] x, float[c, d] like) => (float[e, f] y, float[2, 2] p) {CONSTANTS}
        {{ {sizes} y = {reshape}(x, s) {more} }}""")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    prepared, session = (
        Backend.prepare(model),
        onnxruntime.InferenceSession(model.SerializeToString(), options),
    )
    for a, b, c, d in itertools.product((0, 1, 2, 4), (0, 1, 2), (0, 1, 2), (0, 1, 2)):
        feeds = {"x": np.ones((a, b), "float32"), "like": np.ones((c, d), "float32")}
        yield (a, b, c, d), outcome(lambda: prepared.run(feeds)), outcome(lambda: session.run(None, feeds))  # noqa: B023


@pytest.mark.parametrize("sizes", SIZES)
def test_like_onnx_runtime(kiln, sizes):
    for case, actual, expected in outcomes(kiln, SIZES[sizes]):
        assert actual == expected or (expected is None and 0 in actual), case


@pytest.mark.parametrize("sizes", SIZES)
def test_a_network_may_refuse_its_own_sizes_but_never_gives_another_shape(kiln, sizes):
    for case, actual, expected in outcomes(kiln, SIZES[sizes], more="p = MatMul(w, w)"):
        is_refused = actual is None and sizes == "its own" and 0 in case[:2]
        assert actual == expected or is_refused or (expected is None and 0 in actual), case


def test_allowzero_takes_it_at_its_word(kiln):
    for case, actual, expected in outcomes(kiln, SIZES["another's"], "Reshape<allowzero = 1>"):
        assert actual == expected, case

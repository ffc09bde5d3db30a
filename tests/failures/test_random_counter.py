"""The count of random draws is no state: it survives a failure, and makes no calls take turns."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import kiln

NOISY = """<ir_version: 10, opset_import: ["" : 17]>
noisy (float[50000] table, int64[1] at) => (float[50000] y) {
    noise = RandomNormalLike (table)
    row = Gather (noise, at)
    y = Add (noise, row)
}"""
TABLE = np.zeros(50000, "float32")


@pytest.fixture
def path(tmp_path):
    onnx.save(onnx.parser.parse_model(NOISY), tmp_path / "noisy.onnx")
    return tmp_path / "noisy.onnx"


def test_a_failed_call_draws_nothing(path):
    model = kiln.compile(path, target="host")
    unharmed = model.new_context()
    for _ in range(3):
        with pytest.raises(kiln.RunError):
            model(TABLE, [50000])
        assert_array_equal(model(TABLE, [0]), unharmed(TABLE, [0]))


def test_calls_overlap_and_never_repeat_each_other(path):
    program, together = kiln.capture(path), threading.Barrier(4, timeout=60)
    kiln.register_custom_op("meet", lambda x: (together.wait(), x)[1])

    def meet(table, at):
        y = program(table, at)
        return kiln.custom_op("meet", y, results=[y])

    model = kiln.compile(meet, (TABLE, np.array([0])), target="host")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: model(TABLE, [0]).tobytes(), range(20)))
    assert len(set(results)) == 20

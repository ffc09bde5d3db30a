import numpy as np
import pytest


@pytest.fixture
def cancel_each_kernel(build, output_of, tmp_path):
    """Gives how many runs were undone, and how many finished because they had begun to commit."""

    def run(model, inputs, entry="main"):
        model.save(tmp_path / "cancelled.kiln")
        for name, value in zip(model.entries[entry].inputs, inputs, strict=True):
            np.save(tmp_path / f"{name}.npy", value)
        counts = output_of(build / "tests/cancel_each_kernel", tmp_path / "cancelled.kiln", entry, tmp_path)
        return tuple(map(int, counts.split()))

    return run

from pathlib import Path

import numpy as np
import torch

Path("samples").symlink_to("in")

# The page's blocks.

example = torch.ones(64, 256)
assert fast.options["measured"]["errors"]["output"] <= 1e-2
np.testing.assert_array_equal(again(example), fast(example))
assert Path("again.kiln").read_bytes() == Path("model.kiln").read_bytes()

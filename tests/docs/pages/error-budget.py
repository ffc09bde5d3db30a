from pathlib import Path

import numpy as np
import torch

import kiln

Path("samples").symlink_to("in")
module, example = torch.nn.Linear(256, 256), torch.ones(64, 256)
batches = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.randn(512, 256)), 64)

# The page's blocks.

assert fast.options["measured"]["errors"]["output"] <= 1e-2
np.testing.assert_array_equal(again(example), fast(example))
assert Path("again.kiln").read_bytes() == Path("model.kiln").read_bytes()

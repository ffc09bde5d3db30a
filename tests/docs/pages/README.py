import numpy as np
import torch

module, example, x = torch.nn.Linear(3, 2), torch.ones(2, 3), torch.ones(5, 3)
inputs = {"points": np.load("in/points.npy")}

# The page's blocks.

np.testing.assert_allclose(y, module(x).detach(), atol=1e-5)
np.testing.assert_allclose(outputs[0].sum(1), 1, atol=1e-5)

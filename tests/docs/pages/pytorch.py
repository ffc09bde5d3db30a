import numpy as np
import torch

# The page's blocks.

expected = model(torch.ones(5, 3)).detach()
np.testing.assert_allclose(y, expected, atol=1e-6)
np.testing.assert_allclose(kiln.load("model.kiln")(torch.ones(5, 3)), expected, atol=1e-6)

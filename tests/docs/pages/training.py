import numpy as np
import torch

torch.manual_seed(0)

# The page's blocks.

np.testing.assert_allclose(loss, nn.CrossEntropyLoss()(module(x), y).item(), rtol=1e-5)
np.testing.assert_allclose(value, x.sum(), rtol=1e-5)
np.testing.assert_allclose(gradients[0], x.sum(0), rtol=1e-5)
np.testing.assert_allclose(saliency(x), np.zeros((4, 2)), atol=1e-4)  # Probabilities always add up to 1.

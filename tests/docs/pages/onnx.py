import numpy as np
import onnx

x = np.ones((4, 2), np.float32)

# The page's blocks.

np.testing.assert_allclose(outputs[0].sum(1), np.ones(4), atol=1e-5)
np.testing.assert_allclose(probabilities, outputs[0], atol=1e-6)

import numpy as np

import kiln
from kiln import ops

w = np.ones((4, 256), np.float32)

# The page's blocks.

for result in kiln.jit(layers)(w):
    np.testing.assert_allclose(result, 256, rtol=0.01)

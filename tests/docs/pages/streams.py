import numpy as np

np.save("in/points.npy", np.ones((3, 4, 2), np.float32))

# The page's blocks.

assert np.load("out/probabilities.npy").shape == (3, 4, 3)
np.testing.assert_allclose(y, np.tanh(x), atol=1e-6)
np.testing.assert_array_equal(model(tokens), table[tokens])

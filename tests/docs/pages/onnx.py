# The page's blocks.

np.testing.assert_allclose(outputs[0].sum(1), np.ones(4), atol=1e-5)
np.testing.assert_allclose(np.load("out/probabilities.npy"), outputs[0], atol=1e-6)
assert kiln.load("model.kiln").dims == {"batch": (1, 8)}

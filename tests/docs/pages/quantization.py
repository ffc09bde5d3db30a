# The page's blocks.

for result in layers(w):
    np.testing.assert_allclose(result, 256, rtol=0.01)

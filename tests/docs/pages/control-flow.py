# The page's blocks.

assert shrink(np.float32([8, 2])).tolist() == [1, 0.25]

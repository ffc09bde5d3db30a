import numpy as np

import kiln

# The page's blocks.

model = kiln.compile(remember, (np.ones(2, np.float32), np.array(0)))
assert [model([value, 1], 7)[0] for value in (3, 10)] == [3, 7]

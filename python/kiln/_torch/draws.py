"""Steers Python's and NumPy's global generators, so that a branch which is rarely taken shows itself."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# Both are Mersenne Twisters. A state that is filled with one of these words gives 0.000001, or 0.999999.
LOW_AND_HIGH_WORDS = (0x0C099132, 0x1ED40A81)
# The rest of the 624 stay as they are, or a sampler that rejects that number would never end.
FILLED_WORDS = 512


@contextmanager
def drawing_from(word: int) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    version, words, _ = python_state
    filled = (*[word] * FILLED_WORDS, *words[FILLED_WORDS:-1])
    random.setstate((version, (*filled, 0), None))
    np.random.set_state(("MT19937", np.array(filled, np.uint32), 0, 0, 0.0))
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)

"""The global generators of random numbers, whose use by a model leaves no mark in its trace."""

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from unittest import mock

import numpy as np
import torch

from kiln._errors import CompileError

# Both are Mersenne Twisters. A state that is filled with one of these words gives 0.000001, or 0.999999.
LOW_AND_HIGH_WORDS = (0x0C099132, 0x1ED40A81)
# The rest of the 624 stay as they are, or a sampler that rejects that number would never end.
FILLED_WORDS = 512


@contextmanager
def drawing_from(word: int) -> Iterator[None]:
    """Steers Python's generator and NumPy's, so that a branch which is rarely taken shows itself."""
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


def refusing_seeds() -> AbstractContextManager[object]:
    refusal = CompileError(
        "the model calls torch.manual_seed, but Kiln's random numbers are not PyTorch's; draw the numbers "
        "once, and keep them in a buffer"
    )
    return mock.patch.object(torch.random, "_manual_seed_impl", side_effect=refusal)

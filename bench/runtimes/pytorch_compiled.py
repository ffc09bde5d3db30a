from functools import partial

from bench.runtimes import pytorch

load = partial(pytorch.load, is_compiled=True)

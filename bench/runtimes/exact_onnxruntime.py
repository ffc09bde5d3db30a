from functools import partial

from bench.runtimes import onnxruntime

load = partial(onnxruntime.load, is_exact=True)

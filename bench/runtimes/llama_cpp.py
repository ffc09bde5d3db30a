"""llama.cpp through llama-cpp-python, which pip builds for this CPU."""

import ctypes
import logging
from pathlib import Path

import llama_cpp
import numpy as np

from bench.arrays import Array
from bench.drafts import drafting
from bench.errors import BenchmarkError
from bench.runtimes import Run
from bench.runtimes.language import CONTEXT, as_run

logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)


def load(file: Path, threads: int, *, flash_attention: bool = False) -> Run:
    model = llama_cpp.Llama(
        str(file),
        n_ctx=CONTEXT,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=flash_attention,
        verbose=False,
    )

    def next_logits(tokens: list[int], position: int) -> Array:
        model.n_tokens = position
        model.eval(tokens)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(model.ctx, -1), (model.n_vocab(),)).copy()

    return as_run(next_logits)


def quantize(source: Path, target: Path, name: str) -> None:
    """What `llama-quantize --pure` does: every matrix gets the one format."""
    settings = llama_cpp.llama_model_quantize_default_params()
    mixture = name.upper() + ("_S" if name in ("q3_K", "q4_K", "q5_K") else "")
    settings.ftype, settings.pure = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{mixture}"), True
    with drafting(target) as draft:
        if llama_cpp.llama_model_quantize(bytes(source), bytes(draft), ctypes.byref(settings)) != 0:
            raise BenchmarkError(f"llama.cpp cannot quantize {source} to {name}")

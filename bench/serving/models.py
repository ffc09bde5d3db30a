"""Small models whose right answers are known exactly, for checking the server. The tests use them too."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

import kiln
from bench.models.llama import Llama, write_gguf
from kiln import Tensor, ops

TABLE_ROWS = 100
OUT_OF_RANGE, ENDLESS = 99, 2**31 - 1
LLAMA = Llama(layers=2, width=128, hidden=256, heads=4, key_heads=2, vocabulary=100, context=2048)


def place(source: Path, path: Path) -> Path:
    """Copies a file in one step, as a deployment should."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(source, path.with_suffix(".new")).replace(path)


def after_trips(delay: Tensor) -> Tensor:
    """Gives 0, which takes as long as a caller likes."""
    return ops.repeat(ops.to_size(delay), lambda _, carried: carried[0] + 1, [delay * 0])[0] - delay


def looking_up(path: Path, scale: int, most_rows: int = 64) -> Path:
    """Gives `x + scale * at` for each row, and fails if an `at` is beyond its table. Calls can be joined."""
    table = np.arange(TABLE_ROWS, dtype="int32") * scale

    def look_up(x: Tensor, at: Tensor, delay: Tensor) -> dict[str, Tensor]:
        return {"y": x + ops.take(ops.constant(table), at)[:, None] + after_trips(delay)}

    specs = [kiln.TensorSpec("int32", shape) for shape in [("batch", "width"), ("batch",), ()]]
    kiln.compile(look_up, tuple(specs), dims={"batch": (1, most_rows)}, target="host").save(path)
    return path


def summing(path: Path, scale: int) -> Path:
    """Adds up `scale` times its inputs `x`, each a digit, after a loop of `delay` trips."""
    total = kiln.Variable("total", np.zeros((), "int32"))
    digits = np.arange(100_000, dtype="int32")[::-1] % 10 * scale

    def add(x: Tensor, delay: Tensor) -> dict[str, Tensor]:
        total.write(total.read() + ops.take(ops.constant(digits), 99_999 - x - (x > 9) * 10**6))
        return {"total": total.read() + after_trips(delay), "half": ops.cast(x, "float16")}

    kiln.compile(add, (np.zeros((), "int32"),) * 2, target="host").save(path)
    return path


def language_model(
    path: Path,
    slots: int | None,
    *,
    is_flipped: bool = False,
    end_token: int | None = None,
    context: int = LLAMA.context,
) -> Path:
    """The flipped one has other weights."""
    tensors = {
        name: np.ascontiguousarray(array[::-1]) if is_flipped else array
        for name, array in LLAMA.tensors().items()
    }
    metadata = replace(LLAMA, context=context).metadata() | (
        {} if end_token is None else {"tokenizer.ggml.eos_token_id": end_token}
    )
    source = write_gguf(path.with_suffix(".gguf"), metadata, tensors)
    dims = {"context": (context, context)} | ({"batch": (1, slots)} if slots else {})
    kiln.compile(source, dims=dims, cache_type="f32", target="host").save(path)
    return path


def greedy_tokens(model: kiln.Executable, prompt: list[int], most: int) -> list[int]:
    """By the model alone, up to the first token whose choice is so close that rounding could change it."""
    logits, tokens = model.entries["prefill"](prompt, 0), list[int]()
    while len(tokens) < most and np.diff(np.sort(logits)[-2:]) > 1e-4:
        tokens.append(int(logits.argmax()))
        logits = model.entries["decode"](tokens[-1], len(prompt) + len(tokens) - 1)
    return tokens

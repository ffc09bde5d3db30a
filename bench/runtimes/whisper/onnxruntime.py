"""Optimum's three files, which lie beside `file`, with nothing but NumPy between their runs."""

from pathlib import Path

import numpy as np

from bench.arrays import Array, Arrays
from bench.runtimes import Run
from bench.runtimes.onnxruntime import session_for
from bench.runtimes.whisper import greedy_tokens


def load(file: Path, threads: int) -> Run:
    encoder, first, later = (
        session_for(file.with_name(f"{name}_model.onnx"), threads, is_exact=False)
        for name in ("encoder", "decoder", "decoder_with_past")
    )
    names = {
        session: [each.name.replace("present", "past_key_values") for each in session.get_outputs()]
        for session in (first, later)
    }
    wanted = [each.name for each in later.get_inputs()]

    def run(inputs: Arrays) -> Array:
        (encoded,) = encoder.run(None, {"input_features": inputs["features"]})
        known = dict(
            zip(
                names[first],
                first.run(None, {"input_ids": inputs["start"][None], "encoder_hidden_states": encoded}),
                strict=True,
            )
        )

        def decode(token: int, position: int) -> Array:
            known.update(input_ids=np.array([[token]]), cache_position=np.array([position]))
            known.update(
                zip(names[later], later.run(None, {name: known[name] for name in wanted}), strict=True)
            )
            logits: Array = known["logits"][0, -1]
            return logits

        return greedy_tokens(inputs, known["logits"][0, -1], decode)

    return run

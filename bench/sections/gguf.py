from collections.abc import Iterator
from dataclasses import replace

from bench.models.llama import Llama
from bench.runtimes.language import CONTEXT
from bench.sections.language import CONTINUATION, PROMPT, QUANTIZATION_NOISE, model_file, race_on, random_text
from bench.session import Session
from bench.table import Cell, Table, count, ratio

FORMAT, LONG_PROMPT = "q4_K", 2000
DENSE = Llama(layers=6)
MODELS = {
    **{name: replace(DENSE, architecture=name) for name in ("llama", "qwen2", "qwen3", "phi3")},
    "gemma2": replace(DENSE, architecture="gemma2", window=1024),
    "gemma3": replace(DENSE, architecture="gemma3", window=512),
    "mixtral": replace(DENSE, experts=8, hidden=1536),
    "qwen3moe": replace(DENSE, architecture="qwen3moe", experts=32, chosen_experts=8, hidden=256),
    "gpt-oss": replace(DENSE, architecture="gpt-oss", experts=16, chosen_experts=4, hidden=512, window=128),
}
# A random router has many near ties, which the two sides' rounding tips in different ways.
NOISE_WITH_EXPERTS = 0.5


def gguf(session: Session) -> Iterator[Table]:
    """Each GGUF architecture in q4_K against llama.cpp, after a short prompt and a long one."""
    columns = [
        f"{work} {length}" for length in (PROMPT, LONG_PROMPT) for work in ("Reading", "Decoding after")
    ]
    table = Table(
        f"Kiln's tokens a second in {FORMAT}, and its speed against llama.cpp",
        {
            "Architecture": None,
            **{
                name: kind
                for column in columns
                for name, kind in ((column, count), (f"{column}, speed", ratio))
            },
        },
    )
    for name in session.chosen_architectures or MODELS:
        with session.measuring(name):
            file = model_file(session, FORMAT, MODELS[name], f"gguf/{name}")
            executable = session.compile(file, "--target=host", f"--dim=context={CONTEXT}")
            cells: list[Cell] = []
            noise = NOISE_WITH_EXPERTS if MODELS[name].experts else QUANTIZATION_NOISE
            for length in PROMPT, LONG_PROMPT:
                for decoded in 0, CONTINUATION:
                    inputs = random_text(length, decoded)
                    ours, theirs = race_on(session, file, executable, inputs, max(session.threads), noise)
                    cells += [1e3 * (decoded or length) / ours.median_ms, ours.speed_against(theirs)]
            table.add(name, *cells)
    yield table

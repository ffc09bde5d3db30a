from collections.abc import Iterator
from dataclasses import replace

from bench.arrays import Arrays, least_cosine
from bench.host import Entrant
from bench.models import pretrained_minilm
from bench.programs import run_executable
from bench.race import race
from bench.runtimes import KILN
from bench.session import Session
from bench.table import MIB, Format, Table, count, figure, ratio

OPTIONS = {"f32": [], "bf16": ["--precision=bf16"], "q8_0": ["--quantize=q8_0"], "q4_0": ["--quantize=q4_0"]}
SENTENCES = (
    "The kiln must cool for a day before anyone opens its door.",
    "How do I reset the password of an account that I haven't used since 2019?",
    "Quarterly revenue rose by 4.2%, although shipping costs ate most of the gain.",
    "Migrating geese rest on the lake each autumn, and leave when it starts to freeze.",
    "Thanks!",
)
cosine: Format = "{:.5f}".format


def tokenized(sentence: str) -> Arrays:
    from transformers import AutoTokenizer

    return dict(
        AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")(sentence, return_tensors="np")
    )


def precision(session: Session) -> Iterator[Table]:
    """MiniLM in bf16 and in block formats against f32: speed, and how far its vectors turn."""
    table = Table(
        "Lower precision against f32",
        {
            "Workload": None,
            "Format": None,
            "Threads": count,
            "ms": figure,
            "Speed": ratio,
            "Least cosine": cosine,
            "File MiB": figure,
        },
    )
    for name in session.names(["minilm"]):
        with session.measuring(name):
            # The table reports how far each format is off, so only a wild result is refused.
            workload = replace(session.workload(name), tolerance=0.5)
            files = [
                session.compile(workload.model, "--target=host", *options, name=kind)
                for kind, options in OPTIONS.items()
            ]
            for threads in session.threads:
                results = race([Entrant(KILN, file) for file in files], workload, threads, session.rounds)
                for file, result in zip(files, results, strict=True):
                    turned = least_cosine(result.start.output, workload.expected)
                    speed, size = result.speed_against(results[0]), file.stat().st_size / MIB
                    table.add(name, file.stem, threads, result.median_ms, speed, turned, size)
    yield table

    table = Table(
        f"Least cosine with f32 of {pretrained_minilm.REPOSITORY}, over {len(SENTENCES)} sentences",
        {"Format": None, "Of a sentence's embedding": cosine, "Of a token's vector": cosine},
    )
    model, inputs = pretrained_minilm.download(), [tokenized(sentence) for sentence in SENTENCES]
    vectors = {}
    for kind, options in OPTIONS.items():
        executable = session.compile(model, "--target=host", *options)
        vectors[kind] = [run_executable(executable, each) for each in inputs]
        pairs = list(zip(vectors[kind], vectors["f32"], strict=True))
        table.add(
            kind,
            min(least_cosine(a.mean(axis=1), b.mean(axis=1)) for a, b in pairs),
            min(least_cosine(a, b) for a, b in pairs),
        )
    yield table

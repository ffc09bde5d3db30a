"""A sentence encoder and a sentiment classifier, on made-up reviews."""

import random
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers as hf

from bench.arrays import Arrays
from bench.models import pretrained_minilm
from bench.models.catalogue import with_output
from bench.models.export import save_onnx
from bench.models.pretrained import PARTS

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TOKENIZERS = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "distilbert-sst2": SST2}
LENGTHS = {"minilm": 128, "distilbert-sst2": 64}
SENTENCES = Path(__file__).with_name("sentences.txt").read_text().splitlines()


def passages(part: str, count: int, sentences: int) -> list[str]:
    own = SENTENCES[PARTS.index(part) :: len(PARTS)]
    return [" ".join(random.Random(number).sample(own, sentences)) for number in range(count)]


def samples(name: str, part: str, _tools: Path) -> Iterator[Arrays]:
    tokenizer = hf.AutoTokenizer.from_pretrained(TOKENIZERS[name])
    for passage in passages(part, count=32, sentences=12):
        yield dict(
            tokenizer(
                passage,
                truncation=True,
                max_length=LENGTHS[name],
                return_token_type_ids=name == "minilm",
                return_tensors="np",
            )
        )


def model(name: str, path: Path, tools: Path) -> None:
    if name == "minilm":
        path.symlink_to(pretrained_minilm.download().resolve())
        return
    inputs = {key: torch.from_numpy(array) for key, array in next(samples(name, PARTS[0], tools)).items()}
    classifier = hf.AutoModelForSequenceClassification.from_pretrained(SST2)
    save_onnx(with_output("logits", classifier, **inputs), path)

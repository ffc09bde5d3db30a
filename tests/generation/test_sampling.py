"""The entry point `sample`, against transformers' warpers."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

import kiln
from bench.models.llama import write_gguf
from tests.generation.gguf_models import SMALL

TINY = replace(SMALL, layers=1, width=64, hidden=64, heads=2, vocabulary=12)
LOGITS = np.array([0.5, 2, -1, 1.5, -np.inf, 0, 2.5, 1, -3, 0.2, 1.2, -np.inf], np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    metadata = TINY.metadata() | {"tokenizer.ggml.eos_token_id": 11}
    return kiln.compile(
        write_gguf(tmp_path_factory.mktemp("sampling") / "m.gguf", metadata, TINY.tensors()), target="host"
    )


def test_no_temperature_takes_the_first_of_the_likeliest(model):
    assert model.entries["sample"](np.minimum(LOGITS, 2), 0, 3, 0.5, 1, 2) == 1


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(1, 0, 1), (0.5, 0, 1), (2, 3, 1), (1, 0, 0.7), (1.5, 5, 0.8), (1, 99, 1e-6)],
)
def test_draws_follow_the_distribution_of_transformers(model, temperature, top_k, top_p):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    scores = torch.from_numpy(LOGITS)[None] / temperature
    scores = transformers.TopKLogitsWarper(top_k)(None, scores) if top_k else scores
    expected = transformers.TopPLogitsWarper(top_p)(None, scores).softmax(-1)[0].numpy()
    draws = [
        model.entries["sample"](LOGITS, temperature, top_k, top_p, seed, position)
        for seed in range(100)
        for position in range(100)
    ]
    shares = np.bincount(draws, minlength=len(LOGITS)) / len(draws)
    np.testing.assert_array_equal(shares[expected == 0], 0)
    np.testing.assert_allclose(shares, expected, atol=0.02)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((LOGITS, -1, 0, 1), "temperature"),
        ((LOGITS, np.nan, 0, 1), "temperature"),
        ((LOGITS, 1, -1, 1), "top_k must be 0 or more$"),
        ((LOGITS, 1, 0, 0), "top_p"),
        ((LOGITS * np.float32("nan"), 0, 0, 1), "finite"),
    ],
)
def test_bad_settings_are_refused(model, inputs, message):
    with pytest.raises(kiln.RunError, match=message):
        model.entries["sample"](*inputs, 0, 0)


def test_the_example_in_c_draws_the_same_tokens(model, build, tmp_path):
    model.save(tmp_path / "m.kiln")
    prompt, expected = [3, 1, 4], []
    logits = model(prompt, 0)
    for position in range(len(prompt), TINY.context + 1):
        if (token := int(model.entries["sample"](logits, 0.8, 40, 0.95, 5, position))) == 11:
            break
        expected.append(token)
        if position < TINY.context:
            logits = model.entries["decode"](token, position)
    done = subprocess.run(
        [build / "bin/generate", tmp_path / "m.kiln", "0.8", "5", *map(str, prompt)],
        capture_output=True,
        text=True,
        check=True,
    )
    assert expected
    assert list(map(int, done.stdout.split())) == expected

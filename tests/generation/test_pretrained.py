"""Published models, as their users would run them."""

import os
import subprocess
import sys

import numpy as np
import pytest

import kiln

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

PROMPTS = ["Translate to German: The kiln is hot, and the clay must dry first.", "Why is the sky blue?"]
GREEDY = {"max_new_tokens": 16, "do_sample": False}


def assert_same_tokens(ours, theirs, inputs, **settings):
    np.testing.assert_array_equal(
        ours.generate(**inputs, **GREEDY, **settings), theirs.generate(**inputs, **GREEDY, **settings)
    )


def checked_on_text(name, kind, side):
    ours = kiln.transformers.compile(name, dims={"context": 64, "batch": (1, 2)}, target="host")
    theirs, tokenizer = (
        kind.from_pretrained(name, dtype=torch.float32),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    for prompts in PROMPTS[:1], PROMPTS:
        assert_same_tokens(
            ours, theirs, tokenizer(prompts, padding=True, padding_side=side, return_tensors="pt")
        )
    assert kiln.transformers.tokenizer_of(ours)(PROMPTS)["input_ids"] == tokenizer(PROMPTS)["input_ids"]
    return ours, theirs, tokenizer


def test_distilgpt2_in_a_pipeline():
    ours, theirs, tokenizer = checked_on_text(
        "distilbert/distilgpt2", transformers.AutoModelForCausalLM, "left"
    )
    texts = [
        transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)(PROMPTS[1], **GREEDY)
        for model in (ours, theirs)
    ]
    assert texts[0] == texts[1]


def test_flan_t5():
    checked_on_text("google/flan-t5-small", transformers.AutoModelForSeq2SeqLM, "right")


def test_smollm2_and_the_command(build, tmp_path):
    ours, theirs, tokenizer = checked_on_text(
        "HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM, "left"
    )
    ours.save(tmp_path / "m.kiln")
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": PROMPTS[1]}], add_generation_prompt=True, return_tensors="pt"
    )
    answer = tokenizer.decode(
        theirs.generate(**chat, **GREEDY)[0, chat["input_ids"].shape[1] :], skip_special_tokens=True
    )
    command = [sys.executable, "-m", "kiln.transformers", tmp_path / "m.kiln", PROMPTS[1], "--tokens=16"]
    done = subprocess.run(
        command,
        env=os.environ | {"PYTHONPATH": str(build / "python")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == answer + "\n"


def test_whisper():
    name = "openai/whisper-tiny"
    ours, theirs = (
        kiln.transformers.compile(name, target="host"),
        transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name),
    )
    time = np.arange(32000) / 16000
    sounds = [
        np.sin(2 * np.pi * 300 * time * (1 + time)) * np.sin(9 * time),
        np.random.default_rng(0).normal(0, 0.1, 9000),
    ]
    features = transformers.AutoFeatureExtractor.from_pretrained(name)(
        sounds, sampling_rate=16000, return_tensors="pt"
    )["input_features"]
    assert_same_tokens(
        ours,
        theirs,
        {"input_features": features[:1]},
        return_timestamps=True,
        no_speech_threshold=0.9,
        logprob_threshold=-9,
        temperature=0.0,
    )
    assert_same_tokens(ours, theirs, {"input_features": features}, num_beams=2)

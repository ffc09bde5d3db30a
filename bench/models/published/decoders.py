"""Optimum's exports of models that generate text. Those with a past are given a step in mid-sentence."""

from pathlib import Path

import numpy as np
from transformers import AutoFeatureExtractor, AutoTokenizer

from bench.arrays import Arrays
from bench.models.published.samples import TEXTS, speech
from bench.models.published.sources import Made, exported, inputs_among
from bench.runtimes.onnxruntime import reference_outputs

GPT2, WHISPER, T5 = "distilbert/distilgpt2", "openai/whisper-tiny", "google-t5/t5-small"
FILES = {
    "encoder": "encoder_model.onnx",
    "decoder": "decoder_model.onnx",
    "past": "decoder_with_past_model.onnx",
    "merged": "decoder_model_merged.onnx",
}


def _past_after(model: Path, known: Arrays) -> Arrays:
    outputs = reference_outputs(model, inputs_among(known, model))
    return {name.replace("present", "past_key_values"): array for name, array in outputs.items()}


def _gpt2(tools: Path) -> Made:
    model = exported(tools, GPT2, "text-generation-with-past") / "model.onnx"
    ids = np.array([AutoTokenizer.from_pretrained(GPT2).encode(TEXTS[2])])

    def tokens(start: int, stop: int) -> Arrays:
        return {
            "input_ids": ids[:, start:stop],
            "position_ids": np.arange(start, stop)[None],
            "attention_mask": np.ones((1, stop), np.int64),
        }

    names = [f"past_key_values.{layer}.{half}" for layer in range(6) for half in ("key", "value")]
    past = _past_after(
        model, tokens(0, ids.size - 1) | dict.fromkeys(names, np.zeros((1, 12, 0, 64), np.float32))
    )
    return model, inputs_among(past | tokens(ids.size - 1, ids.size), model)


def make(name: str, tools: Path) -> Made:
    family, part = name.split("-")
    if family == "distilgpt2":
        return _gpt2(tools)
    if family == "whisper":
        folder = exported(tools, WHISPER, "automatic-speech-recognition-with-past")
        known = dict(
            AutoFeatureExtractor.from_pretrained(WHISPER)(speech(), sampling_rate=16000, return_tensors="np")
        )
        start = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|> The"
        written = AutoTokenizer.from_pretrained(WHISPER).encode(start, add_special_tokens=False)
    else:
        folder, tokenizer = (
            exported(tools, T5, "text2text-generation-with-past"),
            AutoTokenizer.from_pretrained(T5),
        )
        known = dict(tokenizer(f"translate English to German: {TEXTS[1]}", return_tensors="np"))
        known["encoder_attention_mask"] = known["attention_mask"]
        written = tokenizer.encode("<pad> Unsere Bestellung", add_special_tokens=False)

    encoder, model = folder / FILES["encoder"], folder / FILES[part]
    if part != "encoder":
        (known["encoder_hidden_states"],) = reference_outputs(encoder, inputs_among(known, encoder)).values()
        known["input_ids"] = np.array([written[:-1]])
    if part in ("past", "merged"):
        known |= _past_after(folder / FILES["decoder"], known) | {
            "input_ids": np.array([written[-1:]]),
            "cache_position": np.array([len(written) - 1]),
            "use_cache_branch": np.array([True]),
        }
    return model, inputs_among(known, model)

"""kiln.transformers against transformers itself, on small random models."""

import re

import numpy as np
import pytest

import kiln

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from kiln.transformers.__main__ import main  # noqa: E402
from tests.generation.small_models import (  # noqa: E402
    GREEDY,
    VOCABULARY,
    padded_batch,
    small_model,
    with_telling_weights,
)

ROOM = {"context": 32, "batch": (1, 6)}
# Each differs from the others in its positions, masks, heads, experts or state.
ARCHITECTURES = (
    *("mistral", "qwen3_moe", "gemma2", "gpt_oss", "phi3", "gpt_neox", "gpt_neo", "opt"),
    *("bloom", "falcon", "olmo2", "deepseek_v3", "bart", "lfm2", "mamba"),
)


def compiled(model, dims=ROOM, target="host", **options):
    return kiln.transformers.compile(model, dims=dims, target=target, **options)


def assert_generates_alike(ours, theirs, inputs, tolerance=1e-4, **settings):
    results = []
    for model in ours, theirs:
        torch.manual_seed(0)
        results.append(model.generate(**inputs, **GREEDY | settings))
    np.testing.assert_array_equal(results[0].sequences, results[1].sequences)
    np.testing.assert_allclose(
        torch.stack(results[0].logits), torch.stack(results[1].logits), rtol=0, atol=tolerance
    )


def attention_kernels(command, model, folder, entry):
    model.save(folder / "m.kiln")
    steps = command("inspect", folder / "m.kiln", "--steps", f"--entry={entry}")
    return len(re.findall(r"^ +\d+  launch attention", steps, re.MULTILINE))


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_greedy_tokens_are_those_of_transformers(kind, command, tmp_path):
    theirs = small_model(kind)
    ours = compiled(theirs)
    assert_generates_alike(ours, theirs, padded_batch(theirs, [7]))
    assert_generates_alike(ours, theirs, padded_batch(theirs))
    if kind in ("mistral", "gemma2", "gpt_oss", "falcon"):
        assert [
            attention_kernels(command, ours, tmp_path, entry) for entry in ("prefill", "decode_slots")
        ] == [2, 2]


def test_a_scan_in_chunks_reads_prompts_of_any_length():
    """Its attention also has to be told the positions."""
    theirs = small_model(
        "bamba", attn_layer_indices=[1], mamba_n_heads=8, mamba_d_state=8, mamba_chunk_size=4
    )
    assert_generates_alike(compiled(theirs), theirs, padded_batch(theirs, [13, 8, 4, 3, 1]))


def test_a_sliding_window_does_not_cut_the_source():
    half = small_model("gemma2", num_hidden_layers=1).config.to_dict()
    config = transformers.T5GemmaConfig(encoder=dict(half), decoder=dict(half), vocab_size=VOCABULARY)
    theirs = with_telling_weights(transformers.T5GemmaForConditionalGeneration(config))
    assert_generates_alike(compiled(theirs), theirs, padded_batch(theirs, [13, 1]))


def test_state_outside_the_cache_is_refused():
    with pytest.raises(kiln.CompileError, match="keeps state outside the cache"):
        compiled(small_model("recurrent_gemma", num_hidden_layers=3, lru_width=64))


def test_a_generate_with_inputs_of_its_own_is_refused():
    model = small_model("llama", num_hidden_layers=1)
    model._prepare_position_ids_for_generation = lambda tokens, _: 5 * torch.arange(tokens.shape[1])[None]
    with pytest.raises(kiln.CompileError, match="gives it more than tokens"):
        compiled(model)


def test_padding_in_a_source_of_fixed_shape_is_refused():
    theirs = small_model("speech_to_text", input_feat_per_channel=8, conv_channels=32)
    features = torch.randn(2, 24, 8, generator=torch.Generator().manual_seed(0))
    ours = compiled(theirs, encoder_inputs={"input_features": features[0]})
    assert_generates_alike(ours, theirs, {"input_features": features})
    with pytest.raises(kiln.InputError, match=r"expected f32\[24, 8\], got f32\[9, 8\]"):
        ours.generate(
            features, attention_mask=(torch.arange(24) < torch.tensor([[24], [9]])).long(), **GREEDY
        )


@pytest.fixture(scope="module")
def llama():
    theirs = small_model("llama")
    return compiled(theirs, ROOM | {"tokens": (1, 4)}), theirs


@pytest.fixture(scope="module")
def t5():
    theirs = small_model("t5")
    return compiled(theirs), theirs


@pytest.mark.parametrize("pair", ["llama", "t5"])
@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 3, "num_return_sequences": 2},
        {"do_sample": True, "top_p": 0.9, "num_return_sequences": 3},
        {"repetition_penalty": 1.5, "min_new_tokens": 0},
        {"use_cache": False},
    ],
)
def test_ways_to_generate(request, pair, settings):
    ours, theirs = request.getfixturevalue(pair)
    assert_generates_alike(ours, theirs, padded_batch(theirs, [6, 2]), **settings)


def test_a_cache_is_continued_even_after_its_slot_has_been_taken(llama):
    ours, theirs = llama
    prompt = padded_batch(theirs, [5])["input_ids"]
    first = ours.generate(prompt, **GREEDY)
    ours.generate(**padded_batch(theirs, [3] * 6), **GREEDY)
    longer = torch.cat([first.sequences, prompt], dim=1)
    continued = ours.generate(longer, cache=first.cache, **GREEDY)
    np.testing.assert_array_equal(continued.sequences, theirs.generate(longer, **GREEDY).sequences)


def test_a_call_gives_every_logit_and_the_same_bits_again(llama):
    ours, theirs = llama
    tokens = padded_batch(theirs, [6, 6])["input_ids"]
    logits = ours(tokens).logits
    np.testing.assert_allclose(logits, theirs(tokens).logits.detach(), atol=1e-4)
    np.testing.assert_array_equal(ours(tokens).logits, logits)


def test_a_saved_model_loads_with_its_settings(t5, tmp_path):
    ours, theirs = t5
    ours.save(tmp_path / "m.kiln")
    loaded = kiln.transformers.load(tmp_path / "m.kiln", threads=1)
    assert isinstance(loaded, type(theirs))
    assert loaded.generation_config.eos_token_id == theirs.generation_config.eos_token_id
    assert_generates_alike(loaded, theirs, padded_batch(theirs))


def test_bad_input_is_refused_and_harms_no_other_sequence(llama):
    ours, theirs = llama
    prompt = padded_batch(theirs, [5])["input_ids"]
    first = ours.generate(prompt, **GREEDY)
    for tokens, settings, error, message in [
        (torch.ones(1, 33, dtype=torch.long), {}, kiln.InputError, "33 tokens is beyond the context of 32"),
        (torch.tensor([[3, VOCABULARY]]), {}, kiln.RunError, f"embed_tokens.*{VOCABULARY}"),
        (prompt, {"num_beams": 7}, kiln.InputError, "no free slot: 7 sequences"),
        (prompt, {"output_attentions": True}, kiln.InputError, "does not take 'output_attentions'"),
        (prompt, {"cache": theirs(prompt[:, :2]).cache}, kiln.InputError, "comes from another model"),
    ]:
        with pytest.raises(error, match=message):
            ours.generate(tokens, **GREEDY | settings)
    continued = ours.generate(first.sequences, cache=first.cache, **GREEDY)
    np.testing.assert_array_equal(continued.sequences, theirs.generate(first.sequences, **GREEDY).sequences)


def test_a_model_that_cannot_be_captured_gets_the_reason_and_its_line():
    class Branching(torch.nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    class Unsupported(torch.nn.Module):
        def forward(self, x):
            return x + torch.linalg.svdvals(x[0, :1].reshape(8, 8))[0]

    for layer, message in (
        (Branching(), r"data-dependent.*x\.sum\(\) > 0"),
        (Unsupported(), r"svd.*torch\.linalg\.svdvals"),
    ):
        model = small_model("llama", num_hidden_layers=1)
        model.model.layers[0].mlp = layer
        with pytest.raises(
            kiln.CompileError, match=rf"(?s)cannot capture LlamaForCausalLM.*{message}"
        ) as caught:
            compiled(model)
        assert f"at {__file__}:" in str(caught.value)


def test_the_source_model_is_left_as_it_was():
    model = small_model(
        "phi3", num_hidden_layers=1, max_position_embeddings=64, rope_parameters=longrope()
    ).train()
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    ours = compiled(model, {"context": 32})
    assert (model.training, model.config._attn_implementation) == (True, "sdpa")
    assert all(torch.equal(model.get_buffer(name), buffer) for name, buffer in buffers.items())
    # It changes its frequencies on the way.
    assert_generates_alike(ours, model.eval(), padded_batch(model, [12]))


def longrope():
    factors = {"short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
    return {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 16, **factors}


def test_weights_of_halves_stay_so_and_compute_in_f32(tmp_path):
    halves = small_model("mixtral", hidden_size=256, intermediate_size=256, num_hidden_layers=1).bfloat16()
    ours = compiled(halves, {"context": 32})
    ours.save(tmp_path / "m.kiln")
    assert (tmp_path / "m.kiln").stat().st_size < 3 * halves.num_parameters()
    assert_generates_alike(ours, halves.float(), padded_batch(halves, [7]))


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"quantize": "q8_0", "cache_type": "q8_0"}, 0.1),
        ({"precision": "i16", "memory_budget": "1500KiB"}, 5e-3),
        ({"precision": "bf16", "target": "vulkan"}, 0.1),
        ({"max_error": 1e-2, "calibration": [range(start, start + 12) for start in range(8)]}, 0.05),
    ],
)
def test_options_apply(options, tolerance):
    theirs = small_model(
        "qwen3_moe", head_dim=32, hidden_size=256, num_experts_per_tok=4, num_hidden_layers=1
    )
    ours = compiled(theirs, {"context": 32, "batch": (1, 2)}, **options)
    tokens = padded_batch(theirs, [6, 6])["input_ids"]
    expected = theirs(tokens).logits.detach()
    error = (ours(tokens).logits - expected).abs().max() / expected.abs().max()
    assert 1e-5 < error < tolerance


def test_plain_compile_takes_and_gives_caches():
    model = small_model("gpt2")
    tokens = padded_batch(model, [6])["input_ids"]
    logits, *present = kiln.compile(model, {"input_ids": tokens[:, :3]}, target="host")(tokens[:, :3])
    with torch.no_grad():
        expected, cache = model(tokens).logits, model(tokens[:, :3]).cache
        np.testing.assert_allclose(logits, expected[:, :3], atol=1e-4)
        np.testing.assert_allclose(present[3], cache.layers[1].values, atol=1e-4)
        step = kiln.compile(
            model, {"input_ids": tokens[:, 3:4], "cache": cache}, dims={"past": (1, 20)}, target="host"
        )
        assert cache.get_seq_length() == 3
        logits, *present = step(input_ids=tokens[:, 5:], cache=model(tokens[:, :5]).cache)
    np.testing.assert_allclose(logits, expected[:, 5:], atol=1e-4)
    np.testing.assert_array_equal(
        step(tokens[:, 5:], *(rows[:, :, :5] for rows in present))[0].argmax(), logits.argmax()
    )


def test_a_file_takes_no_encoder_inputs():
    with pytest.raises(kiln.CompileError, match="has no encoder"):
        kiln.transformers.compile("m.gguf", encoder_inputs={"input_ids": np.zeros(3, np.int64)})


@pytest.mark.parametrize("flag", ["--tokens=0", "--context=0", "--temperature=-1", "--top-p=0"])
def test_the_command_refuses_a_number_out_of_range(flag, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["kiln-generate", "m.kiln", "a prompt", "--temperature=1", flag])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert f"{flag.partition('=')[0]} must be" in capsys.readouterr().err

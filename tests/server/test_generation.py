"""Continuous batching gives each client the tokens that the model alone gives."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest

import kiln
from bench.serving import models
from bench.serving.generation import EVENTS, rest_events
from bench.serving.models import LLAMA, greedy_tokens
from tests.server.calls import as_json, infer, refused

PROMPT = [1, 7, 3]


def prompt_of(length):
    return np.random.default_rng(length).integers(0, LLAMA.vocabulary, length).tolist()


def generate(server, prompt=PROMPT, model="chat", **parameters):
    status, answer = server.call(
        f"/v2/models/{model}/generate", {"input_ids": prompt, "parameters": parameters}
    )
    return answer if status == 200 else (status, answer["error"])


def tokens_in(events):
    return [token for event in events for token in event["output_ids"]]


@pytest.fixture(scope="module")
def alone(chat):
    def continuation(prompt, count):
        tokens = greedy_tokens(kiln.load(chat), prompt, count)
        assert len(tokens) == count
        return tokens

    return continuation


@pytest.fixture(scope="module")
def slow(shelf):
    """With it, a generation that is not cut short lasts for seconds."""
    return models.language_model(shelf / "slow.kiln", slots=2, context=1 << 16)


@contextmanager
def flowing(server, protocol="http", model="slow", **parameters):
    with closing(EVENTS[protocol](server, model, PROMPT, **parameters)) as events:
        assert "output_ids" in next(events)
        yield events


def test_one_answer_and_a_stream_give_the_models_tokens(serve, chat, alone, protocol):
    server, expected = serve(chat), alone(PROMPT, 8)
    assert server.call(
        "/v2/models/chat/versions/1/generate", {"id": "a", "input_ids": PROMPT, "max_tokens": 8}
    ) == (
        200,
        {
            "id": "a",
            "model_name": "chat",
            "model_version": "1",
            "output_ids": expected,
            "finish_reason": "length",
        },
    )
    result = infer(
        server, protocol, "chat:generate", {"input_ids": np.array(PROMPT)}, parameters={"max_tokens": 8}
    )
    assert result.as_numpy("output_ids").tolist() == expected
    events = list(EVENTS[protocol](server, "chat", PROMPT, max_tokens=8))
    assert [event["output_ids"] for event in events] == [[token] for token in expected]
    assert [event.get("finish_reason") for event in events] == [None] * 7 + ["length"]
    assert len(list(EVENTS[protocol](server, "chat", PROMPT, max_tokens=8, stream=False))) == 1
    assert (server.metric("kiln_prompt_tokens_total"), server.metric("kiln_generated_tokens_total")) == (
        12,
        32,
    )


def test_more_clients_than_slots_each_get_their_own_tokens(serve, chat, alone):
    server, lengths = serve(chat, "--prompt-piece=16"), [1, 200, 5, 33, 2, 16, 17, 90]

    def ask(length):
        return tokens_in(
            EVENTS[("http", "grpc")[length % 2]](
                server, "chat", prompt_of(length), max_tokens=5 + length % 20
            )
        )

    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(ask, lengths * 3))
            == [alone(prompt_of(length), 5 + length % 20) for length in lengths] * 3
        )


def test_sampling_is_the_models_own(serve, chat):
    server, entries = serve(chat), kiln.load(chat).entries
    sampling, text = {"temperature": 1.5, "top_k": 20, "top_p": 0.9, "seed": 5}, list(PROMPT)
    logits = entries["prefill"](text, 0)
    for _ in range(10):
        text.append(int(entries["sample"](logits, **sampling, position=len(text))))
        logits = entries["decode"](text[-1], len(text) - 1)
    assert generate(server, max_tokens=10, **sampling)["output_ids"] == text[len(PROMPT) :]
    assert len({tuple(generate(server, max_tokens=20, temperature=5)["output_ids"]) for _ in range(3)}) == 3


def test_it_ends_at_an_end_token_or_a_full_context(serve, chat, alone, tmp_path):
    expected = alone(PROMPT, 6)
    until_end = expected[: expected.index(expected[3]) + 1]
    server = serve(chat, models.language_model(tmp_path / "single.kiln", slots=None, end_token=expected[3]))
    for answer in generate(server, model="single"), generate(server, end_id=expected[3]):
        assert (answer["output_ids"], answer["finish_reason"]) == (until_end, "end")
    assert generate(server, model="single", ignore_eos=True, max_tokens=6)["output_ids"] == expected
    answer = generate(server, prompt_of(LLAMA.context - 2))
    assert (len(answer["output_ids"]), answer["finish_reason"]) == (3, "length")


def test_sequences_join_and_leave_while_another_goes_on(serve, slow, alone):
    server = serve(slow, "--prompt-piece=8")
    with flowing(server):
        assert generate(server, prompt_of(100), "slow", max_tokens=10)["output_ids"] == alone(
            prompt_of(100), 10
        )
        (statistics,) = server.call("/v2/models/slow/stats")[1]["model_stats"]
        assert server.metric("kiln_requests_total") == 1
    assert {each["batch_size"]: each["compute_infer"]["count"] for each in statistics["batch_stats"]}[2] == 9


def test_a_long_prompt_holds_up_nobody(serve, slow):
    server = serve(slow)
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(generate, server, prompt_of(60_000), "slow", timeout=2_000_000)
        server.wait_for("kiln_busy_slots", 1)
        assert len(generate(server, model="slow", max_tokens=3)["output_ids"]) == 3
        assert server.metric("kiln_prompt_tokens_total") < 60_000
        assert long.result() == (504, "the request has timed out while it ran")


def test_a_client_that_goes_away_frees_its_slot(serve, slow, alone, protocol):
    server = serve(slow, "--queue=1")
    with ThreadPoolExecutor(1) as pool, ExitStack() as clients:
        for _ in range(2):
            clients.enter_context(flowing(server, protocol))
        assert generate(server, model="slow", timeout=1000) == (504, "the request has timed out in the queue")
        waiting = pool.submit(generate, server, model="slow", max_tokens=5)
        server.wait_for("kiln_waiting_requests", 1)
        assert generate(server, model="slow") == (429, "the model's queue is full")
        clients.close()
        assert waiting.result()["output_ids"] == alone(PROMPT, 5)
    server.wait_for("kiln_request_failures_total", 2, status="499")
    server.wait_for("kiln_busy_slots", 0)


def test_a_stream_ends_with_its_error(serve, slow, protocol):
    with flowing(serve(slow), protocol, timeout=1_000_000) as events:
        assert list(events)[-1] == {"error": "the request has timed out while it ran"}


def test_a_generation_finishes_on_the_version_on_which_it_began(serve, chat, alone, tmp_path):
    other = models.language_model(tmp_path / "other.kiln", slots=3, is_flipped=True)
    server = serve(models.place(chat, tmp_path / "m.kiln"))
    with closing(rest_events(server, "m", PROMPT)) as events:
        first = next(events)
        models.place(other, tmp_path / "m.kiln")
        assert generate(server, model="m", max_tokens=9)["output_ids"] == greedy_tokens(
            kiln.load(other), PROMPT, 9
        )
        tokens = tokens_in([first, *events])
    assert (tokens[:40], len(tokens)) == (alone(PROMPT, 40), LLAMA.context - len(PROMPT) + 1)


def test_a_bad_request_is_told_its_cause(serve, chat, spirals, alone):
    server = serve(chat, spirals)
    for body, message in [
        ({}, "input 'input_ids' is missing"),
        ("[]", "expected a JSON object"),
        ({"text_input": "hello"}, "give 'input_ids' instead"),
        ({"input_ids": []}, "expected from 1 to 2048 tokens, got 0"),
        ({"input_ids": [1] * 2049}, "got 2049"),
        ({"input_ids": [[1]]}, "expected a flat list"),
        ({"input_ids": [1.5]}, "expected a value of INT64, got 1.5"),
        ({"input_ids": [1, 4242]}, "4242"),
        ({"input_ids": [1], "mask": [1]}, "no input is named 'mask'"),
        ({"input_ids": [1], "max_tokens": 0}, "'max_tokens' must be 1 or more"),
        ({"input_ids": [1], "max_tokens": "3"}, "expected 'max_tokens', as an unsigned integer"),
        ({"input_ids": [1], "seed": 1, "parameters": {"seed": 2}}, "'seed' is given twice"),
        ({"input_ids": [1], "temperature": -1}, "the temperature must be"),
        ({"input_ids": [1], "top_p": 2}, "top_p must be"),
        (
            {"input_ids": [1], "beams": 2},
            "the parameter 'beams' is not supported; this call takes max_tokens",
        ),
    ]:
        for call in ("generate", "generate_stream"):
            status, answer = server.call(f"/v2/models/chat/{call}", body)
            assert (status, message in answer["error"]) == (400, True), answer
    assert generate(server, stream=True) == (400, "this call gives one answer, so 'stream' cannot be true")
    assert "has not been compiled as a language model" in generate(server, model="spirals")[1]
    assert generate(server, model="chat:decode")[0] == 400
    with refused(400, "expected INT64, with one axis"):
        infer(server, "grpc", "chat:generate", {"input_ids": np.array([PROMPT])})
    assert generate(server, max_tokens=4)["output_ids"] == alone(PROMPT, 4)


def test_generation_describes_itself_as_an_entry_point(serve, chat, protocol):
    with serve(chat).client(protocol) as client:
        metadata = as_json(protocol, client.get_model_metadata, "chat:generate")
        config = as_json(protocol, client.get_model_config, "chat:generate")
    config = config.get("config", config)
    assert [each["name"] for each in metadata["inputs"] + metadata["outputs"]] == ["input_ids", "output_ids"]
    assert (config["model_transaction_policy"], config["parameters"]["slots"]) == (
        {"decoupled": True},
        {"string_value": "3"},
    )


def test_an_encoder_decoder_gives_the_tokens_of_transformers(serve, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    import kiln.transformers

    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
    model = transformers.T5ForConditionalGeneration(
        transformers.T5Config(**sizes, decoder_start_token_id=0, initializer_factor=4.0)
    ).eval()
    kiln.transformers.compile(model, dims={"context": 16, "batch": (1, 2)}, target="host").save(
        tmp_path / "t5.kiln"
    )
    server, sources = serve(tmp_path / "t5.kiln"), [[5, 9, 2, 30], [7], [11, 12, 13, 14, 15, 16]]

    def ask(source):
        return server.call(
            "/v2/models/t5/generate", {"input_ids": source, "decoder_input_ids": [0], "max_tokens": 8}
        )[1]

    with ThreadPoolExecutor(3) as pool:
        for source, answer in zip(sources, pool.map(ask, sources), strict=True):
            assert (
                answer["output_ids"]
                == model.generate(torch.tensor([source]), max_new_tokens=8)[0, 1:].tolist()
            )
    assert server.call("/v2/models/t5/generate", {"decoder_input_ids": [0]})[1] == {
        "error": "input 'input_ids' is missing"
    }

import json

import pytest

from nextmove.conversation.receipts import Receipt, usage_of
from nextmove.cost import Usage
from nextmove.data.logs import read_logs
from nextmove.data.writing import episode_line
from tests.data.test_containers import genai, span
from tests.support import in_dialects as form
from tests.support.in_dialects import LOAN, calls_to_model, read

USED = Usage(plain=20, read=80, output=7)
COUNTED = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 80}}
START = 1_788_256_800


@pytest.mark.parametrize(
    "logged",
    [
        COUNTED,
        COUNTED | {"cache_read_input_tokens": 80},
        {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 80}},
        {"input_tokens": 20, "output_tokens": 7, "cache_read_input_tokens": 80, "service_tier": "standard"},
        {"inputTokens": 20, "outputTokens": 7, "cacheReadInputTokens": 80},
        {"promptTokenCount": 100, "candidatesTokenCount": 3, "thoughtsTokenCount": 4, "cachedContentTokenCount": 80},
        {"input_tokens": 100, "output_tokens": 7, "input_token_details": {"cache_read": 80}},
        {"input_tokens": 100, "output_tokens": 7, "cached_input_tokens": 80, "reasoning_output_tokens": 4},
        '{"input": 20, "input_cached_tokens": "80", "output": 3, "output_reasoning_tokens": 4, "total": 107}',
    ],
)
def test_every_provider_counts_the_same_tokens(logged):
    assert usage_of(logged) == USED


@pytest.mark.parametrize("logged", [None, "lots", {}, {"input": -1, "output": True}, {"input": 10**400}, [1]])
def test_what_is_no_count_is_no_usage(logged):
    assert usage_of(logged) is None


def test_each_call_in_a_log_gives_its_turn_a_receipt():
    records = [
        {"model": "m", "messages": asked, "startTime": START + number, "endTime": START + number + 0.5}
        | {"response": {"model": "m-1", "usage": COUNTED, "choices": [{"message": answer}]}}
        for number, (asked, [answer]) in enumerate(calls_to_model(LOAN))
    ]
    for ordered in (records, records[::-1]):
        with read_logs(ordered) as logs:
            [episode] = logs
        expected = {turn.position: Receipt(USED, "m-1", START + n, 0.5) for n, turn in enumerate(episode.turns())}
        assert (episode.receipts, episode.model) == (expected, "m-1")
    [again], _ = read(json.loads(episode_line(episode)))
    assert (again.receipts, again.joined, again.events) == (expected, episode.joined, episode.events)


def test_spans_have_receipts():
    counts = {"input_tokens": 100, "output_tokens": 7, "cache_read.input_tokens": 80}
    used = {f"gen_ai.usage.{key}": value for key, value in counts.items()} | {"gen_ai.request.model": "m"}
    times = {"start_time": START * 10**9, "end_time": (START + 2) * 10**9}
    [episode], _ = read(span(1, genai(*next(calls_to_model(LOAN, form.otel))) | used, **times))
    assert [*episode.receipts.values()] == [Receipt(USED, "m", START, 2)]


def test_the_rows_of_one_turn_are_charged_once():
    usage = {"input_tokens": 2, "output_tokens": 7, "cache_creation_input_tokens": 30}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 10}
    rows = form.claude_code(LOAN)
    for row in rows:
        if row["type"] == "assistant":
            row["message"] |= {"usage": usage, "model": "m"}
    [episode], _ = read(*rows)
    charged = {place: receipt.usage for place, receipt in episode.receipts.items()}
    assert charged == {turn.position: Usage(2, 0, 20, 10, 7) for turn in episode.turns()}


def test_an_episodes_own_count_belongs_to_no_turn():
    [episode], _ = read({"model": "m", "usage": COUNTED, "messages": form.chat(LOAN)})
    assert (episode.model, episode.receipts) == ("m", {})

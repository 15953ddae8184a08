"""Replies are read and written as the providers and their SDKs have them."""

import json

import pytest

from nextmove.conversation.apis import APIS, CHAT, MESSAGES, RESPONSES, sse
from nextmove.conversation.apis.call_ids import is_inserted, new_call_id
from nextmove.conversation.apis.repairs import PROVIDERS, repairs_for
from nextmove.cost import Usage
from tests.support import upstream_apis
from tests.support.api_requests import ARGUMENTS, BODIES
from tests.support.upstream import calls, framed

each_api = pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
SAID = calls("get_order", order_id="W1 é") | {"content": "Looking."}
SAID["tool_calls"] += calls("list_orders")["tool_calls"]
STREAM = {"stream_options": {"include_usage": True}}


def meaning(message):
    made = [call["function"] for call in message.get("tool_calls", ())]
    return message["content"], [(call["name"], json.loads(call["arguments"])) for call in made]


def provider_stream(api, **settings):
    provider, body = getattr(upstream_apis, api.name.title())(), BODIES[api.name]() | STREAM | settings
    reply = provider.reply(body, SAID)
    return reply, b"".join(map(framed, provider.events(body, reply)))


@each_api
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_providers_reply_reads_the_same_whole_and_streamed(api, newline):
    reply, stream = provider_stream(api, reasoning={"effort": "low"}, thinking={"type": "adaptive"})
    turn = api.turn(reply)
    assert meaning(turn.message) == meaning(SAID)
    assert turn[1:] == (Usage(plain=200, read=800, output=20), False, reply["model"])
    streamed = api.turn(api.assembled(sse.read_events(stream.replace(b"\n", newline))))
    assert (meaning(streamed.message), streamed[1:]) == (meaning(SAID), turn[1:])


@each_api
def test_a_stream_that_stops_early_is_no_reply(api):
    events = [*sse.read_events(provider_stream(api)[1])]
    end = next(at for at, event in enumerate(events) if api.ends(event))
    assert end >= len(events) - 3
    assert all(api.assembled(events[:cut]) is None for cut in range(end + 1))
    assert api.ends(*sse.read_events(api.broken("It broke.")))


@each_api
def test_what_is_written_reads_back(api):
    body, usage = BODIES[api.name]() | STREAM, Usage(plain=5, read=7, written=11, output=13)
    said = SAID | {"tool_calls": [call | {"id": f"c{at}"} for at, call in enumerate(SAID["tool_calls"])]}
    reply = api.written(body, said, usage)
    for read in (reply, api.assembled(sse.read_events(api.framed(api.events(body, reply))))):
        assert (meaning(api.turn(read).message), api.turn(read).usage) == (meaning(SAID), usage)


@each_api
def test_an_inserted_turn_is_marked_and_costs_nothing(api):
    turn = api.turn(api.reply(BODIES[api.name](), "get_order", ARGUMENTS))
    assert meaning(turn.message) == (None, [("get_order", ARGUMENTS)])
    assert is_inserted(turn.message["tool_calls"][0]["id"])
    assert turn.usage == Usage()


def test_a_call_in_a_namespace_names_it():
    body = BODIES["responses"]()
    body["tools"] = [{"type": "namespace", "name": "shop", "description": "", "tools": body["tools"]}]
    assert RESPONSES.reply(body, "get_order", ARGUMENTS)["output"][0]["namespace"] == "shop"


def test_chat_streams_usage_only_when_it_is_asked_for():
    body = BODIES["chat"]()
    assert all(event["choices"] for event in CHAT.events(body, CHAT.reply(body, "get_order", {})))


def test_calls_that_share_an_index_stay_apart():
    pieces = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "abc"]
    events = [{"choices": [{"delta": {"tool_calls": [piece]}, "finish_reason": "stop"}]} for piece in pieces]
    assert meaning(CHAT.turn(CHAT.assembled(events)).message)[1] == [(name, {}) for name in "abc"]


@pytest.mark.parametrize(
    ("api", "counts", "usage"),
    [
        (CHAT, {"prompt_tokens": 9, "prompt_cache_hit_tokens": 4, "completion_tokens": 1}, Usage(5, 4, 0, 0, 1)),
        (CHAT, {"prompt_tokens": 9, "prompt_tokens_details": {"cache_write_tokens": 4}}, Usage(5, 0, 4)),
        (CHAT, None, None),
        (
            RESPONSES,
            {
                "input_tokens": 9,
                "input_tokens_details": {"cache_write_tokens": 5, "cache_write_tokens_details": {"ttl_12h_tokens": 2}},
            },
            Usage(4, 0, 3, 2),
        ),
        (
            MESSAGES,
            {"input_tokens": 9, "cache_creation_input_tokens": 5, "cache_creation": {"ephemeral_1h_input_tokens": 2}},
            Usage(9, 0, 3, 2),
        ),
    ],
)
def test_each_token_is_counted_once(api, counts, usage):
    assert api.turn(provider_stream(api)[0] | {"usage": counts}).usage == usage


@pytest.mark.parametrize(
    ("api", "change"),
    [(CHAT, {"choices": [{"message": SAID, "finish_reason": why}]}) for why in ("length", "content_filter")]
    + [(RESPONSES, {"status": why}) for why in ("incomplete", "failed")]
    + [(MESSAGES, {"stop_reason": why}) for why in ("max_tokens", "pause_turn", "refusal", "a_new_reason")],
)
def test_cut_replies_are_known(api, change):
    assert api.turn(provider_stream(api)[0] | change).cut


@pytest.mark.parametrize(
    ("stream", "whole"),
    [(b"data: 1\n\ndata: 2", 9), (b"event: a\n", 0), (b"data: 1\r\n\r\nd", 11), (b": ping\n", 7), (b"\n", 1)],
)
def test_only_half_an_event_is_held_back(stream, whole):
    assert sse.whole_events(stream) == whole


@pytest.mark.parametrize(
    ("base_url", "model", "provider"),
    [
        ("https://api.deepseek.com", "any", "deepseek"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "any", "gemini"),
        ("http://gateway:4000", "moonshot/Kimi-K3", "kimi"),
        ("https://api.cerebras.ai/v1", "deepseek-v4", "plain"),
        ("https://notdeepseek.com", "any", "plain"),
    ],
)
def test_the_provider_is_known_by_its_host_or_else_the_model(base_url, model, provider):
    assert repairs_for(base_url, model) == PROVIDERS[provider]


def test_an_inserted_id_suits_every_provider():
    assert len(call_id := new_call_id()) == 9 and call_id.isalnum()
    assert not any(map(is_inserted, ("call_abcd", f"{call_id}x", None)))

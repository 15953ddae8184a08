"""When the proxy answers a turn itself, what follows from it, and how it fails open."""

import asyncio
import gzip
import json
import threading
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nextmove.conversation.apis import APIS, CHAT, MESSAGES, sse
from nextmove.conversation.apis.call_ids import is_inserted, new_call_id
from nextmove.gate.insertion import Request
from nextmove.gate.results import Call
from nextmove.serve.body import zstd
from nextmove.serve.proxy import lanes
from nextmove.serve.proxy.memory import CacheClock
from nextmove.serve.proxy.seam import Asked, Verdict
from tests.support.api_requests import BODIES, RESULT, chat, messages, responses
from tests.support.proxying import PATHS, forwards, inserts, proxied

OFF = {"x-nextmove": "off"}


def answerer(response):
    assert response.status_code == 200, response.text
    return response.headers["x-nextmove-answered-by"]


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
@pytest.mark.parametrize("stream", [False, True])
def test_a_call_is_answered_without_upstream(proxy, upstream, api, stream):
    proxy.decide = inserts
    response = proxy.ask(api.name, BODIES[api.name]() | {"stream": stream})
    assert (answerer(response), response.headers["x-nextmove-reason"], upstream.requests) == ("nextmove", "sure", [])
    assert response.headers["content-type"] == ("text/event-stream" if stream else "application/json")
    turn = api.turn(api.assembled(sse.read_events(response.content)) if stream else response.json())
    assert is_inserted(turn.message["tool_calls"][0]["id"])
    assert proxy.outcome()[:3] == (True, 200, turn._replace(usage=None))


@pytest.mark.parametrize(
    ("mode", "headers", "change", "reason"),
    [
        ("shadow", {}, {}, "the mode is shadow"),
        ("off", {}, {}, "the mode is off"),
        ("on", {"X-Nextmove": "Off"}, {}, "the request turned the gate off"),
        ("on", {}, {"n": 2}, "the request has `n`"),
        ("on", {}, {"é\r\nset-cookie: a": 1}, "the request has `???set-cookie: a`"),
    ],
)
def test_the_gate_is_not_asked_where_it_may_not_answer(upstream, mode, headers, change, reason):
    with proxied(f"{upstream.url}/v1", mode=mode) as proxy:
        proxy.decide = inserts
        response = proxy.ask("chat", chat() | change, headers=headers)
        assert (answerer(response), response.headers["x-nextmove-reason"]) == ("upstream", reason)
        assert proxy.outcome().turn.usage


def test_a_call_that_the_request_does_not_offer_is_never_inserted(proxy):
    proxy.decide = lambda _: Verdict("sure", Call(tool="delete_order", arguments={}, reason=""))
    assert answerer(proxy.ask("chat", chat())) == "upstream"


def test_a_gate_that_raises_fails_open_and_logs_no_text(proxy, caplog):
    proxy.decide = proxy.finished = lambda *given: {}[given[0].request.messages[1]["content"]]
    assert [answerer(proxy.ask("chat", chat())) for _ in range(2)] == ["upstream"] * 2
    assert "KeyError in the gate" in caplog.text and "W1" not in caplog.text


def test_a_gate_that_hangs_fails_open_and_its_late_call_is_dropped(upstream):
    released, asked = threading.Event(), []
    with proxied(f"{upstream.url}/v1", timeout=0.05) as proxy:
        proxy.decide = lambda each: (asked.append(each), released.wait(60), inserts(each))[-1]
        reasons = {proxy.ask("chat", chat()).headers["x-nextmove-reason"] for _ in range(3)}
        released.set()
        assert reasons == {"the gate was too slow"} and len(upstream.requests) == 3 and len(asked) <= 1
        assert proxy.reports.get(timeout=60)[1].call is None


def test_a_gate_that_is_overrun_decides_what_it_can_in_time_and_nobody_else_waits(monkeypatch):
    clock, released = [0.0], threading.Event()
    monkeypatch.setattr(lanes, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    def decide(asked):
        released.wait(60)
        clock[0] += 10
        return forwards(asked)

    async def overrun():
        gate = lanes.Lanes(SimpleNamespace(decide=decide), timeout=100)
        released.set()
        for _ in range(100):
            await gate.decide(None)
        released.clear()
        asked = [asyncio.create_task(gate.decide(None)) for _ in range(20)]
        await asyncio.sleep(0)
        at_once = [each.result().reason for each in asked if each.done()]
        released.set()
        return at_once, [verdict.reason for verdict in await asyncio.gather(*asked)]

    at_once, reasons = asyncio.run(overrun())
    assert 6 <= reasons.count("unsure") <= 7 and at_once == [lanes.LATE] * (20 - reasons.count("unsure"))


def test_a_report_that_hangs_holds_no_request_up(proxy):
    released = threading.Event()
    proxy.finished = lambda *_: released.wait(60)
    assert [answerer(proxy.ask("chat", chat())) for _ in range(3)] == ["upstream"] * 3
    released.set()


@pytest.mark.parametrize("model", ["gemini-3", "deepseek-v4", "kimi-k3", "mistral-large", "gpt-test"])
@pytest.mark.parametrize("mode", ["on", "off"])
def test_each_provider_takes_an_inserted_turn_also_with_the_gate_off(upstream, model, mode):
    with proxied(f"{upstream.url}/v1", mode=mode) as proxy:
        body = chat(new_call_id()) | {"model": model}
        assert answerer(proxy.ask("chat", body)) == answerer(proxy.ask("chat", body, headers=OFF)) == "upstream"
    assert upstream.requests[0].raw == upstream.requests[1].raw


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_a_compressed_body_is_read_and_stays_compressed_unless_it_is_repaired(proxy, upstream, encoding, compress):
    def post(body):
        return proxy.post(PATHS["chat"], content=body, headers={"content-encoding": encoding})

    post(raw := compress(json.dumps(chat()).encode()))
    assert (upstream.requests[0].raw, upstream.requests[0].headers["content-encoding"]) == (raw, encoding)
    assert answerer(post(compress(json.dumps(chat(new_call_id()) | {"model": "kimi"}).encode()))) == "upstream"
    assert "content-encoding" not in upstream.requests[1].headers
    proxy.decide = inserts
    assert answerer(post(raw)) == "nextmove"
    for unreadable in (raw[:-9], compress(b" " * (33 << 20))):
        post(unreadable)
        assert upstream.requests[-1].raw == unreadable


@pytest.mark.parametrize("form", ["resent", "chained", "referenced"])
def test_an_inserted_response_can_be_continued_in_each_way(proxy, upstream, form):
    proxy.decide = inserts
    body = responses("call_1") | {"store": True}
    reply = proxy.ask("responses", body).json()
    (call,) = reply["output"]
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": RESULT}
    following = (
        body
        | {
            "resent": {"input": [*body["input"], call, result]},
            "chained": {"input": [result], "previous_response_id": reply["id"]},
            "referenced": {"input": [*body["input"], {"type": "item_reference", "id": call["id"]}, result]},
        }[form]
    )
    proxy.decide = forwards
    assert answerer(proxy.ask("responses", following)) == "upstream"
    del call["id"]
    assert upstream.requests[0].body == body | {"input": [*body["input"], call, result]}
    proxy.post("/v1/responses/compact", json=following)
    assert upstream.requests[1].body == upstream.requests[0].body
    stranger = proxy.ask("responses", following, headers={"authorization": "Bearer other"})
    assert stranger.status_code == (200 if form == "resent" else 400)


def test_a_chain_of_stored_responses_is_left_alone(proxy, upstream):
    proxy.decide = inserts
    first = proxy.ask("responses", responses() | {"store": None})
    second = proxy.ask("responses", responses() | {"store": None, "previous_response_id": first.json()["id"]})
    assert answerer(first) == answerer(second) == "upstream"


@pytest.mark.parametrize(
    ("api", "body", "lifetime"),
    [
        (CHAT, chat(), 300),
        (CHAT, chat() | {"prompt_cache_options": {"ttl": "30m"}}, 1800),
        (MESSAGES, messages() | {"cache_control": {"type": "ephemeral"}}, 300),
        (MESSAGES, messages() | {"system": [{"type": "text", "text": "a", "cache_control": {"ttl": "1h"}}]}, 3600),
        (MESSAGES, messages(), None),
    ],
)
def test_a_cache_is_renewed_in_the_last_minute_of_its_life(api, body, lifetime):
    now = 0
    clock = CacheClock(lambda: now)
    clock.renew(Asked(Request(api, body), {}, "me", 0))
    later = Request(api, body | {"messages": BODIES[api.name]("call_1")["messages"]})
    due = [age for age in range(0, 4000, 30) if (now := age) and clock.is_about_to_expire(Asked(later, {}, "me", 0))]
    assert due == ([lifetime - 60, lifetime - 30] if lifetime else [])


_ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "user", "assistant", "function", "text"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "role", "id"]), inner),
    max_leaves=4,
)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@given(st.data())
@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
def test_no_request_is_answered_with_an_error_of_the_proxys_own(proxy, upstream, data):
    proxy.decide, upstream.agent = inserts, lambda _: {"role": "assistant", "content": "Done."}
    api = data.draw(st.sampled_from(sorted(BODIES)))
    body = BODIES[api](new_call_id()) | {"model": "gpt", "stream": True, "tool_choice": None}
    body = json.loads(json.dumps(body | ({"stream_options": {}, "model": "kimi"} if api == "chat" else {})))
    holder, key = [*_places(body)][data.draw(st.integers(0, len([*_places(body)]) - 1))]
    holder[key] = data.draw(_ANY)
    response = proxy.ask(api, body)
    assert response.headers["x-nextmove-answered-by"] == "upstream" or response.status_code == 200


@pytest.mark.parametrize("raw", [b"", b"{", b"[]", b"\xff\xfe", b'{"a": NaN}', b"[" * 100_000, b'{"messages": 7}'])
def test_a_body_that_cannot_be_read_is_upstreams_to_refuse(proxy, upstream, raw):
    assert proxy.post(PATHS["messages"], content=raw).headers["x-nextmove-answered-by"] == "upstream"
    assert upstream.requests[0].raw == raw


@pytest.mark.parametrize(
    ("settings", "options", "status"),
    [
        ({}, {}, 200),
        ({}, {"headers": {"host": "pages.example"}}, 403),
        ({"host": "0.0.0.0"}, {}, 403),
        ({"key": "open"}, {}, 401),
        ({"key": "open"}, {"headers": {"authorization": "Basic ?"}}, 401),
        ({"key": "open", "host": "0.0.0.0"}, {"headers": {"authorization": "Bearer open"}}, 200),
        ({"key": "open"}, {"auth": ("anyone", "open")}, 200),
    ],
)
def test_the_proxys_own_routes_need_its_key_off_loopback(upstream, settings, options, status):
    with proxied(upstream.url, **settings) as proxy:  # which listens on loopback, whatever the settings say
        response = proxy.get("/nextmove/metrics", **options)
        assert (response.status_code, "nextmove_proxy_requests" in response.text) == (status, status == 200)
        assert proxy.get("/nextmove/health").status_code == 200
    assert not upstream.requests

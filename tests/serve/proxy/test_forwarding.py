"""What is not answered goes upstream as it came, and comes back as it was sent."""

import asyncio
import gzip
import json
import socket
import threading

import pytest
from aiohttp import web
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from nextmove.conversation.apis import sse
from nextmove.cost import Usage
from nextmove.errors import NextmoveError
from nextmove.serve.listening import bound, url_of
from nextmove.serve.proxy.upstream import Outgoing, Upstream
from tests.conftest import wait_until
from tests.support import upstream_apis
from tests.support.api_requests import BODIES, chat
from tests.support.proxying import KEY, PATHS, inserts, proxied
from tests.support.upstream import answers, framed, mock_upstream, says, start_stream

each_api = pytest.mark.parametrize("api", BODIES)
STREAM = {"stream": True}


def whole_stream(api):
    provider, body = getattr(upstream_apis, api.title())(), BODIES[api]()
    return [*map(framed, provider.events(body, provider.reply(body, says("Done."))))]


@each_api
@pytest.mark.parametrize("stream", [False, True])
def test_the_callers_own_bytes_are_sent_and_the_reply_is_reported(proxy, upstream, api, stream):
    usage = {"stream_options": {"include_usage": True}} if api == "chat" else {}
    raw = json.dumps(BODIES[api]("call_1") | {"stream": stream} | usage, indent=3).encode()
    response = proxy.post(f"{PATHS[api]}?beta=true&a=%2F", content=raw)
    (sent,) = upstream.requests
    assert (sent.target, sent.raw) == (f"{PATHS[api]}?beta=true&a=%2F", raw)
    assert (response.headers["x-nextmove-answered-by"], response.headers["x-nextmove-reason"]) == ("upstream", "unsure")
    outcome = proxy.outcome()
    assert (outcome.inserted, outcome.status, outcome.turn.message["content"]) == (False, 200, "Done.")
    assert outcome.turn.usage == Usage(plain=200, read=800, output=20)


def test_headers_pass_but_for_the_hops_and_the_proxys_own(proxy, upstream):
    own = {"x-nextmove-episode": "e1", "connection": "keep-alive, x-hop", "x-hop": "1", "proxy-authorization": "p"}
    secret = {"x-api-key": "k", "api-key": "k", "cookie": "c=1"}
    proxy.ask("chat", chat(), headers=own | secret | {"anthropic-beta": "oauth", "x-unheard-of": "é".encode()})
    sent = upstream.requests[0].headers
    assert sent.keys().isdisjoint(own)
    assert sent.items() >= (secret | {"authorization": f"Bearer {KEY}", "anthropic-beta": "oauth"}).items()
    assert (sent["x-unheard-of"], f"http://{sent['host']}") == ("é", upstream.url)
    asked = proxy.reports.get(timeout=60)[0]
    assert asked.headers["x-nextmove-episode"] == "e1"
    assert asked.headers.keys().isdisjoint({*secret, "authorization", "proxy-authorization"})


@pytest.mark.parametrize("status", [400, 401, 429, 500, 529])
def test_an_error_arrives_unchanged_and_is_not_retried(proxy, upstream, status):
    limits = {"retry-after": "7", "x-should-retry": "false", "x-ratelimit-remaining-tokens": "0", "request-id": "r"}
    upstream.script.append(answers(status=status, body=b'{"error":  "exact words"}', headers=limits))
    response = proxy.ask("messages", BODIES["messages"]() | STREAM)
    assert (response.status_code, response.content) == (status, b'{"error":  "exact words"}')
    assert limits.items() <= response.headers.items()
    assert len(upstream.requests) == len(response.headers.get_list("date")) == 1
    assert proxy.outcome()[1:3] == (status, None)


def test_a_redirect_is_not_followed_and_a_cookie_is_not_kept(upstream):
    with mock_upstream() as other, proxied(upstream.url.replace("127.0.0.1", "localhost") + "/v1") as proxy:
        upstream.script.append(answers(status=307, headers={"location": other.url, "set-cookie": "who=first"}))
        assert proxy.ask("chat", chat()).headers["location"] == other.url
        proxy.cookies.clear()
        proxy.ask("chat", chat(), headers={"host": other.url.removeprefix("http://")})
        assert not other.requests and "cookie" not in upstream.requests[1].headers


@pytest.mark.parametrize("target", ["{other}/v1/models", "//{host}/v1/models", "/v1/@{host}/", "/v1/%2e%2e/admin"])
def test_a_request_cannot_choose_the_host_or_leave_the_base_url(proxy, upstream, target):
    with mock_upstream() as other, socket.create_connection(("127.0.0.1", proxy.base_url.port)) as raw:
        target = target.format(other=other.url, host=other.url.removeprefix("http://"))
        raw.sendall(f"GET {target} HTTP/1.1\r\nhost: x\r\n\r\n".encode())
        assert raw.recv(12) == (b"HTTP/1.1 400" if "%2e" in target else b"HTTP/1.1 404")
        assert not other.requests and all(sent.target.startswith("/v1/") for sent in upstream.requests)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/messages/count_tokens"),
        ("POST", "/v1/responses/compact"),
        ("POST", "/v1/responses/input_tokens"),
        ("GET", "/v1/responses/resp_1"),
        ("GET", "/v1/chat/completions"),
        ("DELETE", "/v1/files/a%20b"),
        ("HEAD", "/v1/models"),
    ],
)
def test_every_other_route_is_forwarded(proxy, upstream, method, path):
    proxy.decide = inserts
    raw = json.dumps(BODIES["responses"]()).encode() if method == "POST" else b""
    response = proxy.request(method, path, content=raw)
    assert (response.status_code, response.headers["x-nextmove-answered-by"]) == (404, "upstream")
    assert [(sent.method, sent.target, sent.raw) for sent in upstream.requests] == [(method, path, raw)]


@pytest.mark.parametrize(
    ("base", "path", "is_anthropic", "target"),
    [
        ("/v1", "/v1/chat/completions", False, "/v1/chat/completions"),
        ("/v1/", "/responses", False, "/v1/responses"),
        ("", "/v1/chat/completions", False, "/chat/completions"),
        ("/v1beta/openai/", "/v1/models", False, "/v1beta/openai/models"),
        ("/openai/v1?api-version=1", "/v1/responses", False, "/openai/v1/responses?api-version=1"),
        ("", "/v1/messages", False, "/v1/messages"),
        ("", "/v1/v1/messages", True, "/v1/messages"),
        ("/v1", "/v1/messages", True, "/v1/messages"),
        ("/v1", "/v1/v1/messages", True, "/v1/messages"),
        ("/anthropic", "/v1/models", True, "/anthropic/v1/models"),
        ("", "/api/hello", True, "/api/hello"),
    ],
)
def test_a_request_goes_where_the_client_would_have_sent_it(base, path, is_anthropic, target):
    request = Outgoing("POST", path, "", [(b"anthropic-version", b"1")] * is_anthropic, b"")
    assert str(Upstream(f"https://llm.example{base}").target(request)) == f"https://llm.example{target}"


def test_an_upstream_without_its_version_serves_anthropic_and_is_named_to_others(upstream, caplog):
    with proxied(upstream.url) as proxy:
        assert proxy.ask("messages", BODIES["messages"]()).status_code == 200
        upstream.script.append(answers(status=404, text="No such model."))
        assert proxy.ask("messages", BODIES["messages"]()).headers["x-nextmove-reason"] == "unsure"
        for api in ("chat", "responses"):
            response = proxy.ask(api, BODIES[api]())
            assert (response.status_code, response.json()) == (404, {"error": {"message": "Unknown route."}})
            assert "may lack its /v1" in response.headers["x-nextmove-reason"]
    assert caplog.text.count("may lack its /v1") == 1


@pytest.mark.parametrize("url", ["", "llm.example/v1", "ftp://llm.example", "http://[", "http://me:hush@llm.example"])
def test_a_bad_upstream_is_named_and_not_quoted(url):
    with pytest.raises(NextmoveError, match="--upstream") as raised:
        Upstream(url)
    assert "hush" not in str(raised.value)


@each_api
def test_each_event_is_passed_on_before_the_next_is_sent(proxy, upstream, api):
    pieces, seen = [b": ping\n", *whole_stream(api)], threading.Semaphore(0)

    async def in_step(request):
        response = await start_stream(request)
        for piece in pieces:
            await response.write(piece)
            assert await asyncio.to_thread(seen.acquire, timeout=60)
        return response

    upstream.script.append(in_step)
    with proxy.stream("POST", PATHS[api], json=BODIES[api]() | STREAM) as response:
        assert [(chunk, seen.release())[0] for chunk in response.iter_raw()] == pieces


@each_api
@pytest.mark.parametrize("is_reset", [False, True])
def test_a_stream_that_breaks_ends_in_an_error_event(proxy, upstream, api, is_reset):
    first, second, *_ = whole_stream(api)
    has_first = threading.Event()

    async def breaks(request):
        response = await start_stream(request)
        await response.write(first + second[:-9])
        await asyncio.to_thread(has_first.wait, 60)
        if is_reset:
            request.transport.abort()
        return response

    upstream.script.append(breaks)
    with proxy.stream("POST", PATHS[api], json=BODIES[api]() | STREAM) as response:
        content = b"".join((chunk, has_first.set())[0] for chunk in response.iter_raw())
    assert content.startswith(first) and content.count(b"data:") == 2
    assert "broke off" in [*sse.read_events(content)][-1]["error"]["message"]
    assert proxy.outcome()[1:3] == (502, None)


@pytest.mark.parametrize("last", [b"", b'data: {"error": {"message": "Overloaded."}}\n\n', b"data: [DONE]"])
def test_a_stream_that_ends_in_its_own_way_gains_nothing(proxy, upstream, last):
    stream = b"".join(whole_stream("chat")[: 1 if last else -1]) + last
    upstream.script.append(answers(body=stream))  # and it does not say that it is a stream
    assert proxy.ask("chat", chat() | STREAM).content == stream


def test_a_reply_that_breaks_does_not_pass_for_a_whole_one(proxy, upstream):
    async def breaks(request):
        await (response := web.StreamResponse(headers={"content-type": "application/json"})).prepare(request)
        await response.write(b"{")
        request.transport.close()
        return response

    upstream.script.append(breaks)
    with pytest.raises(Exception, match="incomplete"):
        proxy.ask("chat", chat())


@pytest.mark.parametrize(("events", "status"), [(None, 499), (1, 499), (99, 200)])
def test_a_hang_up_cancels_upstream_and_is_no_failure_after_the_last_event(proxy, upstream, events, status):
    stream, cancelled = b"".join(whole_stream("responses")[: events or 0]), threading.Event()

    async def hangs(request):
        if events:
            await (await start_stream(request)).write(stream)
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    upstream.script.append(hangs)
    body = json.dumps(BODIES["responses"]() | STREAM).encode()
    with socket.create_connection(("127.0.0.1", proxy.base_url.port), timeout=60) as raw:
        raw.sendall(b"POST /v1/responses HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        wait_until(lambda: upstream.requests)
        received = b""
        while stream[-40:] not in received:
            received += raw.recv(1 << 16)
    assert cancelled.wait(60)
    outcome = proxy.outcome()
    assert (outcome.status, outcome.turn is None) == (status, status == 499)


def test_an_upstream_that_is_down_is_a_502_that_quotes_no_key():
    with bound("127.0.0.1", 0) as closed, proxied(f"{url_of(closed)}/v1?key=hush") as proxy:
        response = proxy.ask("chat", chat())
        assert response.status_code == proxy.outcome().status == 502
        assert "upstream" in response.json()["error"]["message"] and "hush" not in response.text


def test_a_reply_that_upstream_compresses_unasked_is_readable(proxy, upstream):
    upstream.script.append(answers(body=gzip.compress(b'{"data": []}'), headers={"content-encoding": "gzip"}))
    response = proxy.get("/v1/models")
    assert response.json() == {"data": []} and upstream.requests[0].headers["accept-encoding"] == "identity"


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_over_the_limit_is_forwarded_unread(upstream, is_chunked):
    raw = json.dumps(chat()).encode().ljust(3 << 20)
    with proxied(f"{upstream.url}/v1", max_body=1 << 20) as proxy:
        proxy.decide = inserts
        response = proxy.post(PATHS["chat"], content=iter([raw[:99], raw[99:]]) if is_chunked else raw)
    assert (response.status_code, response.headers["x-nextmove-reason"]) == (200, "the body is over the limit")
    assert upstream.requests[0].raw == raw
    assert ("content-length" in upstream.requests[0].headers) != is_chunked


def test_a_reply_over_the_limit_is_passed_on_but_not_kept(upstream):
    upstream.agent = lambda _: says("word " * 500_000)
    with proxied(f"{upstream.url}/v1", max_body=1 << 20) as proxy:
        response = proxy.ask("chat", chat() | STREAM)
        assert response.text.count("word") == 500_000 and response.text.endswith("[DONE]\n\n")
        assert proxy.outcome()[1:3] == (200, None)


def test_a_websocket_is_told_to_fall_back(proxy, upstream):
    with pytest.raises(InvalidStatus, match="426"):
        connect(f"ws://127.0.0.1:{proxy.base_url.port}/v1/responses")
    assert not upstream.requests

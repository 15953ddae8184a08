"""Bodies, limits and bad input, against the real process."""

import asyncio
import gzip
import json
import socket
import threading
import tracemalloc
import zlib
from contextlib import AsyncExitStack, closing
from http.client import HTTPConnection

import httpx
import psutil
import pytest
from starlette.requests import Request

from nextmove.serve.body import MAX_BYTES, BodyReader, decompress, zstd
from nextmove.serve.jev.request import LONG_CONTEXT_HEADER, count_tokens
from nextmove.serve.launch import post, request_body, running_server
from nextmove.serve.refusals import Overloaded, Refusal
from tests.conftest import QUESTIONS

pytestmark = pytest.mark.slow

GOOD = request_body("Please renew Emma.", QUESTIONS)
COMPRESSORS = {"gzip": gzip.compress, "x-gzip": gzip.compress, "zstd": zstd.compress}
NOUL = {"type": "noul", "instructions": "Fine?"}


@pytest.fixture(scope="module")
def server(folder):
    with running_server(folder) as running:
        yield running
    assert running.log[1:] == []


@pytest.fixture
def send(server):
    """Whatever a test sends, the next request must be answered."""
    with httpx.Client(base_url=server.url, timeout=60) as client:
        yield lambda body, headers=None: client.post("/v1/systemone", content=body, headers=headers)
        assert client.post("/v1/systemone", content=GOOD).status_code == 200


def refusal(response):
    assert response.headers["x-typesafe-request-id"].startswith("req_")
    return response.status_code, response.json()["detail"]["error_type"]


def bomb(encoding):
    """A gigabyte of spaces in one frame."""
    compressor = zstd.ZstdCompressor() if encoding == "zstd" else zlib.compressobj(1, wbits=31)
    return b"".join(compressor.compress(b" " * (1 << 20)) for _ in range(1024)) + compressor.flush()


def with_state(text):
    return GOOD.replace(b'"Please renew Emma."', text)


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_compressed_body_gets_the_same_answer(send, encoding):
    compress, expected = COMPRESSORS[encoding], send(GOOD).json()
    assert send(compress(GOOD), {"Content-Encoding": encoding.upper()}).json() == expected
    assert send(compress(GOOD[:50]) + compress(GOOD[50:]), {"Content-Encoding": encoding}).json() == expected


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_false_cut_off_or_padded_compression(send, encoding):
    packed = COMPRESSORS[encoding](GOOD)
    for body in (GOOD, b"", packed[:-5], packed + b"junk", COMPRESSORS[encoding](b"") * 1000):
        assert refusal(send(body, {"Content-Encoding": encoding})) == (400, "api_usage_error")
    assert send(packed).status_code == 400


@pytest.mark.parametrize("encoding", ["br", "gzip, gzip"])
def test_other_encodings(send, encoding):
    assert send(GOOD, {"Content-Encoding": encoding}).status_code == 415


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_bomb_is_refused_under_a_memory_cap(server, send, encoding):
    packed = bomb(encoding)
    tracemalloc.start()
    with pytest.raises(Refusal):
        decompress(packed, encoding)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * MAX_BYTES

    process = psutil.Process(server.process.pid)
    if not hasattr(process, "rlimit"):
        pytest.skip("this system cannot cap another process's memory")
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + (256 << 20), before[1]))
    try:
        assert send(packed, {"Content-Encoding": encoding}).status_code == 413
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


def test_the_body_limit_is_exact(send):
    full = GOOD.ljust(MAX_BYTES)
    assert send(full).status_code == 200
    assert send(zstd.compress(full), {"Content-Encoding": "zstd"}).status_code == 200
    assert send(full + b" ").status_code == 413
    assert send(iter([full, b" "])).status_code == 413  # chunked, so that no length is declared
    assert send(zstd.compress(full + b" "), {"Content-Encoding": "zstd"}).status_code == 413


def arriving(body, encoding):
    async def receive():
        return {"type": "http.request", "body": body}

    return Request({"type": "http", "headers": [(b"content-encoding", encoding)]}, receive)


def test_only_small_bodies_are_parsed_on_the_event_loop():
    async def on_the_loop(body, encoding=b"identity"):
        async with BodyReader().read(arriving(body, encoding), lambda _: threading.current_thread()) as thread:
            return thread is threading.current_thread()

    padded = GOOD.ljust(1 << 20)
    assert asyncio.run(on_the_loop(GOOD)) and asyncio.run(on_the_loop(zstd.compress(GOOD), b"zstd"))
    assert not asyncio.run(on_the_loop(padded)) and not asyncio.run(on_the_loop(zstd.compress(padded), b"zstd"))


@pytest.mark.parametrize(("filler", "times"), [(b" ", 31 << 20), (b"0,", 480_000)], ids=["bytes", "values"])
def test_bodies_that_await_their_answers_are_bounded_in_bytes(filler, times):
    bodies, large = BodyReader(), zstd.compress(b"[%b0]" % (filler * times))

    async def fill_up():
        async with AsyncExitStack() as waiting:
            for _ in range(4):
                await waiting.enter_async_context(bodies.read(arriving(large, b"zstd"), len))
            with pytest.raises(Overloaded):
                await waiting.enter_async_context(bodies.read(arriving(large, b"zstd"), len))
            await waiting.enter_async_context(bodies.read(arriving(GOOD, b"identity"), len))

    for _ in range(2):  # all that was held is given back
        asyncio.run(fill_up())


def test_cut_off_json_that_is_large(send):
    assert refusal(send(GOOD[:-1].ljust(1 << 20))) == (400, "api_usage_error")


def test_an_offer_to_upgrade_is_declined_and_the_body_is_read(server, send):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAAAAIAAAAB"}
    expected = send(GOOD).json()
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        for body in (GOOD, GOOD.ljust(1 << 20), iter([GOOD[:9], GOOD[9:]])):
            assert post(connection, body, offer) == expected
        head = "".join(f"{name}: {value}\r\n" for name, value in (offer | {"Content-Length": len(GOOD)}).items())
        connection.sock.sendall(f"POST /v1/systemone HTTP/1.1\r\n{head}\r\n".encode() + GOOD)  # in one packet
        assert connection.sock.recv(12) == b"HTTP/1.1 200"


def test_the_nesting_limit_is_exact(send):
    assert send(with_state(b"[" * 63 + b"]" * 63)).status_code == 200
    for depth in (64, 100_000):
        assert refusal(send(with_state(b"[" * depth + b"]" * depth))) == (400, "api_usage_error")


@pytest.mark.parametrize(
    "body",
    [*map(with_state, [b'"\xff"', b'"\\ud83d"', b"[NaN]", b"[-Infinity]", b"[1e999]"])],
    ids=["not UTF-8", "lone surrogate", "NaN", "infinity", "overflow"],
)
def test_what_is_not_strict_json(send, body):
    assert refusal(send(body)) == (400, "api_usage_error")


@pytest.mark.parametrize(
    ("text", "tokens"), [("Hello, big world.", 5), ("ação útil", 2), ("你好世界", 4), ("x" * 1000, 100), ({"a": 1}, 5)]
)
def test_the_token_estimate(text, tokens):
    assert count_tokens(text) == tokens


@pytest.mark.parametrize(
    ("state", "each", "questions", "usual", "long"),
    [
        (32_000, 1, 1, 200, 200),
        (32_000, 1000, 1, 400, 200),
        (30_000, 2000, 17, 200, 200),
        (30_000, 2000, 18, 400, 200),
        (262_000, 1, 1, 400, 200),
        (263_000, 1, 1, 400, 400),
        (5_000_000, 1, 1, 400, 400),
    ],
)
def test_the_token_limits(send, state, each, questions, usual, long):
    body = request_body("word " * state, {str(n): NOUL | {"instructions": "ok " * each} for n in range(questions)})
    for status, response in ((usual, send(body)), (long, send(body, {LONG_CONTEXT_HEADER: "true"}))):
        assert response.status_code == status
        assert status == 200 or refusal(response) == (400, "max_tokens_exceeded")


def test_millions_of_values_are_refused_unparsed(send):
    response = send(with_state(b"[" + b"[]," * 5_000_000))
    assert refusal(response) == (400, "max_tokens_exceeded")


def test_the_caps_on_questions_and_options(send):
    choice = {"type": "choice", "criteria": dict.fromkeys(map(str, range(255)))}
    for question, most in ((NOUL, 1024), (choice, 64)):
        for count, status in ((most, 200), (most + 1, 400)):
            body = request_body("Hi", dict.fromkeys(map(str, range(count)), question))
            assert send(body, {LONG_CONTEXT_HEADER: "true"}).status_code == status


def test_images_are_refused_by_name(send):
    responses = [
        send(request_body("Hi", {"q": {"type": "box", "instructions": "Where is the cat?"}})),
        send(json.dumps(json.loads(GOOD) | {"assets": {"photo": {"data": "AAAA"}}})),
        send(b"--x--", {"Content-Type": "multipart/form-data; boundary=x"}),
    ]
    assert all(each.status_code == 400 and "Images" in each.json()["detail"]["message"] for each in responses)


def test_clients_that_stall_or_leave(server, send):
    head = b"POST /v1/systemone HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(GOOD)

    def opened(sent):
        connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        connection.sendall(sent)
        return connection

    for sent in (head[:20], head + GOOD[:20], head + GOOD):
        opened(sent).close()
    silent, in_headers, in_body = (opened(sent) for sent in (b"", head[:20], head + GOOD[:20]))
    assert send(GOOD).status_code == 200
    with silent, in_headers, in_body:
        assert silent.recv(1) == in_headers.recv(1) == b""
        assert in_body.makefile("rb").read().startswith(b"HTTP/1.1 408")


def test_endless_headers_close_the_connection(server, send):
    with socket.create_connection(("127.0.0.1", server.port), timeout=5) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /health HTTP/1.1\r\nX: " + b"a" * (16 << 20))

"""Agents at an LLM's pace, and the mock LLM that they talk to. Both are on one loop, and so read one clock."""

import asyncio
import json
import random
import secrets
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

import aiohttp
from aiohttp import web

from nextmove.conversation.apis import CHAT, sse
from nextmove.conversation.apis.api import Json
from nextmove.conversation.events import Event
from nextmove.conversation.states import chat_state
from nextmove.conversation.tools import openai_tool
from nextmove.data.episodes import Episode
from nextmove.errors import NextmoveError
from nextmove.serve.proxy.headers import ANSWERED_BY

CHUNKS, CHUNK_SECONDS, PAUSE_SECONDS = 20, 0.025, 1.5  # so a turn takes two seconds in all
KEY = f"sk-{secrets.token_hex(32)}"  # that the agents send. LiteLLM does not start without a strong one


@dataclass
class Timings:
    """In seconds."""

    first: list[float] = field(default_factory=list)  # from sending a forwarded request to its first chunk
    later: list[float] = field(default_factory=list)  # from the LLM's writing a later chunk to its arrival
    inserted: list[float] = field(default_factory=list)


@dataclass
class Cue:
    """What the LLM is to answer, and when it wrote each chunk."""

    turn: Event
    is_paced: bool
    written: list[float] = field(default_factory=list)

    def deltas(self) -> Iterator[Json]:
        text = (self.turn.text if self.turn.kind == "reply" else self.turn.arguments).ljust(CHUNKS)
        for number in range(CHUNKS):
            piece = text[len(text) * number // CHUNKS : len(text) * (number + 1) // CHUNKS]
            call: Json = {"index": 0, "function": {"arguments": piece}}
            if not number:
                call |= {"id": "call_mock", "type": "function", "function": call["function"] | {"name": self.turn.tool}}
            yield {"content": piece} if self.turn.kind == "reply" else {"tool_calls": [call]}


_CUES: dict[str, Cue] = {}  # of the open requests, by their `user`, which any proxy passes on


@asynccontextmanager
async def mock_llm() -> AsyncIterator[str]:
    """Gives its base URL. It answers as the logged agent did."""

    def chunk(delta: Json, reason: str | None = None) -> Json:
        about = {"id": "chatcmpl-mock", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
        return about | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    async def answer(request: web.Request) -> web.StreamResponse:
        cue = _CUES[(await request.json())["user"]]
        await (response := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)
        for delta in cue.deltas():
            cue.written.append(time.perf_counter())
            await response.write(sse.frame(chunk(delta), named=False))
            if cue.is_paced:
                await asyncio.sleep(CHUNK_SECONDS)
        await response.write(CHAT.framed([chunk({}, "stop" if cue.turn.kind == "reply" else "tool_calls")]))
        return response

    app = web.Application(client_max_size=32 << 20)
    app.router.add_post("/v1/chat/completions", answer)
    await (runner := web.AppRunner(app)).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


class Agents:
    """Each replays one episode after another, a request for each decision."""

    def __init__(self, episodes: Sequence[Episode], base_url: str, headers: dict[str, str] | None = None) -> None:
        self._url = f"{base_url}/chat/completions"
        self._headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"} | (headers or {})
        self._episodes = ((lap, episode) for lap in count() for episode in episodes)

    async def paced(self, agents: int, seconds: float) -> Timings:
        timings, end, pauses = Timings(), time.monotonic() + seconds, random.Random(0)

        async def agent(session: aiohttp.ClientSession) -> None:
            for request, turn in self._steps():
                await asyncio.sleep(pauses.uniform(0, 2 * min(PAUSE_SECONDS, seconds / 4)))
                if time.monotonic() > end:
                    return
                await self._ask(session, request, Cue(turn, is_paced=True), timings)

        async with self._session() as session:
            await asyncio.gather(*(agent(session) for _ in range(agents)))
        return timings

    async def hasty(self, agents: int, requests: int) -> None:
        left = iter(range(requests))

        async def agent(session: aiohttp.ClientSession) -> None:
            for _, (request, turn) in zip(left, self._steps(), strict=False):
                await self._ask(session, request, Cue(turn, is_paced=False), Timings())

        async with self._session() as session:
            await asyncio.gather(*(agent(session) for _ in range(agents)))

    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(headers=self._headers, connector=aiohttp.TCPConnector(limit=0))

    def _steps(self) -> Iterator[tuple[Json, Event]]:
        while True:
            lap, episode = next(self._episodes)
            # Trailing spaces make an episode new to a cache each time round, and leave its JSON readable.
            events = [each._replace(text=each.text + " " * lap * (each.kind != "system")) for each in episode.events]
            request = {"model": "gpt-4o", "stream": True, "tools": [*map(openai_tool, episode.tools)]}
            for decision in episode.decisions():
                yield request | chat_state(events[: decision.position]), events[decision.position]

    async def _ask(self, session: aiohttp.ClientSession, request: Json, cue: Cue, timings: Timings) -> None:
        _CUES[user := secrets.token_hex(8)] = cue
        body, arrived = json.dumps(request | {"user": user}).encode(), list[float]()
        sent = time.perf_counter()
        async with session.post(self._url, data=body) as response:
            if response.status != 200:
                raise NextmoveError(f"{self._url} answered {response.status}: {(await response.text())[:200]}")
            async for line in response.content:
                now = time.perf_counter()
                choices = (choice for event in sse.read_events(line) for choice in event.get("choices", ()))
                arrived += [now for each in choices if each["delta"].get("content") or each["delta"].get("tool_calls")]
        del _CUES[user]
        if response.headers.get(ANSWERED_BY) == "nextmove":
            timings.inserted.append(time.perf_counter() - sent)
        elif len(arrived) != CHUNKS:
            raise NextmoveError(f"{self._url} passed on {len(arrived)} chunks of {CHUNKS}, so they cannot be timed.")
        else:
            timings.first.append(arrived[0] - sent)
            timings.later += [at - written for written, at in zip(cue.written[1:], arrived[1:], strict=True)]

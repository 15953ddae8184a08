"""Agents that replay episodes against a server on loopback, each waiting for its answer before the next step."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from itertools import count
from typing import Any

import numpy as np

from nextmove.conversation.states import chat_state
from nextmove.data.episodes import Episode
from nextmove.serve.launch import request_body

_MARK = "RUN00000000"  # each replay puts its own number here, so that the cache has seen none of its events
_TIMEOUT_SECONDS = 10  # the official SDKs'


def marked(episode: Episode) -> list[dict[str, Any]]:
    """The state at each of the episode's steps. Only the system prompt is the same in every replay."""
    events = [each if each.kind == "system" else each._replace(text=f"{_MARK} {each.text}") for each in episode.events]
    return [chat_state(events[: decision.position]) for decision in episode.decisions()]


class Agents:
    def __init__(self, port: int, episodes: Sequence[Episode], questions: dict[str, Any]) -> None:
        # Serialised beforehand, as the agents share their cores with the server.
        self._bodies = [[request_body(state, questions) for state in marked(episode)] for episode in episodes]
        self._port, self._runs, self._lock = port, count(1), threading.Lock()

    def run(self, agents: int, seconds: float) -> dict[str, Any]:
        start = time.perf_counter()
        with ThreadPoolExecutor(agents) as pool:
            results = [each for agent in pool.map(self._agent, [start + seconds] * agents) for each in agent]
        answered = [milliseconds for status, milliseconds in results if status == "200"]
        median, p99 = np.percentile(answered or [0], [50, 99]).tolist()
        statuses = dict(Counter(status for status, _ in results))
        rate = len(answered) / (time.perf_counter() - start)
        return {"agents": agents, "steps_a_second": rate, "median_ms": median, "p99_ms": p99, "statuses": statuses}

    def _agent(self, deadline: float) -> list[tuple[str, float]]:
        results: list[tuple[str, float]] = []
        steps = self._steps()
        body = next(steps)
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=_TIMEOUT_SECONDS)) as connection:
            while (start := time.perf_counter()) < deadline:
                status, pause = _send(connection, body)
                results.append((status, 1000 * (time.perf_counter() - start)))
                if status == "200":
                    body = next(steps)
                time.sleep(pause)
        return results

    def _steps(self) -> Iterator[bytes]:
        while True:
            with self._lock:
                run = next(self._runs)
            for body in self._bodies[run % len(self._bodies)]:
                yield body.replace(_MARK.encode(), str(run).encode())


def _send(connection: HTTPConnection, body: bytes) -> tuple[str, float]:
    """The status, and how many seconds to wait before the next request."""
    try:
        connection.request("POST", "/v1/systemone", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        response.read()
    except (OSError, HTTPException) as error:
        connection.close()
        return type(error).__name__, 0.5
    return str(response.status), int(response.getheader("retry-after-ms", "0")) / 1000

"""The replay itself: through a proxy with a model, or through one that starts with nothing."""

import json
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any

from nextmove.bench.proxy.agent import play
from nextmove.bench.proxy.upstream import LoggedLLM, served
from nextmove.console import progress
from nextmove.conversation.apis.api import Json
from nextmove.data.episodes import Episode
from nextmove.errors import NextmoveError
from nextmove.gate.saving import typical_sizes
from nextmove.serve.launch import running_proxy
from nextmove.serve.proxy.learning.estimates import figure, ratio

logger = logging.getLogger("nextmove")

_STUCK_SECONDS = 45  # with no training and no change of stage


class Client:
    def __init__(self, llm: LoggedLLM, port: int) -> None:
        self._llm, self._port = llm, port

    def replay(self, episodes: Sequence[Episode], title: str = "Replaying") -> dict[str, Any]:
        """Each episode through the proxy, and straight to the LLM for what it would have cost."""
        sizes, tasks = typical_sizes(episodes), defaultdict[str, Counter[str]](Counter)
        with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
            for episode in progress(episodes, title, len(episodes), "episode"):
                logged = play(episode, self._llm, self._llm.answer, sizes)
                gated = play(episode, self._llm, lambda body: _ask(connection, "/v1/chat/completions", body), sizes)
                tasks[episode.task].update(gated, logged_turns=logged["turns"], logged_bill=logged["bill"])
        return {"episodes": len(episodes)} | _figures([*tasks.values()])

    def status(self) -> Json:
        with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
            return _ask(connection, "/nextmove/status")

    def await_model(self) -> None:
        """Until an agent answers, or all are waiting for what will not come."""
        said, changed = list[object](), time.monotonic()
        while time.monotonic() < changed + _STUCK_SECONDS:
            agents = self.status()["agents"]
            if any(agent["stage"] == "answering" for agent in agents):
                return
            waiting = [agent["waiting_for"] or "" for agent in agents]
            if waiting != said:
                logger.info("The proxy is waiting for: %s", " ".join(waiting))
            if waiting != said or any(agent["busy"] for agent in agents):
                said, changed = [*waiting], time.monotonic()
            time.sleep(0.5)
        logger.warning("No model was promoted.")


@contextmanager
def proxied(*arguments: object) -> Iterator[Client]:
    """`nextmove proxy` with these arguments, in front of the logged agent.

    The gate gets all the time that it needs, or the saving would depend on how busy the machine is.
    """
    llm = LoggedLLM()
    with served(llm) as url, running_proxy(*arguments, "--upstream", url, "--timeout", 600) as proxy:
        yield Client(llm, proxy.port)


def _figures(tasks: Sequence[Counter[str]]) -> dict[str, Any]:
    def saved(name: str) -> Iterable[tuple[float, float]]:
        return ((task[f"logged_{name}"] - task[name], task[f"logged_{name}"]) for task in tasks)

    needless = ((task["needless"], task["calls"]) for task in tasks)
    pairs = {"turns_saved": saved("turns"), "bill_saved": saved("bill"), "needless": needless}
    found = {name: figure(ratio(each), 0 if name == "needless" else -math.inf, 1) for name, each in pairs.items()}
    shares = {name: share or {"value": 0.0, "interval": None} for name, share in found.items()}
    return {
        "turns": sum(task["logged_turns"] for task in tasks),
        **{name: sum(task[name] for task in tasks) for name in ("calls", "wrong_writes")},
        **{name: share["value"] for name, share in shares.items()},
        "intervals": {name: share["interval"] for name, share in shares.items()},
    }


def _ask(connection: HTTPConnection, path: str, body: Json | None = None) -> Json:
    content = None if body is None else json.dumps(body)
    connection.request("POST" if content else "GET", path, content, {"content-type": "application/json"})
    response = connection.getresponse()
    reply = response.read()
    if response.status != 200:
        raise NextmoveError(f"The proxy answered {response.status}: {reply[:200].decode(errors='replace')}")
    return dict(json.loads(reply))

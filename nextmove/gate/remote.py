"""Forecasts from any Jev-compatible server. Whatever is wrong with its answer is raised, and the gate escalates."""

import json
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import httpx

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.states import State
from nextmove.conversation.tools import openai_tool
from nextmove.errors import NextmoveError
from nextmove.gate.asking import ask_for_arguments
from nextmove.gate.policy import Forecast
from nextmove.gate.rules import strays
from nextmove.model.arguments.filler import Filling, fill_nothing
from nextmove.model.questions import FILL_HEADER, LONG_CONTEXT_HEADER, agent_questions
from nextmove.model.scorer import REPLY_TOOL

_LONGEST_ANSWER = 8 << 20
_ROUNDING = 0.005  # Jev gives two decimals


class Remote:
    def __init__(self, url: str, api_key: str | None, timeout: float) -> None:
        if api_key and not (api_key.isascii() and api_key.isprintable() and api_key == api_key.strip()):
            raise NextmoveError("The API key cannot be sent in a header. Use printable ASCII, unpadded.")
        headers = {FILL_HEADER: "true", LONG_CONTEXT_HEADER: "true"}
        headers |= {"Authorization": f"Bearer {api_key}"} if api_key else {}
        try:
            self._url = httpx.URL(f"{url.rstrip('/').removesuffix('/v1/systemone').removesuffix('/v1')}/v1/systemone")
        except httpx.InvalidURL as error:
            raise NextmoveError(f"The backend's URL cannot be used: {error}.") from None
        if not httpx.URL(url).host:
            raise NextmoveError(f"The backend's URL, {url!r}, names no host.")
        self._client, self._timeout = httpx.Client(headers=headers, timeout=timeout), timeout
        self.gate: Mapping[str, Any] = {}  # as of the latest answer, if the server is a nextmove
        self.known: Mapping[str, Tool] = {}

    def __call__(self, state: State, tools: Sequence[Tool], /) -> Forecast:
        ask = partial(self.ask, _with_schemas(state, tools), time.monotonic() + self._timeout)
        answers = ask(agent_questions({tool.name: tool.description for tool in (REPLY_TOOL, *tools)}))
        choice, policy = answers["next"], answers["next"].get("x_policy") or {}
        _check_policy(policy)
        fill: Callable[[Tool], Filling | None] = partial(ask_for_arguments, ask, state.events)
        if "x_filling" in choice:
            fill = partial(_sent_filling, choice["x_filling"], policy.get("worked_out", ()), state.events)
        doubt, warning = policy.get("doubt", ""), str(choice.get("x_warning") or policy.get("withheld") or "")
        strange = {tool.name: kind for tool in tools if (kind := policy.get("unfamiliar", {}).get(tool.name))}
        self.gate = policy
        return Forecast(choice["probabilities"], answers["done"]["noul"], fill, doubt, warning, policy, strange)

    def ask(self, payload: Any, deadline: float, questions: dict[str, Any]) -> dict[str, Any]:
        """httpx limits each wait but not their sum, so a server that trickles is waited for in another thread."""
        body: Future[bytes] = Future()
        request = {"model": "jev-latest", "state": payload, "questions": questions}
        threading.Thread(target=self._post, args=(request, deadline, body), daemon=True).start()
        answers: dict[str, Any] = json.loads(body.result(deadline - time.monotonic()))["answers"]
        for name, question in questions.items():
            _check(answers[name], question)
        return answers

    def _post(self, request: dict[str, Any], deadline: float, body: Future[bytes]) -> None:
        try:
            with self._client.stream("POST", self._url, json=request) as response:
                if response.status_code != 200:
                    raise ValueError(f"its status is {response.status_code}")
                received = bytearray()
                for chunk in response.iter_bytes():
                    received += chunk
                    if len(received) > _LONGEST_ANSWER or time.monotonic() > deadline:
                        raise ValueError("its answer does not end")
            body.set_result(bytes(received))
        except Exception as error:
            body.set_exception(error)


def _with_schemas(state: State, tools: Sequence[Tool]) -> Any:
    """The payload with the tools in it, as a question has only their names and descriptions."""
    if state.opaque:  # other data, which a new key would change
        return state.source
    key = "input" if isinstance(state.source, str) else "messages"
    payload = state.source if isinstance(state.source, dict) else {key: state.source}
    return payload | {"tools": [*map(openai_tool, tools)]}


def _check(answer: Mapping[str, Any], question: Mapping[str, Any]) -> None:
    if question["type"] == "noul":
        _check_shares([answer["noul"]])
        return
    shares = answer["probabilities"]
    _check_shares(shares.values())
    total = sum(shares.values())
    if (
        shares.keys() != question["criteria"].keys()
        or not 0 < total < 2
        or abs(total - 1) > _ROUNDING * (len(shares) + 1)
    ):
        raise ValueError("its probabilities do not add up over the options that were sent")


def _check_shares(shares: Iterable[Any]) -> None:
    if not all(type(share) in (int, float) and 0 <= share <= 1 for share in shares):
        raise ValueError("a probability is not a number from 0 to 1")


def _check_policy(policy: Mapping[str, Any]) -> None:
    if thresholds := policy.get("thresholds"):
        _check_shares([policy["risk"], *(each for each in thresholds.values() if each is not None)])
        if thresholds.get("write") is not None:
            _check_shares([policy["write_risk"]])
    elif "risk" in policy:
        raise ValueError("it states a risk without thresholds")


def _sent_filling(
    sent: Mapping[str, Any], worked_out: Sequence[str], events: Sequence[Event], tool: Tool
) -> Filling | None:
    if tool.name not in sent:  # the server may not know its schema
        return fill_nothing(events, tool)
    filling = Filling(**sent[tool.name])
    _check_shares([*filling.shares.values(), *map(filling.shares.get, filling.values)])
    # The server says where it has worked a value out, as from a date in other words. It does that only for reads.
    if not (tool.read_only and tool.name in worked_out) and (names := strays(filling.values, events, tool)):
        raise ValueError(f"its value for {names[0]} is not in the state")
    return filling

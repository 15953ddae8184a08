"""The gate as a program uses it."""

import asyncio
import logging
import os
import time
from dataclasses import replace
from typing import Any, Literal, get_args

from nextmove.conversation.states import State, read_state
from nextmove.data.tool_files import given_tools
from nextmove.errors import NextmoveError
from nextmove.gate.audit import LiveRisk
from nextmove.gate.decider import Decider, Overrides, open_backend
from nextmove.gate.log import DecisionLog
from nextmove.gate.objects import as_json, hinted, listed_tools
from nextmove.gate.results import Call, Escalate, Narrow, Result
from nextmove.gate.rules import read_rules
from nextmove.gate.sampling import Sampler
from nextmove.gate.turns import read_turn
from nextmove.gate.watch import Watch
from nextmove.model.engine import Model
from nextmove.model.questions import check_state

logger = logging.getLogger("nextmove")

By = Literal["gate", "cheap", "strong"]


class Gate:
    """Decides who takes each step of an agent. Threads may share it.

    `backend` is a model, a model's folder, the URL of a Jev-compatible server, or None for the base model. `tools` is
    a tool list, the path of one, or a framework's tool objects. Without `tau`, it acts as `--goal` or `--risk` set it.

    `log` is a file that keeps every decision, with the users' text, or with `redact` stand-ins for what identifies
    them. With `shadow` every step is escalated, and otherwise a random `audit_rate` of them, so that the gate's own
    result can be checked against the strong LLM's.
    """

    def __init__(
        self,
        backend: Model | str | os.PathLike[str] | None = None,
        tools: Any = (),
        *,
        tau: float | None = None,
        done_threshold: float | None = None,
        shortlist_rate: float | None = None,
        rules: Any = None,
        api_key: str | None = None,
        timeout: float = 5.0,
        log: str | os.PathLike[str] | None = None,
        shadow: bool = False,
        audit_rate: float = 0.0,
        seed: int | None = None,
        device: str = "auto",
        redact: bool = False,
    ) -> None:
        sampler, overrides = Sampler(shadow, audit_rate, seed), Overrides(tau, done_threshold, shortlist_rate)
        if redact not in (True, False) or (redact and log is None):
            raise NextmoveError(f"`redact` is {redact!r}. Give True or False, and with True a `log` to redact.")
        entries, unhinted = listed_tools(tools)
        given, source = given_tools(entries), open_backend(backend, device, api_key, timeout)
        listed = {tool.name: hinted(tool, source.known) if tool.name in unhinted else tool for tool in given}
        overrides = overrides if rules is None else replace(overrides, rules=read_rules(rules, listed))
        self._decider = Decider(source, listed.values(), overrides)
        if not any(tool.read_only for tool in listed.values()):
            logger.warning("No tool has a `readOnlyHint`, so the gate takes them all for writes.")
        written = None if log is None else DecisionLog(log, redact)
        self._watch = Watch(lambda: self._decider.risk, sampler, written) if written or sampler else None

    @property
    def live_risk(self) -> LiveRisk:
        """How the calls that were withheld, in shadow mode or an audit, compare with the strong LLM's."""
        return self._watch.audits.live if self._watch else LiveRisk()

    def decide(self, state: Any, *, session: str | None = None) -> Result:
        """`session` names the conversation. It stands for the task in the log and in the live risk."""
        began, read = time.perf_counter(), _read(state)
        result = self._decider.decide(read)
        if self._watch is None:
            return result
        session = None if session is None or session == "" else str(session)
        return self._watch.decided(result, read, self._decider.tools.values(), time.perf_counter() - began, session)

    async def adecide(self, state: Any, *, session: str | None = None) -> Result:
        """`decide` in another thread, so that the event loop goes on."""
        return await asyncio.to_thread(self.decide, state, session=session)

    def record(self, result: Result, message: Any, *, by: By | None = None, whole: bool = False) -> None:
        """Say what the assistant wrote for a result of `decide`: its message, items or blocks, or the whole response.

        `by` defaults to whomever the result asks for. `whole` says that the strong LLM took the whole step, with
        every tool, although the result was not `Escalate`.
        """
        if not isinstance(result, Result):
            raise NextmoveError(f"{type(result).__name__} is not a result. Give `record` what `decide` returned.")
        if by not in (None, *get_args(By)):
            raise NextmoveError(f"`by` is {by!r}. Give 'gate', 'cheap' or 'strong'.")
        taken, by = read_turn(message), by or ("strong" if whole else _asked_for(result))
        whole = by == "strong" and (bool(whole) or isinstance(result, Escalate))
        if self._watch:
            self._watch.recorded(result, taken, by, whole)

    def missing_lookup(self, state: Any, tool: str, arguments: dict[str, Any]) -> str | None:
        """The lookup that the rules require before this call, if any. Use it on the calls that an LLM writes."""
        return self._decider.missing_lookup(read_state(as_json(state)).events, tool, arguments)


def decider_of(gate: Gate) -> Decider:
    """What is inside a gate, for the loop and for `wrap`."""
    return gate._decider  # noqa: SLF001


def watch_of(gate: Gate) -> Watch | None:
    return gate._watch  # noqa: SLF001


def _read(payload: Any) -> State:
    check_state(payload := as_json(payload))
    return read_state(payload)


def _asked_for(result: Result) -> By:
    if isinstance(result, Call):
        return "gate"
    return "strong" if isinstance(result, Escalate) or (isinstance(result, Narrow) and not result.cheap) else "cheap"

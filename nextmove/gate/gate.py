"""The gate as a program uses it."""

import os
import random
import time
from dataclasses import replace
from typing import Any, Literal, get_args

from nextmove.conversation.states import as_json
from nextmove.data.decision_log.snapshots import Entries, chat_entries, snapshot
from nextmove.errors import NextmoveError
from nextmove.gate.audit import LiveRisk
from nextmove.gate.decider import Judge, Settings
from nextmove.gate.log import Catalog, DecisionLog
from nextmove.gate.results import Call, Escalate, Narrow, Result
from nextmove.gate.watch import Watch
from nextmove.model.engine import Model

By = Literal["gate", "cheap", "strong"]


class Gate:
    """Decides who takes each step of an agent. Threads may share it.

    `backend` is a model, a model's folder, the URL of a Jev-compatible server, or None for the base model. `tools` is
    an OpenAI or MCP tool list, or the path of one. Without `tau`, the thresholds are those that `--risk` gave it.

    `log` is a file that keeps every decision, with the users' text. With `shadow` every step is escalated, and
    otherwise a random `audit_rate` of them, so that the gate's own result can be checked against the strong LLM's.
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
    ) -> None:
        _check_sampling(shadow, audit_rate, seed)
        self._judge = Judge(backend, tools, Settings(tau, done_threshold, shortlist_rate, rules, api_key, timeout))
        self._shadow, self._audit_rate = shadow, audit_rate
        self._coin = random.SystemRandom() if seed is None else random.Random(seed)
        self._log = None if log is None else DecisionLog(log)
        self._catalog = Catalog(self._judge.tools.values())
        self._watch = Watch(lambda: self._judge.risk) if self._log or shadow or audit_rate else None

    @property
    def live_risk(self) -> LiveRisk:
        """How the calls that were withheld, in shadow mode or an audit, compare with the strong LLM's."""
        return self._watch.audits.live if self._watch else LiveRisk()

    def decide(self, state: Any, *, session: str | None = None) -> Result:
        """`session` names the conversation. It stands for the task in the log and in the live risk."""
        began, state = time.perf_counter(), as_json(state)
        result = self._judge(state)
        if self._watch is None:
            return result
        latency, seen = time.perf_counter() - began, snapshot(state)
        session = None if session is None or session == "" else str(session)
        sampled = self._shadow or self._coin.random() < self._audit_rate  # blind to the result, or it would be biased
        step = self._log.decision(seen, result, self._catalog, latency, session, sampled) if self._log else ""
        given = self._withheld(result) if sampled else replace(result)  # an object of its own, by which it is known
        self._watch.decided(given, seen, session, step)
        return given

    def record(self, result: Result, message: Any, *, by: By | None = None, whole: bool = False) -> None:
        """Say which assistant message, in OpenAI chat form, was taken for a result of `decide`.

        `by` defaults to whomever the result asks for. `whole` says that the strong LLM took the whole step, with
        every tool, although the result was not `Escalate`.
        """
        if not isinstance(result, Result):
            raise NextmoveError(f"{type(result).__name__} is not a result. Give `record` what `decide` returned.")
        if by not in (None, *get_args(By)):
            raise NextmoveError(f"`by` is {by!r}. Give 'gate', 'cheap' or 'strong'.")
        taken, by = _taken(message), by or ("strong" if whole else _asked_for(result))
        whole = by == "strong" and (bool(whole) or isinstance(result, Escalate))
        if self._watch and (step := self._watch.recorded(result, taken, whole)) and self._log:
            self._log.outcome(step, taken, by, whole)

    def missing_lookup(self, state: Any, tool: str, arguments: dict[str, Any]) -> str | None:
        """The lookup that the rules require before this call, if any. Use it on the calls that an LLM writes."""
        return self._judge.missing_lookup(as_json(state), tool, arguments)

    def _withheld(self, result: Result) -> Escalate:
        return Escalate(
            reason="shadow mode" if self._shadow else "the step is audited",
            confidence=result.confidence,
            probabilities=result.probabilities,
            done=result.done,
            withheld=result,
        )


def _check_sampling(shadow: Any, audit_rate: Any, seed: Any) -> None:
    if shadow not in (True, False):
        raise NextmoveError(f"`shadow` is {shadow!r}. Give True or False.")
    if not isinstance(audit_rate, int | float) or not 0 <= audit_rate <= 1:
        raise NextmoveError(f"`audit_rate` is {audit_rate!r}. Give a share from 0 to 1.")
    if not isinstance(seed, int | None):
        raise NextmoveError(f"`seed` is {seed!r}. Give a whole number.")


def _taken(message: Any) -> Entries:
    (message,) = as_json([message])
    if not isinstance(message, dict) or message.get("role") != "assistant":
        raise NextmoveError("`record` needs the assistant's message in OpenAI chat form, with the role 'assistant'.")
    return chat_entries([message])


def _asked_for(result: Result) -> By:
    if isinstance(result, Call):
        return "gate"
    return "strong" if isinstance(result, Escalate) or (isinstance(result, Narrow) and not result.cheap) else "cheap"

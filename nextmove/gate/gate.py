"""The gate as a program uses it."""

import logging
import os
import time
from typing import Any, Literal, get_args

from nextmove.conversation.states import State, as_json, read_state
from nextmove.data.decision_log.snapshots import Entries, chat_entries, snapshot
from nextmove.data.tool_files import given_tools
from nextmove.errors import NextmoveError
from nextmove.gate.audit import LiveRisk
from nextmove.gate.decider import Decider, Overrides, open_backend
from nextmove.gate.log import Catalog, DecisionLog
from nextmove.gate.results import Call, Escalate, Narrow, Result
from nextmove.gate.rules import read_rules
from nextmove.gate.watch import Sampler, Watch, withheld_by
from nextmove.model.engine import Model
from nextmove.model.questions import check_state

logger = logging.getLogger("nextmove")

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
        device: str = "auto",
    ) -> None:
        self._sampler = Sampler(shadow, audit_rate, seed)
        listed = {tool.name: tool for tool in given_tools(tools)}
        overrides = Overrides(tau, done_threshold, shortlist_rate, () if rules is None else read_rules(rules, listed))
        self._decider = Decider(open_backend(backend, device, api_key, timeout), listed.values(), overrides)
        if not any(tool.read_only for tool in listed.values()):
            logger.warning("No tool has a `readOnlyHint`, so the gate takes them all for writes.")
        self._log = None if log is None else DecisionLog(log)
        self._catalog = Catalog(listed.values())
        self._watch = Watch(lambda: self._decider.risk) if self._log or self._sampler else None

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
        latency, seen, given = time.perf_counter() - began, snapshot(read.source), self._sampler(result)
        session = None if session is None or session == "" else str(session)
        sampled = withheld_by(given) is not None
        step = self._log.decision(seen, result, self._catalog, latency, session, sampled) if self._log else ""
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
        return self._decider.missing_lookup(read_state(as_json(state)).events, tool, arguments)


def decider_of(gate: Gate) -> Decider:
    """What is inside a gate, for the loop."""
    return gate._decider


def _read(payload: Any) -> State:
    check_state(payload)
    return read_state(as_json(payload))


def _taken(message: Any) -> Entries:
    (message,) = as_json([message])
    if not isinstance(message, dict) or message.get("role") != "assistant":
        raise NextmoveError("`record` needs the assistant's message in OpenAI chat form, with the role 'assistant'.")
    return chat_entries([message])


def _asked_for(result: Result) -> By:
    if isinstance(result, Call):
        return "gate"
    return "strong" if isinstance(result, Escalate) or (isinstance(result, Narrow) and not result.cheap) else "cheap"

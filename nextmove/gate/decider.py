"""A backend and a policy, joined and checked."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nextmove.conversation.states import State, read_state
from nextmove.data.tool_files import given_tools
from nextmove.errors import NextmoveError, first_line
from nextmove.gate.local import local_opinion
from nextmove.gate.policy import DONE_THRESHOLD, Policy
from nextmove.gate.results import Escalate, Result
from nextmove.gate.rules import missing_lookup, read_rules
from nextmove.model.engine import Model, engine_of, open_engine
from nextmove.model.questions import MAX_OPTIONS, check_state

logger = logging.getLogger("nextmove")

_LONGEST_TIMEOUT = 3600


class Settings(NamedTuple):
    tau: float | None = None
    done_threshold: float | None = None
    shortlist_rate: float | None = None
    rules: Any = None
    api_key: str | None = None
    timeout: float = 5.0


class Judge:
    """Threads may share it."""

    def __init__(self, backend: Any, tools: Any, settings: Settings) -> None:
        _check(settings)
        self.tools = {tool.name: tool for tool in given_tools(tools)}
        if len(self.tools) >= MAX_OPTIONS:
            raise NextmoveError(f"There are {len(self.tools)} tools, and a gate takes {MAX_OPTIONS - 1} at most.")
        self._settings, self._warned = settings, set[str]()
        self._rules = () if settings.rules is None else read_rules(settings.rules, self.tools)
        self._stored: Mapping[str, Any] = {}  # the model's `gate`, which a server sends with each answer
        if isinstance(backend, str) and backend.lower().startswith(("http://", "https://")):
            from nextmove.gate.remote import Remote

            self._remote, self._decide = Remote(backend, settings.api_key, settings.timeout), self._ask_server
        elif isinstance(backend, Model | str | os.PathLike | None):
            self._engine = engine_of(backend) if isinstance(backend, Model) else open_engine(backend)
            self._decide = self._ask_model
            self._stored = self._engine.manifest.gate
            self._warn_if_idle()
            known = {tool.name for tool in self._engine.manifest.tools}
            if known and (new := [name for name in self.tools if name not in known]):
                logger.warning("The model was not trained on these tools: %s.", ", ".join(new))
        else:
            raise NextmoveError(f"The backend is a {type(backend).__name__}. Give a model, its folder, or a URL.")
        if not any(tool.read_only for tool in self.tools.values()):
            logger.warning("No tool has a `readOnlyHint`, so the gate takes them all for writes.")

    @property
    def risk(self) -> float | None:
        """What the thresholds promise."""
        return self._stored.get("risk") if self._settings.tau is None else None

    def __call__(self, state: Any) -> Result:
        check_state(state)
        read = read_state(state)
        if read.malformed:
            self._warn("The gate cannot read a state, so it escalates. Send OpenAI chat messages or the router's form.")
            return Escalate(reason="the state is malformed")
        try:
            return self._decide(state, read)
        except Exception as error:  # whatever went wrong, the agent can go on without the gate
            self._warn("The gate's backend failed, so it escalates: %s", first_line(error))
            return Escalate(reason=f"the backend failed: {first_line(error)}")

    def missing_lookup(self, state: Any, tool: str, arguments: dict[str, Any]) -> str | None:
        rules = self._policy.rules
        complete = {rule.argument: None for rule in rules if rule.argument} | arguments  # what is absent is left out
        return missing_lookup(rules, tool, complete, read_state(state).events, dict.fromkeys(self.tools, 0))

    def _ask_model(self, state: Any, read: State) -> Result:
        return self._policy.decide(read.events, local_opinion(self._engine, read, self.tools.values()))

    def _ask_server(self, state: Any, read: State) -> Result:
        opinion, stored = self._remote(state, read, self.tools.values())
        policy, self._stored = self._policy_under(stored), stored
        self._warn_if_idle()
        return policy.decide(read.events, opinion)

    def _warn_if_idle(self) -> None:
        if self._policy.idle:
            self._warn("The gate will escalate every step: give it a tau, or a model that met its --risk.")

    def _warn(self, message: str, *details: str) -> None:
        """Once, as the cause tends to last."""
        if message not in self._warned:
            self._warned.add(message)
            logger.warning(message, *details)

    @property
    def _policy(self) -> Policy:
        return self._policy_under(self._stored)

    def _policy_under(self, stored: Mapping[str, Any]) -> Policy:
        policy = adjusted(Policy.stored(stored, self.tools), self._settings)
        return replace(policy, rules=[*policy.rules, *self._rules])


def adjusted(policy: Policy, settings: Settings) -> Policy:
    """A fixed tau leaves only the threshold for writes of those that were chosen for a risk."""
    thresholds = policy.thresholds
    if settings.tau is not None:
        thresholds = replace(thresholds, done=DONE_THRESHOLD, shortlist=settings.shortlist_rate)
    if settings.done_threshold is not None:
        thresholds = replace(thresholds, done=settings.done_threshold)
    return replace(policy, thresholds=thresholds, tau=settings.tau)


def _check(settings: Settings) -> None:
    for name in ("tau", "done_threshold", "shortlist_rate"):
        if (value := getattr(settings, name)) is not None and not (isinstance(value, int | float) and 0 <= value <= 1):
            raise NextmoveError(f"{name} is {value!r}. Give a number from 0 to 1.")
    if not (isinstance(settings.timeout, int | float) and 0 < settings.timeout <= _LONGEST_TIMEOUT):
        raise NextmoveError(f"timeout is {settings.timeout!r}. Give seconds, above 0 and up to {_LONGEST_TIMEOUT}.")
    if settings.shortlist_rate is not None and settings.tau is None:
        raise NextmoveError("shortlist_rate goes with a fixed tau. Otherwise `--shortlist-rate` sets it, in training.")

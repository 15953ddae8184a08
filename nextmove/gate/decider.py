"""The one way through the gate: the library, the server, the replay and the proxy all decide here."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.states import State
from nextmove.errors import NextmoveError, first_line
from nextmove.gate.checks import MOST_IN_A_ROW, must_yield, repeats
from nextmove.gate.familiarity import CHANGED, NEW, unfamiliar
from nextmove.gate.local import Local
from nextmove.gate.policy import DONE_THRESHOLD, Forecast, Policy
from nextmove.gate.results import Call, Escalate, Narrow, Result, escalated
from nextmove.gate.rules import Rule, missing_lookup
from nextmove.model.engine import Model, engine_of, open_engine
from nextmove.model.questions import MAX_OPTIONS

logger = logging.getLogger("nextmove")

_LONGEST_TIMEOUT = 3600


class Backend(Protocol):
    gate: Mapping[str, Any]  # the manifest's, which a server sends with each answer
    known: Mapping[str, Tool]  # the tools of training, where they can be seen from here

    def __call__(self, state: State, tools: Sequence[Tool], /) -> Forecast: ...


def open_backend(source: Any, device: str = "auto", api_key: str | None = None, timeout: float = 5.0) -> Backend:
    """From a model, its folder, a server's URL, or None for the base model."""
    if not (isinstance(timeout, int | float) and 0 < timeout <= _LONGEST_TIMEOUT):
        raise NextmoveError(f"timeout is {timeout!r}. Give seconds, above 0 and up to {_LONGEST_TIMEOUT}.")
    is_url = isinstance(source, str) and source.lower().startswith(("http://", "https://"))
    if device != "auto" and (is_url or isinstance(source, Model)):
        raise NextmoveError("`device` goes with a model's folder. A server or a loaded model has its own.")
    if is_url:
        from nextmove.gate.remote import Remote  # not at the top: only a server needs the HTTP client

        return Remote(source, api_key, timeout)
    if not isinstance(source, Model | str | os.PathLike | None):
        raise NextmoveError(f"The backend is a {type(source).__name__}. Give a model, its folder, or a URL.")
    return Local(engine_of(source) if isinstance(source, Model) else open_engine(source, device))


@dataclass(frozen=True)
class Overrides:
    """What a program sets in place of the model's own thresholds. Its rules add to the model's."""

    tau: float | None = None
    done_threshold: float | None = None
    shortlist_rate: float | None = None
    rules: Sequence[Rule] = ()

    def __post_init__(self) -> None:
        for name in ("tau", "done_threshold", "shortlist_rate"):
            if (value := getattr(self, name)) is not None and not (isinstance(value, int | float) and 0 <= value <= 1):
                raise NextmoveError(f"{name} is {value!r}. Give a number from 0 to 1.")
        if self.shortlist_rate is not None and self.tau is None:
            raise NextmoveError("shortlist_rate goes with a fixed tau. In training, `--shortlist-rate` sets it.")

    def applied_to(self, policy: Policy) -> Policy:
        """A fixed tau leaves only the threshold for writes of those that were chosen for a risk."""
        thresholds = policy.thresholds
        if self.tau is not None:
            thresholds = replace(thresholds, done=DONE_THRESHOLD, shortlist=self.shortlist_rate)
            policy = replace(policy, tau=self.tau)
        if self.done_threshold is not None:
            thresholds = replace(thresholds, done=self.done_threshold)
        return replace(policy, thresholds=thresholds, rules=[*policy.rules, *self.rules])


NO_OVERRIDES = Overrides()


class Decider:
    """Threads may share it. `tools` serve where a request brings none, and `policy` replaces the model's own."""

    def __init__(
        self,
        backend: Backend,
        tools: Iterable[Tool] = (),
        overrides: Overrides = NO_OVERRIDES,
        policy: Policy | None = None,
    ) -> None:
        self.backend, self.tools = backend, {tool.name: tool for tool in tools}
        self._overrides, self._replacement, self._warned = overrides, policy, set[str]()
        if len(self.tools) >= MAX_OPTIONS:
            raise NextmoveError(f"There are {len(self.tools)} tools, and a gate takes {MAX_OPTIONS - 1} at most.")
        if self.tools and isinstance(backend, Local):  # a server says it with its first answer
            self._warn_of(backend.gate, unfamiliar(self.tools.values(), backend.known))

    @property
    def risk(self) -> float | None:
        """What the thresholds promise."""
        return self.backend.gate.get("risk") if self._overrides.tau is None else None

    def decide(self, state: State, tools: Iterable[Tool] | None = None) -> Result:
        """Never raises: whatever goes wrong, the agent can go on without the gate."""
        offered = [*(self.tools.values() if tools is None else tools)]
        if problem := _unreadable(state):
            self._warn("The gate cannot read a state, so it escalates: %s.", problem)
            return Escalate(reason=problem)
        if len(offered) >= MAX_OPTIONS:
            return Escalate(reason=f"there are more than {MAX_OPTIONS - 1} tools")
        try:
            forecast = self.forecast(state, offered)
            self._warn_of(forecast.gate, forecast.unfamiliar)
            return self.result(state, offered, forecast)
        except Exception as error:
            self._warn("The gate's backend failed, so it escalates: %s", first_line(error))
            return Escalate(reason=f"the backend failed: {first_line(error)}")

    def forecast(self, state: State, tools: Iterable[Tool]) -> Forecast:
        return self.backend(state, [*tools])

    def result(self, state: State, tools: Iterable[Tool], forecast: Forecast) -> Result:
        """The policy's result, unless it would loop, hide a tool or stretch a promise."""
        policy = self.policy(forecast.gate, {tool.name: tool for tool in tools})
        result = policy.decide(state.events, forecast)
        problem = _unreadable(state)
        if isinstance(result, Call):
            problem = problem or _objection(result, state.events, policy, forecast.unfamiliar)
        elif isinstance(result, Narrow) and (hidden := forecast.unfamiliar.keys() - {*result.tools}):
            result = replace(result, tools=(*result.tools, *sorted(hidden)), cheap=False)
        return result if problem is None else escalated(result, problem)

    def policy(self, gate: Mapping[str, Any], tools: Mapping[str, Tool]) -> Policy:
        own = replace(self._replacement, tools=tools) if self._replacement else Policy.stored(gate, tools)
        return self._overrides.applied_to(own)

    def missing_lookup(self, events: Sequence[Event], tool: str, arguments: Mapping[str, Any]) -> str | None:
        rules = self.policy(self.backend.gate, self.tools).rules
        complete = {rule.argument: None for rule in rules if rule.argument} | {**arguments}  # the absent are left out
        return missing_lookup(rules, tool, complete, events, dict.fromkeys(self.tools, 0))

    def _warn_of(self, gate: Mapping[str, Any], tools: Mapping[str, str]) -> None:
        if self.policy(gate, {}).idle:
            self._warn("The gate will escalate every step: give it a tau, or a model that met its --risk or --goal.")
        if new := [name for name, kind in tools.items() if kind == NEW]:
            self._warn("The model was not trained on these tools: %s.", ", ".join(new))
        if changed := [name for name, kind in tools.items() if kind == CHANGED]:
            self._warn(
                "These tools have changed since training: %s. Only a fixed tau calls them, so train again.",
                ", ".join(changed),
            )

    def _warn(self, message: str, *details: str) -> None:
        """Once, as the cause tends to last."""
        if message not in self._warned:
            self._warned.add(message)
            logger.warning(message, *details)


def _unreadable(state: State) -> str | None:
    if state.malformed:
        return "the state is malformed"
    if state.unreadable:
        return "the state is nested too deeply to be read"
    return "a part of the state, such as an image, cannot be read" if state.blind else None


def _objection(call: Call, events: Sequence[Event], policy: Policy, unfamiliar: Mapping[str, str]) -> str | None:
    if repeats(events, policy.tools, call.tool, call.arguments):
        return f"{call.tool} was already called with these arguments, and nothing has changed"
    if must_yield(events):
        return f"{MOST_IN_A_ROW} calls in a row are the limit"
    by_tau = policy.tau is not None and policy.tools[call.tool].read_only
    if call.tool in unfamiliar and not by_tau:
        return f"{call.tool} is {unfamiliar[call.tool]} since training"
    return None

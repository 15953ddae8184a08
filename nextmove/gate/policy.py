"""From a backend's probabilities to one of the four results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.gate.goal import WORTH_IT, Goal
from nextmove.gate.results import Call, Escalate, Narrow, Reply, Result
from nextmove.gate.rules import Rule, missing_lookup
from nextmove.gate.schemas import fits
from nextmove.gate.wanting import Outlook, chance_of, likeliest_reads
from nextmove.model.arguments.filler import Filling

DONE_THRESHOLD = 0.5  # the router's
LONGEST_SHORTLIST = 8
UNSURE = "no action is likely enough"
_LEAST_FILLED = 0.005
_NOTHING: Mapping[str, Any] = {}


class Forecast(NamedTuple):
    """What a backend thinks of a state. `fill` costs time, so it is left for the tool that needs it."""

    probabilities: dict[str, float]
    done: float
    fill: Callable[[Tool], Filling | None]
    doubt: str = ""  # why thresholds that were chosen for a risk do not hold here
    warning: str = ""  # why no threshold does, as the model cannot read the state
    gate: Mapping[str, Any] = _NOTHING  # the manifest's, of the model that gave this forecast
    unfamiliar: Mapping[str, str] = _NOTHING  # the tools that are new or changed since its training


@dataclass(frozen=True)
class Thresholds:
    """None is never. `read` and `write` apply to the probability of the tool and its arguments together."""

    read: float | None = None
    write: float | None = None
    stop: float | None = None
    done: float = 0.0
    shortlist: float | None = None  # the share of the tools' probability that a shortlist holds


@dataclass(frozen=True)
class Policy:
    """A fixed `tau` stands in for the thresholds of reading and stopping, and for a goal."""

    tools: Mapping[str, Tool]
    thresholds: Thresholds
    rules: Sequence[Rule] = ()
    tau: float | None = None
    goal: Goal | None = None

    @classmethod
    def stored(cls, gate: Mapping[str, Any], tools: Mapping[str, Tool]) -> "Policy":
        """From a manifest's `gate`."""
        rules = [Rule(each["tool"], tuple(each["lookup"]), each["argument"]) for each in gate.get("rules", ())]
        return cls(tools, Thresholds(**gate.get("thresholds", {})), rules, goal=Goal.stored(gate))

    @property
    def idle(self) -> bool:
        """Whether it escalates everything."""
        return self.tau is None and self.goal is None and replace(self.thresholds, done=0.0) == Thresholds()

    def decide(self, events: Sequence[Event], forecast: Forecast) -> Result:
        """A goal adds reads where the thresholds make no call."""
        result = self._result(events, forecast)
        if self.goal and self.tau is None and not (isinstance(result, Call) or forecast.doubt or forecast.warning):
            result = self._worthwhile(self.goal, events, forecast) or result
        return replace(result, probabilities=forecast.probabilities, done=forecast.done)

    def possible_read(
        self, tool: Tool, events: Sequence[Event], forecast: Forecast, outlook: Outlook
    ) -> Filling | None:
        """The arguments with which a goal could call this tool now."""
        if tool.name in forecast.unfamiliar or not (filling := forecast.fill(tool)):
            return None
        if not filling.trained or filling.probability < _LEAST_FILLED or outlook.has_read(tool.name, filling.values):
            return None
        return (
            filling
            if fits(tool, filling.values) and not self._lookup_for(tool.name, events, filling, forecast)
            else None
        )

    def _worthwhile(self, goal: Goal, events: Sequence[Event], forecast: Forecast) -> Call | None:
        """The likeliest of the reads that pay. Arguments are filled only where the best case could be that one."""
        outlook, best = Outlook.of(events, self.tools, forecast.probabilities), None
        for tool in likeliest_reads(self.tools, forecast.probabilities):
            hope = chance_of(outlook.facts(tool.name), goal.weights)
            if hope < goal.floor or hope < (
                least := max(goal.least_chance(events, tool.name), best.confidence if best else 0)
            ):
                continue
            if filling := self.possible_read(tool, events, forecast, outlook):
                chance = chance_of(outlook.facts(tool.name, filling.probability, filling.values), goal.weights)
                if chance >= least:
                    best = Call(tool=tool.name, arguments=filling.values, reason=WORTH_IT, confidence=chance)
        return best

    def _result(self, events: Sequence[Event], forecast: Forecast) -> Result:
        top = ranked(forecast.probabilities)[0]
        share = forecast.probabilities[top]
        if self.idle:
            return Escalate(reason="the model has no thresholds", confidence=share)
        if forecast.warning:
            return Escalate(reason=forecast.warning, confidence=share)
        if self.tau is None and forecast.doubt:
            return Escalate(reason=f"the thresholds do not hold: {forecast.doubt}", confidence=share)
        if self.tau is not None and share < self.tau:
            return self._shortlist(events, forecast, top)
        if top != REPLY:
            return self._use(self.tools[top], events, forecast)
        if self.tau is None and not _reaches(share, self.thresholds.stop):
            return self._shortlist(events, forecast, top)
        runner_up = self.runner_up(forecast.probabilities) if forecast.done < self.thresholds.done else None
        if runner_up and (shown := self._offered([runner_up], events, forecast)):
            return Narrow(tools=shown, cheap=True, gated=True, reason="the task is not done", confidence=share)
        return Reply(reason="replying is likely enough", confidence=share)

    def runner_up(self, probabilities: Mapping[str, float]) -> str | None:
        """What a reply may yield to. An agent also replies to ask whether it may write, so that is never a write."""
        tool = next((name for name in ranked(probabilities) if name != REPLY), None)
        return tool if tool and probabilities[tool] > 0 and self.tools[tool].read_only else None

    def _use(self, tool: Tool, events: Sequence[Event], forecast: Forecast) -> Result:
        share = forecast.probabilities[tool.name]
        by_tau = self.tau is not None and tool.read_only
        least = self.tau if by_tau else self.thresholds.read if tool.read_only else self.thresholds.write
        may_call = _reaches(share, least) and (by_tau or not forecast.doubt)
        filling = forecast.fill(tool) if may_call or self._has_rules(tool.name) else None
        lookup = self._lookup_for(tool.name, events, filling, forecast)

        if may_call and filling and (by_tau or filling.trained) and not lookup:
            confidence = min(share, filling.probability) if by_tau else share * filling.probability
            if confidence > 0 and _reaches(confidence, least) and fits(tool, filling.values):
                reason = "the tool and its arguments are likely enough"
                return Call(tool=tool.name, arguments=filling.values, reason=reason, confidence=confidence)
        if lookup and lookup in self.tools:
            return Narrow(tools=(lookup,), cheap=True, reason=f"{tool.name} needs a lookup first", confidence=share)
        if self.tau is None or lookup:
            return self._shortlist(events, forecast, tool.name)
        reason = "the arguments cannot be copied with confidence" if may_call else "writes are left to an LLM"
        return Narrow(tools=(tool.name,), cheap=True, reason=reason, confidence=share)

    def _shortlist(self, events: Sequence[Event], forecast: Forecast, top: str) -> Result:
        share, mass = forecast.probabilities[top], self.thresholds.shortlist
        names = (
            [] if mass is None else [name for name, held in mass_before(forecast.probabilities).items() if held <= mass]
        )
        if len(names) <= min(LONGEST_SHORTLIST, len(self.tools) - 1) and (
            shown := self._offered(names, events, forecast)
        ):
            # No risk covers what a cheap LLM would write, so it is only ever given a read.
            cheap = self.tau is None and shown == (top,) and self.tools[top].read_only
            return Narrow(tools=shown, cheap=cheap, reason="a few tools hold the probability", confidence=share)
        return Escalate(reason=UNSURE, confidence=share)

    def _offered(self, names: Sequence[str], events: Sequence[Event], forecast: Forecast) -> tuple[str, ...]:
        """The tools to show an LLM, with a lookup in the place of each whose rule is unmet."""
        fillings = {name: forecast.fill(self.tools[name]) for name in names if self._has_rules(name)}
        shown = (self._lookup_for(name, events, fillings.get(name), forecast) or name for name in names)
        return tuple(name for name in dict.fromkeys(shown) if name in self.tools)

    def _lookup_for(
        self, name: str, events: Sequence[Event], filling: Filling | None, forecast: Forecast
    ) -> str | None:
        values, shares = filling[:2] if filling else ({}, {})
        likely = {argument: values.get(argument) for argument, share in shares.items() if share >= 0.5}
        return missing_lookup(self.rules, name, likely, events, forecast.probabilities)

    def _has_rules(self, name: str) -> bool:
        return any(rule.tool == name for rule in self.rules)


def ranked(probabilities: Mapping[str, float]) -> list[str]:
    return sorted(probabilities, key=lambda name: (-probabilities[name], name))


def mass_before(probabilities: Mapping[str, float]) -> dict[str, float]:
    """For each tool, the share of all tools' probability that likelier ones hold. An LLM can always reply."""
    tools = {name: share for name, share in probabilities.items() if name != REPLY}
    total, held, before = sum(tools.values()), 0.0, {}
    for name in ranked(tools):
        before[name] = held / total if total else 0.0
        held += tools[name]
    return before


def _reaches(confidence: float, threshold: float | None) -> bool:
    return threshold is not None and confidence >= threshold

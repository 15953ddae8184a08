"""Will the agent make this read before its next write? A small logistic head corrects the forecast of the next step."""

from collections.abc import Mapping, Sequence
from math import log, log1p
from typing import Any, NamedTuple

from nextmove.conversation.events import REPLY, Event, Tool, arguments_of
from nextmove.conversation.failures import has_failed
from nextmove.model.arrays import sigmoid

PRIOR = "prior"  # the fact whose weight is one before any fitting

_MOST_READS, _LEAST_SHARE = 4, 0.01
_LOOKED_BACK = 64  # events

Facts = dict[str, float]


class Outlook(NamedTuple):
    """A state and its forecast, as far as the head reads them. Stored heads depend on its facts."""

    probabilities: Mapping[str, float]
    tools: Mapping[str, Tool]
    steps: Sequence[Event]  # the latest
    called: frozenset[str]
    reading: float  # the probability of any read

    @classmethod
    def of(cls, events: Sequence[Event], tools: Mapping[str, Tool], probabilities: Mapping[str, float]) -> "Outlook":
        steps = [event for event in events[-_LOOKED_BACK:] if event.kind not in ("system", "aside")]
        reading = sum(probabilities.get(name, 0) for name, tool in tools.items() if tool.read_only)
        return cls(probabilities, tools, steps, frozenset(event.tool for event in steps if event.tool), reading)

    def facts(self, tool: str, filled: float = 1.0, arguments: Mapping[str, Any] | None = None) -> Facts:
        """`filled` is the probability of the arguments. Without them, these are the facts of the best case."""
        share, reply = self.probabilities[tool], self.probabilities.get(REPLY, 0)
        last = self.steps[-1] if self.steps else Event("system", "")
        made = arguments is not None and any(_is_call(event, tool, arguments) for event in self.steps)
        return {
            PRIOR: _logit(share * filled),
            "bias": 3,
            "tool": _logit(share) / 2,
            "arguments": _logit(filled) / 2,
            "log arguments": log(filled + 1e-3),
            "among tools": _logit(min(share / (1 - reply + 1e-6), 1)) / 2,
            "reply": 2 * reply,
            "write": 2 * (1 - reply - self.reading),
            "share of reads": share / (self.reading + 1e-6),
            "made before a write": 2 * made,
            "called": tool in self.called,
            "again": last.tool == tool,
            "asked": last.kind == "user",
            "wrote": any(self._writes(name) for name in self.called),
            "length": log1p(len(self.steps)) / 2,
            f"is {tool}": 1,
            f"is {tool} {tool in self.called}": 1,
            f"{tool} after {last.kind} {last.tool}": 0.5,
            **{f"{tool} with {name}": 0.5 for name in sorted(self.called)},
        }

    def has_read(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        """Since the last write that worked. That the user has spoken since is no reason to read it again."""
        for event in reversed(self.steps):
            if _is_call(event, tool, arguments):
                return True
            if self._writes(event.tool) and not has_failed(event.text):
                break
        return False

    def _writes(self, tool: str) -> bool:
        return tool in self.tools and not self.tools[tool].read_only


def likeliest_reads(tools: Mapping[str, Tool], probabilities: Mapping[str, float]) -> list[Tool]:
    reads = [tool for name, tool in tools.items() if tool.read_only and probabilities.get(name, 0) > _LEAST_SHARE]
    return sorted(reads, key=lambda tool: (-probabilities[tool.name], tool.name))[:_MOST_READS]


def chance_of(facts: Facts, weights: Mapping[str, float]) -> float:
    return sigmoid(facts[PRIOR] + sum(value * weights.get(name, 0) for name, value in facts.items()))


def _is_call(event: Event, tool: str, arguments: Mapping[str, Any]) -> bool:
    return event.tool == tool and arguments_of(event) == arguments


def _logit(share: float) -> float:
    return log((share + 1e-3) / (1 - share + 1e-3))

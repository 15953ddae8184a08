"""One `choice` to put to a model, and how its answer is judged."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nextmove.conversation.events import Tool
from nextmove.conversation.tools import openai_tool
from nextmove.model.questions import NEXT_ACTION

CALL = "call a tool"  # an outcome, which no tool's name can equal


class Case(NamedTuple):
    state: Any
    instructions: str
    options: Mapping[str, str | None]
    answer: str  # the right option, or CALL where any tool is
    pooled: frozenset[str] = frozenset()  # the options whose probabilities add up to CALL's

    @property
    def question(self) -> dict[str, Any]:
        return {"type": "choice", "instructions": self.instructions, "criteria": dict(self.options)}

    def outcomes(self, probabilities: Mapping[str, float]) -> dict[str, float]:
        apart = {name: share for name, share in probabilities.items() if name not in self.pooled}
        return apart | {CALL: min(1.0, sum(probabilities[name] for name in self.pooled))} if self.pooled else apart


def next_action(messages: Sequence[Any], tools: Sequence[Tool], others: Mapping[str, str], answer: str) -> Case:
    """The options are the tools and `others`. The state carries the tools' schemas."""
    state = {"messages": messages, "tools": [*map(openai_tool, tools)]}
    return Case(state, NEXT_ACTION, {tool.name: tool.description for tool in tools} | dict(others), answer)


def kind_of_action(messages: Sequence[Any], tools: Sequence[Tool], others: Mapping[str, str], answer: str) -> Case:
    """As `next_action`, but all the tools count as one outcome."""
    return next_action(messages, tools, others, answer)._replace(pooled=frozenset(tool.name for tool in tools))

"""A task's whole conversation through the ordinary loop, with a gate or without."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

from nextmove.agent.llm import LLM, Message
from nextmove.agent.loop import Agent
from nextmove.agent.reflexion import Reflexion
from nextmove.agent.runs import Run
from nextmove.bench.world.catalog import CATALOG, TOOLS
from nextmove.bench.world.world import World
from nextmove.gate.decider import Backend, Decider
from nextmove.gate.gate import Gate
from nextmove.gate.results import Escalate, Narrow, Result


class NoGate(Gate):
    """The loop with no model. The strong LLM takes the steps that `escalates` picks, and the cheap one the rest."""

    def __init__(self, escalates: Callable[[list[Message]], bool] = lambda _: True) -> None:
        self._escalates, self._watch = escalates, None
        self._decider = Decider(cast(Backend, SimpleNamespace(gate={})), CATALOG)

    def decide(self, state: Any, *, session: str | None = None) -> Result:
        if self._escalates(state["messages"]):
            return Escalate(reason="there is no gate")
        return Narrow(tools=(*TOOLS,), cheap=True, reason="the cheap LLM keeps the step")

    def missing_lookup(self, state: Any, tool: str, arguments: dict[str, Any]) -> None:
        return None


def play(world: World, strong: LLM, cheap: LLM | None = None, gate: Gate | None = None) -> Run:
    """Until the user has nothing more to say. The run counts every turn, and the world is left as it ended."""
    agent = Agent(gate or NoGate(), world.functions, strong, cheap, cut_tools=True)
    one_trial = Reflexion(agent, world.reset, evaluator=lambda _: True, max_trials=1)
    return one_trial.run(world.opening, user=world.user)[0].run

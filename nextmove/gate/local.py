"""Forecasts from a model in this process."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import State
from nextmove.gate.familiarity import unfamiliar
from nextmove.gate.policy import Forecast
from nextmove.model.answerers.step import NextStep
from nextmove.model.arguments.filler import Filling, fill_nothing
from nextmove.model.engine import Engine
from nextmove.model.questions import DONE, Question
from nextmove.model.scorer import REPLY_TOOL

NEW_TOOLS = 0.25  # the share of a catalog beyond which it is another agent's


class Local:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.gate: Mapping[str, Any] = engine.manifest.gate
        self.known: Mapping[str, Tool] = {tool.name: tool for tool in engine.manifest.tools}

    def __call__(self, state: State, tools: Sequence[Tool], /) -> Forecast:
        state = state._replace(tools=tuple(tools))
        options = {tool.name: tool.description for tool in (REPLY_TOOL, *tools)}
        questions = {"next": Question("choice", "", options)}  # among the agent's own actions, it needs no words
        answers, scored = self.engine.answer_and_forecast(state, questions)
        if scored:
            forecast = self.completed(state, tools, scored)
        else:  # the model has no head, or learned these very options from labelled rows
            done = self.engine.answer(state, {"done": Question("noul", DONE, {"true": "", "false": ""})})["done"][
                "noul"
            ]
            fill, doubt = partial(fill_nothing, state.events), "no trained head gave the answer"
            forecast = Forecast(answers["next"]["probabilities"], done, fill, doubt, gate=self.gate)
        return forecast._replace(warning=answers["next"].get("x_warning", ""))

    def completed(self, state: State, tools: Iterable[Tool], scored: NextStep) -> Forecast:
        """The engine's answer on the next step, with all else that a policy needs."""
        fill, filled = partial(self.engine.fill, state.events), dict[str, Filling | None]()

        def fill_once(tool: Tool) -> Filling | None:
            if tool.name not in filled:
                filled[tool.name] = fill(tool)
            return filled[tool.name]

        doubt, strange = self._doubt(state, scored), unfamiliar(tools, self.known)
        return Forecast(scored.probabilities, scored.done, fill_once, doubt, gate=self.gate, unfamiliar=strange)

    def _doubt(self, state: State, scored: NextStep) -> str:
        offered = scored.probabilities.keys() - {REPLY}
        if not scored.calibrated or state.opaque or len(offered - self.known.keys()) > NEW_TOOLS * len(offered):
            return "the tools or the form of the state are not those of training"
        if REPLY not in scored.probabilities:
            return "replying is not an option"
        if not state.ordered and sum(event.kind == "user" for event in state.events) > 1:
            return "the router's form loses the order of a conversation, so send `messages`"
        return ""

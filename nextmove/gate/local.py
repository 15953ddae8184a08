"""Opinions from a model in this process."""

from collections.abc import Iterable
from functools import partial

from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import State
from nextmove.gate.policy import Opinion
from nextmove.model.answerers.step import Forecast
from nextmove.model.arguments.filler import Filling, fill_nothing
from nextmove.model.engine import Engine
from nextmove.model.questions import DONE, Question
from nextmove.model.scorer import REPLY_TOOL

_NEW_TOOLS = 0.25  # the share of a catalog beyond which it is another agent's


def local_opinion(engine: Engine, state: State, tools: Iterable[Tool]) -> Opinion:
    state = state._replace(tools=tuple(tools))
    options = {tool.name: tool.description for tool in (REPLY_TOOL, *state.tools)}
    questions = {"next": Question("choice", "", options)}  # among the agent's own actions, it needs no words
    answers, forecast = engine.answer_and_forecast(state, questions)
    if forecast:
        opinion = opinion_of(engine, state, forecast)
    else:  # the model has no head, or learned these very options from labelled rows
        done = engine.answer(state, {"done": Question("noul", DONE, {"true": "", "false": ""})})["done"]["noul"]
        fill = partial(fill_nothing, state.events)
        opinion = Opinion(answers["next"]["probabilities"], done, fill, "no trained head gave the answer")
    return opinion._replace(warning=answers["next"].get("x_warning", ""))


def opinion_of(engine: Engine, state: State, forecast: Forecast) -> Opinion:
    fill, filled = partial(engine.fill, state.events), dict[str, Filling | None]()

    def fill_once(tool: Tool) -> Filling | None:
        if tool.name not in filled:
            filled[tool.name] = fill(tool)
        return filled[tool.name]

    return Opinion(forecast.probabilities, forecast.done, fill_once, _doubt(engine, state, forecast))


def _doubt(engine: Engine, state: State, forecast: Forecast) -> str:
    offered = forecast.probabilities.keys() - {REPLY}
    new = offered - {tool.name for tool in engine.manifest.tools}
    if not forecast.calibrated or state.opaque or len(new) > _NEW_TOOLS * len(offered):
        return "the tools or the form of the state are not those of training"
    if REPLY not in forecast.probabilities:
        return "replying is not an option"
    if not state.ordered and sum(event.kind == "user" for event in state.events) > 1:
        return "the router's form loses the order of a conversation, so send `messages`"
    return ""

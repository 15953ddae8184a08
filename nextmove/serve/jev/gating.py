"""The gate's result for a request in Jev's form, and what a remote `Gate` needs to decide by itself."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.conversation.states import State
from nextmove.gate.decider import Decider
from nextmove.gate.familiarity import is_edit
from nextmove.gate.goal import Goal
from nextmove.gate.local import Local
from nextmove.gate.policy import Forecast, ranked
from nextmove.gate.results import Result
from nextmove.gate.rules import strays
from nextmove.gate.wanting import likeliest_reads
from nextmove.model.engine import Engine
from nextmove.model.questions import Answer, Question

logger = logging.getLogger("nextmove")

SENT = ("risk", "write_risk", "thresholds", "rules", "goal")  # of the manifest's `gate`, in `x_policy`


def answer_and_gate(
    engine: Engine, state: State, questions: dict[str, Question], fill: bool = False
) -> tuple[dict[str, Answer], Result | None]:
    """With `fill`, the answer on the next action also has `x_filling` and `x_policy`."""
    answers, scored = engine.answer_and_forecast(state, questions)
    if scored is None:
        return answers, None
    backend = Local(engine)
    options = questions[scored.question].options.items()
    edited = (
        Tool(name, text) for name, text in options if name in backend.known and is_edit(text, backend.known[name])
    )
    listed = {tool.name: tool for tool in (*edited, *state.tools)}
    names = [name for name in scored.probabilities if name != REPLY]
    tools = {name: _as_listed(backend.known.get(name), listed.get(name)) or Tool(name) for name in names}
    forecast = backend.completed(state, tools.values(), scored)
    for name in forecast.unfamiliar.keys() & backend.known.keys():
        _warn_of_change(engine.name, name)
    if fill:
        answers[scored.question] |= _for_a_gate(forecast, state.events, tools)
    return answers, Decider(backend).result(state, tools.values(), forecast)


@lru_cache(4096)
def _warn_of_change(model: str, tool: str) -> None:
    """Once for each. Only the model's own names are logged, as a caller can write any."""
    logger.warning("%s has changed since %s was trained, so the gate does not call it. Train again.", tool, model)


def _as_listed(known: Tool | None, listed: Tool | None) -> Tool | None:
    """A question has no schemas, so the state's own list or the model says the rest. The model says what reads."""
    if known is None or listed is None:
        return known or (listed and replace(listed, read_only=False))
    description, parameters = listed.description or known.description, listed.parameters or known.parameters
    return replace(known, description=description, parameters=parameters)


def _for_a_gate(forecast: Forecast, events: Sequence[Event], tools: dict[str, Tool]) -> dict[str, Any]:
    top = ranked(forecast.probabilities)[0]
    reads = likeliest_reads(tools, forecast.probabilities) if Goal.stored(forecast.gate) else []
    wanted = [*([tools[top]] if top != REPLY else []), *reads]
    fillings = {tool.name: filling._asdict() for tool in wanted if (filling := forecast.fill(tool))}
    policy = {key: forecast.gate[key] for key in SENT if key in forecast.gate}
    if worked_out := [
        name for name, it in fillings.items() if tools[name].read_only and strays(it["values"], events, tools[name])
    ]:
        policy["worked_out"] = worked_out
    return {
        "x_filling": fillings,
        "x_policy": policy | {"doubt": forecast.doubt, "unfamiliar": forecast.unfamiliar},
    }

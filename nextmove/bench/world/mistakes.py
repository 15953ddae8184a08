"""The wrong actions that a stand-in takes, made to be near misses."""

import random
from collections.abc import Iterable
from typing import Any

from nextmove.bench.world.catalog import PARAMETERS, TOOLS, Arguments
from nextmove.bench.world.situation import Action, Situation, written_out
from nextmove.bench.world.state import WorldState
from nextmove.conversation.events import REPLY

EARLY_STOP = Action(REPLY, {"text": "That is done."}, "finish")
GIVE_UP = Action(REPLY, {"text": "Sorry, I could not do that with the tools that I have."}, "finish")


def nearest_wrong_tool(situation: Situation, tools: Iterable[str], rng: random.Random) -> str | None:
    # Every tool gets its draw, so that hiding one does not change the choice among the rest.
    ties = {name: rng.random() for name in TOOLS}
    wrong = (name for name in tools if situation.distances[name])
    return min(wrong, key=lambda name: (situation.distances[name], ties[name]), default=None)


def known_arguments(state: WorldState, tool: str) -> Arguments:
    """Those of the tool's arguments that can be had from the conversation."""
    steps = sorted(state.task.steps, key=lambda step: (step.tool != tool, step not in state.pending))
    meant = [item for step in steps for item in state.arguments(step).items()]
    arguments = {}
    for name in TOOLS[tool].parameters:
        parameter = PARAMETERS[name]
        values = [value for key, value in meant if key == name and parameter.accepts(value)]
        values = [value for value in values if parameter.prose or parameter.choices or state.knows(value)]
        values += [row["id"] for row in state.seen(parameter.table)] + parameter.choices
        if values or parameter.prose:
            arguments[name] = values[0] if values else "your request"
    return written_out(arguments)


def forced_call(state: WorldState, tool: str) -> Action:
    """A call that invents whatever is not known."""
    guesses = {name: PARAMETERS[name].guess for name in TOOLS[tool].parameters}
    return Action(tool, guesses | known_arguments(state, tool))


def with_wrong_argument(state: WorldState, action: Action, rng: random.Random) -> Action:
    """One value is swapped, if possible for a neighbouring row's. An action with no value to get wrong stays."""
    if action.tool == REPLY:
        answers = action.intent == "finish" and state.task.answer
        return action._replace(arguments={"text": "The answer is 0."}) if answers else action
    if not (names := [name for name in action.arguments if not PARAMETERS[name].prose]):
        return action
    parameter = PARAMETERS[rng.choice(names)]
    rows = state.seen(parameter.table) if parameter.table else [row for lookup in state.lookups for row in lookup.rows]
    column = "id" if parameter.table else {"to": "email"}.get(parameter.name, parameter.name)
    values: list[Any] = parameter.choices or [row[column] for row in rows if column in row]
    others = [value for value in values if value != action.arguments[parameter.name]]
    return action._replace(arguments=action.arguments | {parameter.name: rng.choice(others or [parameter.guess])})

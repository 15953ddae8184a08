"""d(a|s): how many facts must change for an action to be right."""

from collections.abc import Collection
from itertools import product

from nextmove.bench.world.catalog import PARAMETERS, TOOLS, look_alikes
from nextmove.bench.world.state import WorldState
from nextmove.bench.world.tasks import ASK
from nextmove.conversation.events import REPLY

# A request has a manner, an act and a subject. A look-alike needs another manner, any other tool of the category
# another act too, and a tool of another category all three.
_LOOK_ALIKE, _SAME_CATEGORY, _UNRELATED = 1, 2, 3


def distances(state: WorldState, valid: Collection[str]) -> dict[str, int]:
    """For every tool and for replying. It is 0 for exactly the valid ones."""
    own = {name: max(1, distance) for name, distance in _within_family(state).items()} | dict.fromkeys(valid, 0)
    categories = {TOOLS[name].category for name in own if name != REPLY}
    supplied = {name for step in state.task.steps for name in step.arguments}
    others = {}
    for tool in TOOLS.values():
        # Each value that the state lacks is one more fact.
        lacking = sum(name not in supplied and not state.seen(PARAMETERS[name].table) for name in tool.parameters)
        request = _SAME_CATEGORY if tool.category in categories else _UNRELATED
        twins = (own[twin] + _LOOK_ALIKE for twin in look_alikes(tool.name) if twin in own)
        others[tool.name] = min([request + lacking, *twins])
    return others | own


def _within_family(state: WorldState) -> dict[str, int]:
    """Over all settings of the family's facts: those flipped, plus the steps that must be done or undone."""
    task = state.task
    nearest: dict[str, int] = {}
    for values in product((True, False), repeat=len(task.facts)):
        facts = dict(zip(task.facts, values, strict=True))
        flips = len(facts.items() - task.facts.items())
        steps = [step for step in task.steps if step.applies(facts)]
        left = {step.number for step in steps} - state.done
        options = [(step.tool, len(left & {*step.after}) + (step.number not in left)) for step in steps]
        for tool, changes in [*options, (REPLY, len(left))]:
            name = REPLY if tool == ASK else tool
            nearest[name] = min(flips + changes, nearest.get(name, flips + changes))
    return nearest

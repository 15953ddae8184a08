"""Episodes from sources that give only a request and its calls. The results and the replies are model-written."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

from nextmove.base.sources.omitting import without_value
from nextmove.base.sources.records import task_of
from nextmove.base.written.phrases import Voice
from nextmove.base.written.styles import STYLES
from nextmove.conversation.events import Event, Tool
from nextmove.conversation.openai_chat import call_event
from nextmove.data.episodes import Episode

_THANKED = 0.15
_ASKED = "/asked"


class MadeCall(NamedTuple):
    tool: Tool
    arguments: dict[str, Any]
    result: dict[str, Any]


def served(
    name: str, request: str, steps: Sequence[MadeCall], tools: tuple[Tool, ...], rng: Random
) -> Iterator[Episode]:
    """The request as it stands; then, if the first call's required values allow it, with one that must be asked for.

    `name` starts with the source and a slash.
    """
    task, voice, first = task_of(name.split("/")[0], request), Voice("en", rng), steps[0]
    yield Episode(name, task, (Event("user", request), *_work(steps, voice, rng)), tools)
    required = [each for each in first.tool.parameters.get("required", ()) if each in first.arguments]
    for parameter in rng.sample(required, len(required)):
        value = str(first.arguments[parameter])
        if shorter := without_value(request, parameter, value):
            asking = Event("reply", voice.ask([parameter])), Event("user", voice.supply({parameter: value}))
            yield Episode(name + _ASKED, task, (Event("user", shorter), *asking, *_work(steps, voice, rng)), tools)
            return


def lacks_a_value(episode: Episode) -> bool:
    """Whether `served` cut a value out of its request."""
    return episode.id.endswith(_ASKED)


def _work(steps: Sequence[MadeCall], voice: Voice, rng: Random) -> list[Event]:
    style = rng.choice(STYLES)
    events = [call_event(step.tool.name, step.arguments, style(step.result)) for step in steps]
    events.append(Event("reply", voice.say("report", facts=voice.facts(steps[-1].result))))
    if rng.random() < _THANKED:
        events += [Event("user", voice.say("thanks")), Event("reply", voice.say("goodbye"))]
    return events

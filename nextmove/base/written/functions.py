"""Episodes of one request each: served, lacking a value, or near to the tool and yet beyond it. All model-labelled."""

import re
from collections.abc import Iterator
from importlib.resources import files
from random import Random
from typing import Any

from nextmove.base.written.phrases import Voice
from nextmove.conversation.events import Event, Tool
from nextmove.conversation.openai_chat import call_event
from nextmove.data.episodes import Episode

_PART = re.compile(r"\[([^]>]*)>([^]]*)\]")
_TYPES = {"s": "string", "n": "number", "i": "integer", "b": "boolean"}
_OTHERS = (0, 0, 0, 1, 2, 4)
_ROUNDS = 2


def function_episodes() -> Iterator[Episode]:
    lines = files(__package__).joinpath("functions.txt").read_text("utf-8").splitlines()
    rows = [[cell.strip() for cell in line.split("|")] for line in lines if not line.startswith("#")]
    tools, rng = [_tool(*row[:3]) for row in rows], Random("functions")
    for tool, (_, _, _, *requests) in zip(tools, rows, strict=True):
        others, voice = [other for other in tools if other is not tool], Voice("en", rng)
        endings = [(request, [Event("reply", voice.say("cannot"))]) for request in requests[2:]]
        for request in requests[:2]:
            served = [call_event(tool.name, {}, '{"status": "ok"}'), Event("reply", voice.say("answer"))]
            endings.append((_PART.sub(r"\1", request), served))
            if _PART.search(request):
                asked = Event("reply", voice.ask(tool.parameters["required"]))
                endings.append((_PART.sub(r"\2", request), [asked, Event("user", _PART.sub(r"\1", request)), *served]))
        for number, (request, ending) in enumerate(endings * _ROUNDS):
            events, offered = (Event("user", request), *ending), (tool, *rng.sample(others, rng.choice(_OTHERS)))
            yield Episode(f"functions/{tool.name}/{number}", f"functions/{tool.name}", events, offered)


def _tool(name: str, description: str, parameters: str) -> Tool:
    listed = [parameter.strip().split(":") for parameter in parameters.split(";") if parameter]
    properties = {key.rstrip("?"): _type(kind) | {"description": about} for key, kind, about in listed}
    required = [key for key, _, _ in listed if not key.endswith("?")]
    return Tool(name, description, {"type": "object", "properties": properties, "required": required})


def _type(kind: str) -> dict[str, Any]:
    return {"type": _TYPES[kind]} if kind in _TYPES else {"type": "string", "enum": kind.split("/")}

"""Model-labelled tools from many domains, each with requests that call for it."""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from nextmove.conversation.events import Tool


class Stranger(NamedTuple):
    tool: Tool
    requests: list[str]
    result: str


@cache
def strangers() -> list[Stranger]:
    entries = json.loads(files(__package__).joinpath("distractors.json").read_bytes())["tools"]
    return [Stranger(Tool(each["name"], each["description"]), each["requests"], each["result"]) for each in entries]

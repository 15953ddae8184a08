"""The same episode with other names, words and candidates, so that there is no use in memorising a catalog."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from nextmove.conversation.events import Tool
from nextmove.data.episodes import Episode
from nextmove.model.words import spoken

_SYNONYMS = {"get": "fetch", "find": "locate", "search": "query", "list": "show", "create": "new", "add": "insert"}
_SYNONYMS |= {"update": "edit", "delete": "erase", "cancel": "revoke", "send": "dispatch", "book": "reserve"}
_VERB = re.compile(rf"\b(?:{'|'.join(_SYNONYMS)})(?=s?\b)", re.IGNORECASE)
_PREFIXES = ("api.", "mcp__main__", "tools_v2.")


def reworded(episode: Episode, rng: Random) -> Episode:
    style = rng.choice((_prefixed, _with_synonyms, _with_synonyms, _undescribed))
    tools = {tool.name: style(tool) for tool in episode.tools}
    if len({tool.name for tool in tools.values()}) < len(tools):
        return episode
    events = (event._replace(tool=tools[event.tool].name) if event.tool else event for event in episode.events)
    return replace(episode, events=tuple(events), tools=tuple(tools.values()))


def resized(episode: Episode, strangers: Sequence[Tool], rng: Random) -> Episode:
    """With some tools of other catalogs, or without some or all of those that it never calls."""
    called, kept = {event.tool for event in episode.events}, rng.choice((0, 0, 0.5, 1))
    tools = {tool.name: tool for tool in rng.sample(strangers, rng.randint(1, 12) * (kept == 1))}
    tools |= {tool.name: tool for tool in episode.tools if tool.name in called or rng.random() < kept}
    return replace(episode, tools=tuple(tools.values()) or episode.tools[:1])


def _prefixed(tool: Tool) -> Tool:
    return replace(tool, name=_PREFIXES[len(tool.name) % len(_PREFIXES)] + tool.name)


def _with_synonyms(tool: Tool) -> Tool:
    name, description = (
        _VERB.sub(lambda verb: _SYNONYMS[verb[0].lower()], text) for text in (spoken(tool.name), tool.description)
    )
    return replace(tool, name=name.replace(" ", "_"), description=description)


def _undescribed(tool: Tool) -> Tool:
    return replace(tool, description="")

"""The catalog of each episode, from its own list, from `--tools`, and from its calls."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.json_values import parse_json
from nextmove.data.assembly.notes import Notes
from nextmove.data.episodes import Episode
from nextmove.data.tool_files import Listed, ToolFiles, read_listed

_JOINT = re.compile(r"[_./:-]+")
_MOST_JOINTS = 8


class Given:
    """The tools of `--tools`, which the logs may know under a server's prefix."""

    def __init__(self, files: ToolFiles = None) -> None:
        self._named: dict[str, list[Listed]] = {}
        for listed in read_listed(files):
            self._named.setdefault(listed.tool.name, []).append(listed)
        self._bare = {name.rpartition("__")[2]: each[0] for name, each in self._named.items() if "__" in name}

    def __bool__(self) -> bool:
        return bool(self._named)

    @property
    def listed(self) -> list[Listed]:
        return [each[0] for each in self._named.values()]

    def match(self, names: Collection[str]) -> dict[str, Listed]:
        """The entry for each of the logs' names that has one."""
        return {name: listed for name in names if (listed := self._find(name, names))}

    def _find(self, name: str, names: Collection[str]) -> Listed | None:
        if name in self._named:
            return self._named[name][0]
        for joint, _ in zip(_JOINT.finditer(name), range(_MOST_JOINTS), strict=False):
            prefix, rest = name[: joint.start()], name[joint.end() :]
            # Where the logs have both `status` and `set_status`, `set` is no server.
            if rest in self._named and (rest not in names or joint[0] not in ("_", "-")):
                return next((each for each in self._named[rest] if each.server in prefix), self._named[rest][0])
        return self._bare.get(name)

    def over(self, tools: Sequence[Tool]) -> tuple[Tool, ...]:
        """A stored model's tools, with the schemas that are given. One that is given without a hint is a write."""
        given = {name: listed.tool for name, listed in self.match({tool.name for tool in tools}).items()}
        pairs = ((tool, given.get(tool.name, tool)) for tool in tools)
        return tuple(
            replace(old, parameters=new.parameters or old.parameters, read_only=new.read_only) for old, new in pairs
        )


class Names:
    """Which tools the logs list and call. It keeps no schema, so it stays small."""

    def __init__(self, given: Given) -> None:
        self._given = given
        self.listed: dict[str, None] = {}
        self._unlisted: dict[tuple[str, bool], tuple[int, str]] = {}  # by whether the episode has a list of its own

    def add(self, episode: Episode) -> None:
        own = dict.fromkeys(tool.name for tool in episode.tools)
        self.listed |= own
        for name in dict.fromkeys(event.tool for event in episode.events if event.kind == "call"):
            if name not in own:
                count, where = self._unlisted.get((name, bool(own)), (0, episode.id))
                self._unlisted[name, bool(own)] = count + 1, where

    def matched(self) -> dict[str, Listed]:
        return self._given.match(self.listed | dict.fromkeys(name for name, _ in self._unlisted))

    def unlisted(self, notes: Notes) -> list[str]:
        """The tools that were called though an episode's catalog, its own or the given one, lacks them."""
        matched, names = self.matched(), dict[str, None]()
        for name, listed in matched.items():
            if name != listed.tool.name:
                notes.add("tools matched to --tools across a prefix", f"{name} as {listed.tool.name}")
        for (name, has_own), (count, where) in self._unlisted.items():
            if has_own or (self._given and name not in matched):
                notes.add("called tools added to an episode's catalog that lacked them", f"{name} in {where}", count)
                names[name] = None
        return list(names)


class Catalogs:
    """The distinct catalogs of some logs. Add every episode before asking for any episode's tools."""

    def __init__(self, given: Given) -> None:
        self.names = Names(given)
        self._given = given
        self._numbers: dict[str, int] = {}
        self._logged: list[tuple[Tool, ...]] = []
        self._latest: tuple[tuple[Tool, ...] | None, int] = (None, 0)
        self._inferred: dict[str, Tool] = {}
        self._settled: tuple[dict[str, Tool], tuple[Tool, ...], list[tuple[Tool, ...]]] | None = None

    def add(self, episode: Episode) -> int:
        """Note the episode's tools and calls, and give the number of its catalog."""
        self.names.add(episode)
        if episode.tools != self._latest[0]:
            number = self._numbers.setdefault(json.dumps([*map(vars, episode.tools)]), len(self._numbers))
            self._latest = episode.tools, number
            if number == len(self._logged):
                self._logged.append(episode.tools)
                self._settled = None
        for event in episode.events:
            if event.kind == "call" and event.tool not in self.names.listed:
                self._infer(event)
        return self._latest[1]

    @property
    def union(self) -> dict[str, Tool]:
        """Every tool that is listed or called."""
        return self._settle()[0]

    def tools(self, number: int, events: Iterable[Event]) -> tuple[Tool, ...]:
        """What the episode could choose from: its own catalog, else the given one, else every known tool."""
        union, given, catalogs = self._settle()
        catalog = catalogs[number] or given or tuple(union.values())
        names = {tool.name for tool in catalog}
        called = dict.fromkeys(event.tool for event in events if event.kind == "call")
        return catalog + tuple(union[name] for name in called if name not in names)

    def _settle(self) -> tuple[dict[str, Tool], tuple[Tool, ...], list[tuple[Tool, ...]]]:
        """Every tool, the given ones under the names that the logs have for them, and each logged catalog."""
        if self._settled is None:
            matched, aliases = self.names.matched(), dict[str, list[Tool]]()
            for name, listed in matched.items():
                aliases.setdefault(listed.tool.name, []).append(replace(listed.tool, name=name))
            given = tuple(tool for each in self._given.listed for tool in aliases.get(each.tool.name, [each.tool]))
            catalogs = [tuple(_described(tool, matched.get(tool.name)) for tool in each) for each in self._logged]
            union = {tool.name: tool for tool in given}
            for tool in (tool for catalog in catalogs for tool in catalog):
                union[tool.name] = _merged(union.get(tool.name, tool), tool)
            union |= {name: tool for name, tool in self._inferred.items() if name not in union}
            self._settled = union, given, catalogs
        return self._settled

    def _infer(self, call: Event) -> None:
        if call.tool not in self._inferred:
            self._inferred[call.tool] = Tool(call.tool, parameters={"type": "object", "properties": {}})
            self._settled = None
        with suppress(ValueError):
            if isinstance(arguments := parse_json(call.arguments), dict):
                self._inferred[call.tool].parameters["properties"].update({name: {} for name in arguments})


def _described(tool: Tool, listed: Listed | None) -> Tool:
    """What the file says stands, its readOnlyHint included, and the log fills the gaps."""
    if listed is None:
        return tool
    hint = listed.hints.get("readOnlyHint")
    return replace(_merged(listed.tool, tool), name=tool.name, read_only=tool.read_only if hint is None else bool(hint))


def _merged(first: Tool, second: Tool) -> Tool:
    """The first tool, with its gaps filled from the second."""
    return Tool(
        first.name,
        first.description or second.description,
        first.parameters or second.parameters,
        first.read_only or second.read_only,
    )

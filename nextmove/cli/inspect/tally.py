"""Counts over episodes, in memory that hardly grows with their number."""

import re
from array import array
from collections import Counter
from typing import Any

import numpy as np

from nextmove.data.assembly.finishing import Found
from nextmove.data.catalogs import Given, Names
from nextmove.data.episodes import Episode
from nextmove.data.logs import MIN_TASKS, count_decisions
from nextmove.data.reading import Pass

_ADDRESS = re.compile(r"@(?<=\w@)[\w-]+\.[A-Za-z]{2}")
_HOMES = ("/home/", "/Users/", "\\Users\\")


class Tally:
    def __init__(self, logs: Pass, given: Given) -> None:
        self._logs, self._given, self._names = logs, given, Names(given)
        self._counts, self._formats, self._calls = Counter[str](), Counter[str](), Counter[str]()
        self._tasks, self._taught_tasks = array("q"), array("q")  # hashes, as a task may be a long request
        self._named_by = Counter[str]()
        self._reads: set[str] = set()

    def add(self, found: Found) -> dict[str, Any]:
        """Gives the episode's entry in the JSON."""
        episode, counts = found.episode, self._counts
        calls = [e.tool for place, e in enumerate(episode.events) if e.kind == "call" and place not in found.copied]
        decisions = count_decisions(episode, self._logs.notes)
        self._names.add(episode)
        self._reads.update(tool.name for tool in episode.tools if tool.read_only)
        self._calls.update(calls)
        self._formats[found.format] += 1
        self._named_by[found.named_by] += 1
        self._tasks.append(hash(episode.task))
        if decisions:
            self._taught_tasks.append(hash(episode.task))
        counts["decisions"] += decisions
        counts["failed" if not episode.successful else "unknown" if found.reward is None else "successful"] += 1
        counts["open_endings"] += found.is_open
        counts["personal_data"] += _is_personal(episode)
        return {"id": episode.id, "task_id": episode.task, "reward": found.reward, "tool_calls": calls}

    def report(self) -> dict[str, Any]:
        """All but the episodes. Call it once, when the logs have been read."""
        logs, counts = self._logs, self._counts
        unlisted, taught = self._names.unlisted(logs.notes), len(np.unique(self._taught_tasks))
        return {
            "formats": dict(self._formats.most_common()),
            "files": len(logs.files),
            "episode_count": len(self._tasks),
            "merged_records": logs.merged,
            "tasks": len(np.unique(self._tasks)),
            "tasks_named_by": dict(self._named_by.most_common()),
            "trainable_tasks": taught,
            "decisions": counts["decisions"],
            "outcomes": {name: counts[name] for name in ("successful", "failed", "unknown")},
            "unmatched_outcomes": logs.outcomes.unmatched if logs.outcomes else [],
            "open_endings": counts["open_endings"],
            "personal_data": counts["personal_data"],
            "has_catalog": bool(self._given or self._names.listed),
            "tools": self._tools(),
            "not_in_catalog": unlisted,
            "tool_lists": [
                {"name": each.tool.name, "read_only": each.tool.read_only, "destructive": each.destructive}
                for each in logs.catalog
            ],
            "skipped": [{"what": note.what, "count": note.times, "first": note.first} for note in logs.notes],
            "enough_to_train": taught >= MIN_TASKS,
        }

    def _tools(self) -> list[dict[str, Any]]:
        matched = self._names.matched()
        used = {listed.tool.name for listed in matched.values()}
        matched |= {listed.tool.name: listed for listed in self._given.listed if listed.tool.name not in used}
        hints = {name: listed.hints.get("readOnlyHint") for name, listed in matched.items()}
        names = dict.fromkeys([*dict(self._calls.most_common()), *self._names.listed, *matched])
        return [
            {"name": name, "calls": self._calls[name], "read_only": name in self._reads if hint is None else bool(hint)}
            for name, hint in zip(names, map(hints.get, names), strict=True)
        ]


def _is_personal(episode: Episode) -> bool:
    text = "\n".join([event.text for event in episode.events] + [event.arguments for event in episode.events])
    return bool("@" in text and _ADDRESS.search(text)) or any(home in text for home in _HOMES)

"""Episodes as the page shows them, step by step. All text from the logs, but for tools' names, is in a `text` field."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nextmove.conversation.contents import as_text
from nextmove.conversation.events import REPLY, Event

TOP = 5
PART = 100  # steps; a longer episode is shown in parts, so that no episode can make the page slow
_MOST_STEPS, _MOST_CHARACTERS = 5000, 10_000_000
_LONGEST_NAME, _LONGEST_TEXT = 240, 100_000


class Ruling(NamedTuple):
    """What the gate said of a step."""

    kind: str
    tools: Sequence[str]
    right: bool | None  # None where nothing checks it
    withheld: bool = False
    gated: bool = False  # the done gate overruled a reply

    @classmethod
    def of(cls, result: Mapping[str, Any], right: bool | None, withheld: bool = False) -> "Ruling":
        kind, gated = result["result"], result.get("gated") is True
        tools = [result["tool"]] if kind == "call" else result.get("tools", ())
        return cls(kind, [*map(str, tools)], None if kind == "escalate" else right, withheld, gated)


class Row(NamedTuple):
    top: Sequence[tuple[str, float]]
    done: float | None
    gate: Ruling | None  # None if it was not asked
    actions: Sequence[str]  # the agent's; none if the log does not show them
    text: Mapping[str, str]
    by: str = ""  # who took the step, where a decision log says
    joined: bool = False  # in one turn of the LLM with the step before


@dataclass(frozen=True)
class Timeline:
    episode: int  # from 1
    start: int  # the steps in earlier parts
    rows: Sequence[Row]
    text: str  # the episode's name
    turns: int = 0  # those that began in earlier parts

    @property
    def share(self) -> float:
        """Of the room in the page."""
        characters = sum(len(text) for row in self.rows for text in row.text.values())
        return max(len(self.rows) / _MOST_STEPS, characters / _MOST_CHARACTERS)

    def without_text(self) -> "Timeline":
        return replace(self, text="", rows=[row._replace(text={}) for row in self.rows])


def parts(episode: int, name: str, rows: Sequence[Row]) -> Iterator[Timeline]:
    for start in range(0, len(rows), PART):
        turns = sum(not row.joined for row in rows[:start])
        yield Timeline(episode, start, rows[start : start + PART], _cut(name, _LONGEST_NAME), turns)


def sample(timelines: Sequence[Timeline], needed: Collection[int]) -> list[int]:
    """The places of the timelines that go into the page: those that it points to, and a fixed draw of the others."""
    chosen = set(needed)
    room = 1 - sum(timelines[place].share for place in chosen)
    for place in random.Random(0).sample(range(len(timelines)), len(timelines)):
        if place not in chosen and (share := timelines[place].share) <= room:
            chosen.add(place)
            room -= share
    return sorted(chosen)


def action_of(event: Event) -> str:
    return event.tool if event.kind == "call" else REPLY


def text_of(events: Sequence[Event], position: int, turn: Sequence[Event], result: Mapping[str, Any]) -> dict[str, str]:
    """The texts around the step at `position`, in which the agent took `turn` and the gate gave `result`."""
    start = position
    while start and events[start - 1].kind in ("user", "system"):
        start -= 1
    texts = {
        "user": "\n".join(event.text for event in events[start:position] if event.kind == "user"),
        "wrote": "\n".join(event.arguments if event.kind == "call" else event.text for event in turn),
        "got": "\n".join(event.text for event in turn if event.kind == "call"),
        "arguments": as_text(result["arguments"]) if "arguments" in result else "",
        "reason": str(result.get("reason", "")),  # it can quote a backend's error, and that the state
    }
    return {name: _cut(text, _LONGEST_TEXT) for name, text in texts.items() if text.strip()}


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters are in the log)"

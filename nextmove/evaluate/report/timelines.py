"""Episodes as the page shows them, step by step. All text from the logs, but for tools' names, is in a `text` field."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nextmove.conversation.events import REPLY, Event
from nextmove.conversation.openai_chat import as_text

TOP = 5
PART = 100  # steps; a longer episode is shown in parts, so that no episode can make the page slow
_MOST_STEPS = 5000
_EXCERPT = 240  # characters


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


@dataclass(frozen=True)
class Timeline:
    episode: int  # from 1
    start: int  # the steps in earlier parts
    rows: Sequence[Row]
    text: str  # the episode's name

    def without_text(self) -> "Timeline":
        return replace(self, text="", rows=[row._replace(text={}) for row in self.rows])


def parts(episode: int, name: str, rows: Sequence[Row]) -> Iterator[Timeline]:
    for start in range(0, len(rows), PART):
        yield Timeline(episode, start, rows[start : start + PART], _excerpt(name))


def sample(timelines: Sequence[Timeline], needed: Collection[int]) -> list[int]:
    """The places of the timelines that go into the page: those that it points to, and a fixed draw of the others."""
    chosen = set(needed)
    room = _MOST_STEPS - sum(len(timelines[place].rows) for place in chosen)
    for place in random.Random(0).sample(range(len(timelines)), len(timelines)):
        if place not in chosen and len(timelines[place].rows) <= room:
            chosen.add(place)
            room -= len(timelines[place].rows)
    return sorted(chosen)


def action_of(event: Event) -> str:
    return event.tool if event.kind == "call" else REPLY


def text_of(events: Sequence[Event], position: int, turn: Sequence[Event], result: Mapping[str, Any]) -> dict[str, str]:
    """Excerpts around the step at `position`, in which the agent took `turn` and the gate gave `result`."""
    start = position
    while start and events[start - 1].kind in ("user", "system"):
        start -= 1
    texts = {
        "user": " ".join(event.text for event in events[start:position] if event.kind == "user"),
        "wrote": " ".join(event.arguments if event.kind == "call" else event.text for event in turn),
        "got": " ".join(event.text for event in turn if event.kind == "call"),
        "arguments": as_text(result["arguments"]) if "arguments" in result else "",
        "reason": str(result.get("reason", "")),  # it can quote a backend's error, and that the state
    }
    return {name: _excerpt(text) for name, text in texts.items() if text.strip()}


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"

"""What every log dialect is read into: episodes of events, and the decisions in them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.conversation.receipts import Receipt

FINISHING_TOOLS = frozenset({"finish", "Finish", "final_answer", "final_result", "mark_task_complete"})


class Decision(NamedTuple):
    """The agent saw `events[:position]` and took `action`."""

    position: int
    action: str
    done: bool


class Turn(NamedTuple):
    """One answer of the LLM: it saw `events[:position]` and made these calls, or with none it replied."""

    position: int
    calls: tuple[Event, ...]


@dataclass(frozen=True)
class Episode:
    id: str
    task: str
    events: tuple[Event, ...]
    tools: tuple[Tool, ...]
    successful: bool = True
    joined: frozenset[int] = frozenset()  # the positions of calls made in one turn with the call before
    # Positions from a decision log. The gate's own choices teach nothing, and those that it passed on are not typical.
    unchecked: frozenset[int] = frozenset()
    unsampled: frozenset[int] = frozenset()
    # What the log says of the LLM. A receipt goes by its turn's position. Neither tells two episodes apart.
    receipts: Mapping[int, Receipt] = field(default_factory=dict, compare=False)
    model: str = field(default="", compare=False)

    def decisions(self) -> Iterator[Decision]:
        """Each call and each reply after the first user message. The task is done once no call does more work."""
        calls = (i for i, event in enumerate(self.events) if event.kind == "call" and event.tool not in FINISHING_TOOLS)
        last_call = max(calls, default=-1)
        asked = False
        for position, event in enumerate(self.events):
            asked = asked or event.kind == "user"
            if position in self.unchecked:
                continue
            if asked and event.kind == "call":
                done = self.successful and position > last_call and position not in self.joined
                yield Decision(position, event.tool, done)
            elif asked and event.kind == "reply":
                yield Decision(position, REPLY, done=self.successful and position > last_call)

    def turns(self) -> Iterator[Turn]:
        """The turns that are a fair sample of the agent's work."""
        for position, _, _ in self.decisions():
            if position not in self.joined and position not in self.unsampled:
                end = next(end for end in count(position + 1) if end not in self.joined)
                yield Turn(position, tuple(event for event in self.events[position:end] if event.kind == "call"))

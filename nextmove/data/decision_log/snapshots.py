"""A state as the decision log keeps it: its events, each marked if it shares a turn with the one before."""

from collections.abc import Container, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from nextmove.conversation import openai_chat
from nextmove.conversation.events import Event
from nextmove.conversation.states import State
from nextmove.conversation.tasks import task_of


class Entry(NamedTuple):
    event: Event
    joined: bool = False

    @property
    def starts_turn(self) -> bool:
        return self.event.kind in ("call", "reply") and not self.joined


Entries = tuple[Entry, ...]


class Snapshot(NamedTuple):
    entries: Entries
    ordered: bool = True

    @property
    def task(self) -> str:
        return task_of(event for event, _ in self.entries)


def snapshot_of(state: State) -> Snapshot:
    return Snapshot(_entries(state.events, state.joined), state.ordered)


def chat_entries(messages: Any) -> Entries:
    joined: set[int] = set()
    return _entries(openai_chat.events(messages, joined=joined), joined)


def _entries(events: Sequence[Event], joined: Container[int]) -> Entries:
    return tuple(Entry(event, position in joined) for position, event in enumerate(events))


def first_turn(entries: Sequence[Entry]) -> Entries:
    """The reply or the calls that the entries begin with, if they do."""
    if not entries or not entries[0].starts_turn:
        return ()
    return (entries[0], *takewhile(lambda entry: entry.joined, entries[1:]))


def calls_in(entries: Sequence[Entry]) -> list[tuple[str, str]]:
    return [(event.tool, event.arguments) for event, _ in entries if event.kind == "call"]

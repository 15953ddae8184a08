"""Finds the step that a state follows, and so what was done at that step. A session helps, but is not needed."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Generic, NamedTuple, TypeVar

from nextmove.data.decision_log.snapshots import Entries, Entry, Snapshot

T = TypeVar("T")

MOST_WAITING = 2048  # a conversation's last step waits for ever, so the oldest have to go
_COMPARED = 64  # of the steps that end alike


@dataclass(eq=False)
class _Waiting(Generic[T]):
    step: T
    key: int
    hashes: list[int]  # so that no text is held


class _Match(NamedTuple, Generic[T]):
    waiting: _Waiting[T]
    shared: int
    added: Entries


class Follower(Generic[T]):
    def __init__(self) -> None:
        self._by_age: OrderedDict[_Waiting[T], None] = OrderedDict()
        self._by_key: dict[int, list[_Waiting[T]]] = {}

    def __iter__(self) -> Iterator[T]:
        return (waiting.step for waiting in self._by_age)

    def wait(self, step: T, state: Snapshot, session: str | None) -> T | None:
        """Let the step wait for the state that follows its own. Gives the step that had to make room, if any."""
        entries = _without_system(state)
        key = _chat_key(session, entries) if state.ordered else _router_key(session, entries, len(entries))
        waiting = _Waiting(step, key, [*map(hash, entries)])
        self._by_age[waiting] = None
        self._by_key.setdefault(key, []).append(waiting)
        return self._remove(next(iter(self._by_age))) if len(self._by_age) > MOST_WAITING else None

    def take(
        self, state: Snapshot, session: str | None, expects: Callable[[T, Entries], bool]
    ) -> tuple[T, Entries] | None:
        """The waiting step that this state follows, and what has happened since, in order.

        Conversations can be the same so far, and then a step that `expects` what has happened goes first.
        """
        find = self._chat_matches if state.ordered else self._router_matches
        matches = next(filter(None, find(session, _without_system(state))), None)
        if not matches:
            return None
        best = max(matches, key=lambda match: (match.shared, expects(match.waiting.step, match.added)))
        return self._remove(best.waiting), best.added

    def _chat_matches(self, session: str | None, entries: Entries) -> Iterator[list[_Match[T]]]:
        """For each turn, the latest first, the steps whose state ended just before it."""
        hashes = [*map(hash, entries)]
        starts = [place for place, entry in enumerate(entries) if entry.starts_turn]
        for place in reversed(starts):
            # A history may have been edited. But further back, a like ending alone is more likely another's.
            edited = session is not None or place == starts[-1]
            yield [
                _Match(waiting, _shared_ending(waiting.hashes, hashes[:place]), entries[place:])
                for waiting in self._alike(_chat_key(session, entries[max(0, place - 2) : place]))
                if edited or waiting.hashes == hashes[:place]
            ]

    def _router_matches(self, session: str | None, entries: Entries) -> Iterator[list[_Match[T]]]:
        """For each number of calls, the highest first, the steps whose state is a part of this one."""
        ends = [place + 1 for place, (event, _) in enumerate(entries) if event.kind == "call"]
        for end in reversed([0, *ends]):
            yield [
                _Match(waiting, len(waiting.hashes), _in_order(added))
                for waiting in self._alike(_router_key(session, entries, end))
                if (added := _beyond(waiting.hashes, entries))
            ]

    def _alike(self, key: int) -> Iterator[_Waiting[T]]:
        return islice(reversed(self._by_key.get(key, [])), _COMPARED)

    def _remove(self, waiting: _Waiting[T]) -> T:
        del self._by_age[waiting]
        self._by_key[waiting.key].remove(waiting)
        if not self._by_key[waiting.key]:
            del self._by_key[waiting.key]
        return waiting.step


def _without_system(state: Snapshot) -> Entries:
    """A system prompt often holds the time, or something else that changes."""
    return tuple(entry for entry in state.entries if entry.event.kind != "system")


def _chat_key(session: str | None, entries: Entries) -> int:
    """The last two events, without results: those are what agents shorten later."""
    return hash((session, *(event._replace(text="") if event.kind == "call" else event for event, _ in entries[-2:])))


def _router_key(session: str | None, entries: Entries, end: int) -> int:
    last_call = next((entries[place] for place in reversed(range(end)) if entries[place].event.kind == "call"), None)
    return hash((session, entries[:1], last_call))


def _shared_ending(first: list[int], second: list[int]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _beyond(hashes: list[int], entries: Entries) -> list[Entry]:
    """What the entries have beyond those with these hashes, and nothing if they lack one of those."""
    added, found = [], 0
    for entry in entries:
        if found < len(hashes) and hash(entry) == hashes[found]:
            found += 1
        else:
            added.append(entry)
    return added if found == len(hashes) else []


def _in_order(added: list[Entry]) -> Entries:
    """The router's form has no order. Between two steps the assistant takes one turn, and then the user may speak."""
    calls, said, asked = ([event for event, _ in added if event.kind == kind] for kind in ("call", "reply", "user"))
    if calls and not asked:
        said = [event._replace(kind="aside") for event in said]
    return (*(Entry(call, joined=place > 0) for place, call in enumerate(calls)), *map(Entry, said + asked))

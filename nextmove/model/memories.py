"""What was kept of recent states, so that a state which goes on from one of them is read from there."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from nextmove.conversation.events import Event

Memory = TypeVar("Memory")

_BUDGET = 48 << 20
# An estimate. A memory holds the words and values of its events, and shares most of them with the memory before.
_BYTES_A_CHARACTER, _BYTES_AN_EVENT, _BYTES_A_MEMORY = 4, 1000, 50_000

_Key = tuple[int, tuple[Event, ...]]


class _Entry(NamedTuple, Generic[Memory]):
    events: tuple[Event, ...]
    memory: Memory
    size: int


class Memories(Generic[Memory]):
    """Threads may share it. The least recently used are forgotten first.

    A prefix is looked up by its length and its last events, and then compared whole, which is far quicker than hashing
    it. So an edited history, or a call that has since got its result, is read again from where it differs.
    """

    def __init__(
        self, start: Callable[[], Memory], advance: Callable[[Memory, Sequence[Event]], Memory], budget: int = _BUDGET
    ) -> None:
        self._start, self._advance, self._budget = start, advance, budget
        self._entries: OrderedDict[_Key, _Entry[Memory]] = OrderedDict()
        self._lock = threading.Lock()
        self.size = 0

    def __call__(self, events: Sequence[Event]) -> Memory:
        """The memory after these events."""
        events = tuple(events)
        known, memory, size = self._longest_prefix(events) or ((), self._start(), _BYTES_A_MEMORY)
        if new := events[len(known) :]:
            size += sum(_BYTES_AN_EVENT + _BYTES_A_CHARACTER * sum(map(len, event)) for event in new)
            memory = self._advance(memory, new)
            self._keep(_key(events, len(events)), _Entry(known + new, memory, size))
        return memory

    def _longest_prefix(self, events: tuple[Event, ...]) -> _Entry[Memory] | None:
        with self._lock:
            for count in range(len(events), 0, -1):
                entry = self._entries.get(key := _key(events, count))
                if entry and entry.events == events[:count]:
                    self._entries.move_to_end(key)
                    return entry
        return None

    def _keep(self, key: _Key, entry: _Entry[Memory]) -> None:
        if entry.size > self._budget:  # it would only drive out all the others
            return
        with self._lock:
            replaced = self._entries.pop(key, None)
            self._entries[key] = entry
            self.size += entry.size - (replaced.size if replaced else 0)
            while self.size > self._budget:
                self.size -= self._entries.popitem(last=False)[1].size


def _key(events: tuple[Event, ...], count: int) -> _Key:
    return count, events[max(count - 3, 0) : count]

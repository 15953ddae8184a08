"""A state as its difference from one that was written earlier, so that a log grows linearly with an episode."""

from array import array
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nextmove.data.decision_log.lines import entry_json
from nextmove.data.decision_log.snapshots import Entries

_REMEMBERED_EVENTS = 500_000  # over all states: 4 MB of hashes
_SAME_OPENING = 4  # how much more a state counts that is likely of the same conversation


@dataclass(eq=False)
class _Written:
    step: str
    hashes: Sequence[int]


class Deltas:
    """The earlier state is found by content, as there may be no session and a history may have been edited."""

    def __init__(self) -> None:
        self._written: deque[_Written] = deque()
        self._size = 0
        self._holders: dict[int, _Written] = {}  # the latest state with each event

    def encode(self, step: str, entries: Entries, session: str | None) -> dict[str, Any]:
        """`events` holds new events, and `[start, end]` for a run of those of the step `base`."""
        state = _Written(step, array("q", (hash((session, entry)) for entry in entries)))
        base = self._base(state, entries)
        self._remember(state)
        if base is None:
            return {"events": [*map(entry_json, entries)]}
        return {"base": base.step, "events": _difference(base.hashes, state.hashes, entries)}

    def _base(self, state: _Written, entries: Entries) -> _Written | None:
        # A conversation opens in full and leans on no other's system prompt, so that damage to a line stays within it.
        if not any(entry.starts_turn for entry in entries):
            return None
        own = [key for key, entry in zip(state.hashes, entries, strict=True) if entry.event.kind != "system"]
        wanted = set(own)

        def worth(holder: _Written) -> int:
            shared = wanted.intersection(holder.hashes)
            return len(shared) * (_SAME_OPENING if own[0] in shared else 1)

        return max(dict.fromkeys(filter(None, map(self._holders.get, own))), key=worth, default=None)

    def _remember(self, state: _Written) -> None:
        self._written.append(state)
        self._size += len(state.hashes)
        self._holders.update(dict.fromkeys(state.hashes, state))
        while self._size > _REMEMBERED_EVENTS and self._written[0] is not state:
            oldest = self._written.popleft()
            self._size -= len(oldest.hashes)
            for key in oldest.hashes:
                if self._holders.get(key) is oldest:
                    del self._holders[key]


def _difference(old: Sequence[int], new: Sequence[int], entries: Entries) -> list[Any]:
    """Greedy, since difflib takes quadratic time over an agent that repeats itself."""
    places = {key: place for place, key in reversed([*enumerate(old)])}
    parts: list[Any] = []
    run: list[int] | None = None
    for key, entry in zip(new, entries, strict=True):
        if run and run[1] < len(old) and old[run[1]] == key:
            run[1] += 1
        else:
            run = [places[key], places[key] + 1] if key in places else None
            parts.append(run or entry_json(entry))
    return parts

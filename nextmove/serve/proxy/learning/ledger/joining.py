"""Finding the episode that a request goes on with, by hashes of its history."""

import hashlib
import sqlite3
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from nextmove.conversation.events import Event
from nextmove.conversation.states import State
from nextmove.serve.proxy.learning.ledger.database import Ledger

_LOOK_BACK = 128  # events that may have been added since an episode's latest request
_RETRY_SECONDS = 900  # the SDKs wait ten minutes before they ask again


class Parent(NamedTuple):
    row: sqlite3.Row
    position: int  # how much of the new history its latest request had
    answer: tuple[Event, ...]  # its latest answer, now with results. Empty if the client did not keep it


class History:
    """`name` is the client's for the episode. Histories under different names never join."""

    def __init__(self, secret: bytes, name: str, state: State) -> None:
        self._secret, self._name, self._state = secret, name, state
        self._keys = [key := self.digest(name)]
        for event in state.events:
            # System prompts hold the time of day, and some clients drop asides.
            if event.kind not in ("system", "aside"):
                key = self.digest(key.hex(), event.kind, event.text.strip(), event.tool, event.arguments)
            self._keys.append(key)

    @property
    def key(self) -> bytes:
        return self._keys[-1]

    def digest(self, *texts: str) -> bytes:
        """Keyed, so that it means nothing outside its folder."""
        return hashlib.blake2b("\0".join(texts).encode(errors="replace"), key=self._secret, digest_size=16).digest()

    def signature(self, answer: Sequence[Event]) -> bytes:
        """The same before the calls have results and after."""
        said = (event.text.strip() for event in answer if event.kind == "reply")
        return self.digest(*said, *(event.tool + event.arguments for event in answer if event.kind == "call"))

    def parent(self, ledger: Ledger, answer: Sequence[Event], at: float) -> Parent | None:
        """The episode whose latest request was the longest prefix of this one, or was this very one."""
        end = len(self._state.events)
        positions = {self._keys[position]: position for position in range(max(end - _LOOK_BACK, 0), end + 1)}
        query = "SELECT * FROM episodes WHERE asked = ? ORDER BY seen DESC LIMIT 64"
        for key, position in reversed(positions.items()):
            for row in (rows := ledger.rows(query, key)):
                if position == end and self._is_retry(row, answer, at):
                    return Parent(row, position, ())
                if position < end and (kept := self._turn_at(position)) and self.signature(kept) == row["answer"]:
                    return Parent(row, position, kept)
            if position < end and rows and (self._name or rows[0]["turns"] > 1):
                return Parent(rows[0], position, ())
        return None

    def _is_retry(self, row: sqlite3.Row, answer: Sequence[Event], at: float) -> bool:
        """Different conversations often open alike, so a first request is one only if its answer is the same too."""
        alike = self._name or row["turns"] > 1 or row["answer"] == self.signature(answer)
        return bool(alike and at - row["seen"] < _RETRY_SECONDS)

    def _turn_at(self, position: int) -> tuple[Event, ...]:
        events = self._state.events
        if events[position].kind not in ("call", "reply"):
            return ()
        end = next(end for end in count(position + 1) if end not in self._state.joined)
        return events[position : end + (end < len(events) and events[end].kind == "aside")]

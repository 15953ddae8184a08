"""Counts of what was skipped or patched up, so that each kind is reported once."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nextmove.console import printable

logger = logging.getLogger("nextmove")


class Note(NamedTuple):
    what: str
    times: int
    first: str

    def __str__(self) -> str:
        what, _, remedy = self.what.partition(". ")
        return printable(f"{what[0].upper()}{what[1:]}: {self.times} (first: {self.first}){remedy and '. '}{remedy}")


class Notes:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, object] = {}

    def add(self, kind: str, where: object, count: int = 1) -> None:
        self._counts[kind] += count
        self._first.setdefault(kind, where)

    def __iter__(self) -> Iterator[Note]:
        return (Note(kind, count, str(self._first[kind])) for kind, count in self._counts.items())

    def report(self) -> None:
        for note in self:
            logger.warning("%s", note)

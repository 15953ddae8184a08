"""Sets and texts that are gathered from a window of events. Each gives a changed copy without reading them again."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from itertools import chain, pairwise
from typing import Generic, NamedTuple, TypeVar

from nextmove.model.handmade.event_facts import LONGEST_VALUE, EventFacts
from nextmove.model.words import clip

Member = TypeVar("Member", bound=Hashable)
Group = TypeVar("Group", bound=Hashable)


class Shift(NamedTuple):
    """The events that enter a window, those that leave it, and all that it then holds."""

    added: Sequence[EventFacts]
    dropped: Sequence[EventFacts]
    kept: tuple[EventFacts, ...]


class CountedSet(frozenset[Member], Generic[Member]):
    """A union of sets, from which one of them can be taken out again."""

    __slots__ = ("_counts",)

    def __init__(self, counts: dict[Member, int], /) -> None:
        self._counts = counts

    def changed(self, change: Shift, members: Callable[[EventFacts], Iterable[Member]]) -> "CountedSet[Member]":
        return self.with_sets(map(members, change.added), map(members, change.dropped))

    def with_sets(self, added: Iterable[Iterable[Member]], dropped: Iterable[Iterable[Member]]) -> "CountedSet[Member]":
        entering, leaving = [*chain.from_iterable(added)], [*chain.from_iterable(dropped)]
        if not (entering or leaving):
            return self
        counts = self._counts.copy()
        for member in entering:
            counts[member] = counts.get(member, 0) + 1
        for member in leaving:
            if left := counts.pop(member) - 1:
                counts[member] = left
        return CountedSet(counts)


_EMPTY = CountedSet[str]({})


def regrouped(
    tallies: Mapping[Group, CountedSet[str]],
    change: Shift,
    groups: Callable[[EventFacts], Iterable[tuple[Group, Iterable[str]]]],
) -> dict[Group, CountedSet[str]]:
    """Only the groups that the change touches are copied."""
    touched: dict[Group, tuple[list[Iterable[str]], list[Iterable[str]]]] = defaultdict(lambda: ([], []))
    for side, events in enumerate([change.added, change.dropped]):
        for group, members in chain.from_iterable(map(groups, events)):
            touched[group][side].append(members)
    changed = dict(tallies)
    for group, sides in touched.items():
        if tally := changed.pop(group, _EMPTY).with_sets(*sides):
            changed[group] = tally
    return changed


class JoinedText:
    """Texts with a space between them, clipped and in lower case. What a search found in `before` is not sought again.

    `appended` is what follows `before`, where that has lost nothing but to the clipping.
    """

    def __init__(self, texts: Sequence[str], before: "JoinedText | None" = None, appended: str | None = None) -> None:
        self.text = clip(" ".join(texts)).lower()
        self._pieces = clip("\0".join(texts)).lower().split("\0")
        self.found: dict[re.Pattern[str], dict[str, list[str]]] = {}
        self.absent: set[str] = set()
        self._found_before: Mapping[re.Pattern[str], dict[str, list[str]]] = {}
        if before:
            self._inherit(before, appended)

    def findall(self, pattern: re.Pattern[str]) -> list[str]:
        """For a pattern that matches no space."""
        return self._search(pattern, self._pieces)

    def has(self, pattern: re.Pattern[str]) -> bool:
        """For a pattern that matches one space at most."""
        return bool(self._search(pattern, [*map(" ".join, pairwise(["", *self._pieces]))]))

    def among(self, values: Set[str]) -> set[str]:
        """Those of these short values that it holds."""
        unknown = frozenset(values) - self.absent
        held = {value for value in unknown if value in self.text}
        if self.text:  # the empty one is shared by all
            self.absent.update(unknown - held)
        return held

    def _inherit(self, before: "JoinedText", appended: str | None) -> None:
        self._found_before = before.found
        if appended is not None:
            end = self.text[-len(appended.lower()) - LONGEST_VALUE - 1 :]
            self.absent = before.absent.copy()
            self.absent -= {value for value in self.absent if value in end}

    def _search(self, pattern: re.Pattern[str], pieces: list[str]) -> list[str]:
        known = self.found.get(pattern) or self._found_before.get(pattern, {})
        found = {piece: known[piece] if piece in known else pattern.findall(piece) for piece in pieces}
        self.found[pattern] = found
        return [*chain.from_iterable(map(found.__getitem__, pieces))]

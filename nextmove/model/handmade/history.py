"""A state as the model sees it: what was asked, what was done, and which values still wait to be used."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from nextmove.conversation.events import Event, Kind
from nextmove.model.handmade.event_facts import Reading, read_event
from nextmove.model.words import (
    _MOST_LITERALS,
    clip,
    name_words,
    shape,
    stems,
    union,
)

_VALUE = re.compile(r"\w+(?:[-.:@]\w+)*")
_NOTHING = read_event(Event("user", ""))


class History:
    def __init__(self, readings: Sequence[Reading], ordered: bool) -> None:
        def of(*kinds: Kind) -> list[Reading]:
            return [reading for reading in readings if reading.event.kind in kinds]

        self.system, self.said, self.calls = of("system"), of("reply", "aside"), of("call")
        self.requests = of("user") or [_NOTHING]
        self.request = self.requests[-1]
        self.last_said = self.said[-1] if self.said else _NOTHING
        self.last_call = self.calls[-1] if self.calls else _NOTHING

        # With one user message the router's form hides nothing: every call came after it.
        self.ordered = ordered or len(self.requests) == 1 or not self.calls
        self.steps = of("user", "reply", "call") if ordered else _likely_order(self.requests, self.said, self.calls)
        self.turns: list[list[Reading]] = [[]]  # the calls after each user message
        for step in self.steps:
            if step.event.kind == "user":
                self.turns.append([])
            elif step.event.kind == "call":
                self.turns[-1].append(step)
        self.turn = self.turns[-1]
        self.after_call = bool(self.steps) and self.steps[-1].event.kind == "call"

        self.calls_of: dict[str, list[Reading]] = defaultdict(list)
        for call in self.calls:
            self.calls_of[call.event.tool].append(call)
        self.called_words = name_words(self.calls_of)
        self.request_words = union(request.words for request in self.requests)
        self.request_text = clip(" ".join(request.event.text for request in self.requests)).lower()
        self.said_tail = stems(self.last_said.event.text[-400:])[-30:]  # where a reply asks its question

        self.used = union(call.arguments for call in self.calls)
        self.used_ids = self.used | union(call.argument_ids for call in self.calls)
        # By kind, how many values the user gave, and how many of those no call that worked has been given.
        given = sorted(set().union(*(request.literals for request in self.requests)))[:_MOST_LITERALS]
        passed = _spaced(clip(" ".join(call.event.arguments for call in self.calls if not call.failed)).lower())
        self.given = Counter(kind for kind, _ in given)
        self.unpassed = Counter(kind for kind, value in given if _spaced(value) not in passed)
        self.result_ids = union(call.ids for call in self.calls)
        self.lists_in_use = self._lists_in_use()
        self.wanted, self.served = self._wanted_and_served()
        # Identifiers in the latest exchange that this turn has not passed to a tool, counted by shape.
        self.exchange_ids = self.request.ids | self.last_said.ids
        self.pending = Counter(map(shape, self.exchange_ids - union(call.argument_ids for call in self.turn)))
        # For each parameter that the last call filled from that exchange, how many more such values it holds.
        arguments = self.last_call.arguments if self.after_call else {}
        self.more = {key: self.pending[shape(value)] for value, key in arguments.items() if value in self.exchange_ids}

    def mentioned(self, values: Iterable[str]) -> int:
        """How many of the values the user has written."""
        return sum(len(value) > 3 and value in self.request_text for value in values)

    def names(self, label: frozenset[str]) -> bool:
        """Whether the user has named this thing, at least by half."""
        return 2 * len(label & self.request_words) >= len(label)

    def _lists_in_use(self) -> dict[tuple[str, str], set[str]]:
        """Each tool's results by key, where some value has become an argument: the agent may be walking the list."""
        lists: dict[tuple[str, str], set[str]] = {}
        for tool, calls in self.calls_of.items():
            for key in sorted(union(call.fields for call in calls)):
                values = union([call.fields[key] for call in calls if key in call.fields])
                if not values.isdisjoint(self.used):
                    lists[tool, key] = values
        return lists

    def _wanted_and_served(self) -> tuple[dict[str, int], set[str]]:
        """By key, how many things the user named whose identifier is still unused; and the keys with a used one."""
        named: dict[str, set[frozenset[str]]] = defaultdict(set)
        served: dict[str, set[frozenset[str]]] = defaultdict(set)
        for label, ids in {record for call in self.calls for record in call.records}:
            if self.names(label):
                for key, value in ids:
                    (served if value in self.used else named)[key].add(label)
        wanted = {key: len(named[key] - served.get(key, set())) for key in {*named, *served}}
        return wanted, set(served)


def _spaced(text: str) -> str:
    """With a space around each word or value, so that 5 is not found in 2025-05-01."""
    return f" {' '.join(_VALUE.findall(text))} "


def _likely_order(requests: list[Reading], said: list[Reading], calls: list[Reading]) -> list[Reading]:
    """For the router's form: a reply before each later user message, and then the calls."""
    between = said[-1:] or [_NOTHING._replace(event=Event("reply", ""))]
    return [step for request in requests for step in (*between, request)][1:] + calls

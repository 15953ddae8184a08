"""What one event says in so many words: its stems, its identifiers and the fields of its result.

An embedding blurs exactly these, and they decide most steps: an order number that has not been looked up yet matters
more than the topic of the sentence around it.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from nextmove.conversation.events import Event
from nextmove.conversation.failures import has_failed
from nextmove.model.arrays import Floats, unit
from nextmove.model.handmade.kinds import kinds_in
from nextmove.model.words import hashed, literals, name_words, shape, stems, without_literals

SKETCH_WIDTH, LONGEST_VALUE = 128, 59

VALUE = re.compile(r"\w+(?:[-.:@]\w+)*")
_MARK = re.compile(r"\*\*|\n\n|[^\w\s]")
_TOKEN = re.compile(r"\w[\w@.-]*\w")
_NOT_A_WORD = re.compile(r"[\d@_]")
_FIELD_END = re.compile(r"[\r\n{}\[\],]")
_KEY_END = re.compile(r"""["']:|: |:$""")
_RECORD_END = re.compile(r"[{}]|\n- ")
_DIGITS, _AMOUNT = re.compile(r"\d+"), re.compile(r"\d+\.\d+")
_WRAPPING = " -\"'#\t"
_PLAIN_KEYS = ("", "id", "result")  # their meaning lies in the name of the tool that gave them

_Key = TypeVar("_Key")


class Thing(NamedTuple):
    """A thing in a result, such as an item or a file: the words of its name, and its identifiers by key."""

    label: frozenset[str]
    ids: tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class EventFacts:
    event: Event
    words: frozenset[str]
    ids: frozenset[str]
    sketch: Floats  # its words and punctuation, hashed to a short vector
    # These two are a user message's.
    literals: frozenset[tuple[str, str, str]]  # each one's kind, its value, and that as `spaced` gives it
    plain: str  # the text without its literals
    # The rest describes a call, and is empty for a message.
    fields: dict[str, frozenset[str]]  # the result's values by key
    records: tuple[Thing, ...]
    rows: tuple[dict[str, str], ...]  # the fields of each object in the result
    kinds: frozenset[str]  # of the literals in the result
    arguments: dict[str, str]  # the parameter that each value was passed as
    argument_ids: frozenset[str]
    argument_words: frozenset[str]
    failed: bool

    @cached_property
    def shapes(self) -> dict[str, str]:
        return {value: shape(value) for value in self.ids}

    @cached_property
    def ids_by_shape(self) -> dict[str, frozenset[str]]:
        return _grouped((shape, value) for value, shape in self.shapes.items())

    @cached_property
    def argument_shapes(self) -> frozenset[str]:
        return frozenset(map(shape, self.arguments))

    @cached_property
    def record_ids(self) -> dict[tuple[frozenset[str], str], frozenset[str]]:
        return _grouped(((label, key), value) for label, ids in self.records for key, value in ids)

    @cached_property
    def key_words(self) -> set[str]:
        return name_words(self.fields)

    @cached_property
    def met_words(self) -> set[str]:
        """The things that a call which worked has dealt with."""
        return set() if self.failed else self.key_words | name_words([self.event.tool, *self.arguments.values()])

    @cached_property
    def supplies(self) -> list[tuple[frozenset[str], frozenset[str]]]:
        """The values that a call which worked has given, after the words that say what they are."""
        names = {key: [key, self.event.tool] if key in _PLAIN_KEYS else [key] for key in self.fields}
        return [(frozenset(name_words(names[key])), self.fields[key]) for key in names if not self.failed]


def read_event(event: Event, has_failed: Callable[[str], bool] = has_failed) -> EventFacts:
    request, result = (event.text if event.kind == kind else "" for kind in ("user", "call"))
    words = frozenset(stems(event.text))
    rows = [*filter(None, map(_fields, _RECORD_END.split(result)))]
    return EventFacts(
        event,
        words,
        ids_in(event.text),
        _sketch(words.union(_MARK.findall(event.text))),
        frozenset((kind, value, spaced(VALUE.findall(value))) for kind, value in literals(request)),
        without_literals(request),
        _grouped(_fields(result)),
        tuple(filter(None, map(_record, rows))),
        tuple(map(dict, rows)),
        kinds_in(result),
        {value: key for key, value in _fields(event.arguments)},
        ids_in(event.arguments),
        frozenset(stems(event.arguments)),
        failed=has_failed(result),
    )


def spaced(values: Iterable[str]) -> str:
    """With a space around each word or value, so that 5 is not found in 2025-05-01."""
    return f" {' '.join(values)} "


def ids_in(text: str) -> frozenset[str]:
    return frozenset(filter(_is_id, set(_TOKEN.findall(text.lower()))))


def _is_id(value: str) -> bool:
    return len(value) > 3 and bool(_NOT_A_WORD.search(value) and _TOKEN.fullmatch(value))


def _grouped(pairs: Iterable[tuple[_Key, str]]) -> dict[_Key, frozenset[str]]:
    groups: dict[_Key, list[str]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return {key: frozenset(values) for key, values in groups.items()}


def _fields(text: str) -> list[tuple[str, str]]:
    """Keys and values from JSON, YAML or a Python repr. No parser would do, as results arrive cut off."""
    fields, key = [], ""
    for piece in _FIELD_END.split(text.lower()):
        *named, value = _KEY_END.split(piece, maxsplit=1)
        if named:  # otherwise the value is an item in the last key's list
            key = _DIGITS.sub("", named[0].strip(_WRAPPING))[:24]
        if 0 < len(value := value.strip(_WRAPPING)) <= LONGEST_VALUE:
            fields.append((key, value))
    return fields


def _record(fields: list[tuple[str, str]]) -> Thing | None:
    ids = tuple((key, value) for key, value in fields if _is_id(value) and not _AMOUNT.fullmatch(value))
    names = (stems(value) for _, value in fields if len(value) > 3 and not _NOT_A_WORD.search(value))
    label = next(filter(None, names), None)
    return Thing(frozenset(label), ids) if ids and label else None


def _sketch(terms: Iterable[str]) -> Floats:
    codes = hashed(terms)
    return unit(np.bincount(codes % SKETCH_WIDTH, 1 - 2 * (codes >> 31), SKETCH_WIDTH).astype(np.float32))

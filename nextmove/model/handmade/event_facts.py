"""What one event says in so many words: its stems, its identifiers and the fields of its result.

An embedding blurs exactly these, and they decide most steps: an order number that has not been looked up yet matters
more than the topic of the sentence around it.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nextmove.conversation.events import Event
from nextmove.conversation.failures import has_failed
from nextmove.model.arrays import Floats, unit
from nextmove.model.literals import kinds_in, literals, without_literals
from nextmove.model.words import hashed, stems

SKETCH_WIDTH = 128

_MARK = re.compile(r"\*\*|\n\n|[^\w\s]")
TOKEN = re.compile(r"\w[\w@.-]*\w")
_NOT_A_WORD = re.compile(r"[\d@_]")
_FIELD_END = re.compile(r"[\r\n{}\[\],]")
_KEY_END = re.compile(r"""["']:|: |:$""")
_RECORD_END = re.compile(r"[{}]|\n- ")
_DIGITS, _AMOUNT = re.compile(r"\d+"), re.compile(r"\d+\.\d+")
_WRAPPING = " -\"'#\t"


class Record(NamedTuple):
    """A thing in a result, such as an item or a file: the words of its name, and its identifiers by key."""

    label: frozenset[str]
    ids: tuple[tuple[str, str], ...]


class Reading(NamedTuple):
    event: Event
    words: frozenset[str]
    ids: frozenset[str]
    sketch: Floats  # its words and punctuation, hashed to a short vector
    literals: frozenset[tuple[str, str]]  # these two are a user message's
    plain: str  # the text without its literals
    # The rest describes a call, and is empty for a message.
    fields: dict[str, frozenset[str]]  # the result's values by key
    records: tuple[Record, ...]
    rows: tuple[dict[str, str], ...]  # the fields of each object in the result
    kinds: frozenset[str]  # of the literals in the result
    arguments: dict[str, str]  # the parameter that each value was passed as
    argument_ids: frozenset[str]
    argument_words: frozenset[str]
    failed: bool


def read_event(event: Event) -> Reading:
    request, result = (event.text if event.kind == kind else "" for kind in ("user", "call"))
    words = frozenset(stems(event.text))
    fields: dict[str, set[str]] = {}
    for key, value in _fields(result):
        fields.setdefault(key, set()).add(value)
    rows = [*filter(None, map(_fields, _RECORD_END.split(result)))]
    return Reading(
        event,
        words,
        _ids(event.text),
        _sketch(words.union(_MARK.findall(event.text))),
        literals(request),
        without_literals(request),
        {key: frozenset(values) for key, values in fields.items()},
        tuple(filter(None, map(_record, rows))),
        tuple(map(dict, rows)),
        kinds_in(result),
        {value: key for key, value in _fields(event.arguments)},
        _ids(event.arguments),
        frozenset(stems(event.arguments)),
        failed=has_failed(result),
    )


def _ids(text: str) -> frozenset[str]:
    return frozenset(filter(is_id, TOKEN.findall(text.lower())))


def is_id(value: str) -> bool:
    return len(value) > 3 and bool(_NOT_A_WORD.search(value) and TOKEN.fullmatch(value))


def _fields(text: str) -> list[tuple[str, str]]:
    """Keys and values from JSON, YAML or a Python repr. No parser would do, as results arrive cut off."""
    fields, key = [], ""
    for piece in _FIELD_END.split(text.lower()):
        *named, value = _KEY_END.split(piece, maxsplit=1)
        if named:  # otherwise the value is an item in the last key's list
            key = _DIGITS.sub("", named[0].strip(_WRAPPING))[:24]
        if 0 < len(value := value.strip(_WRAPPING)) < 60:
            fields.append((key, value))
    return fields


def _record(fields: list[tuple[str, str]]) -> Record | None:
    ids = tuple((key, value) for key, value in fields if is_id(value) and not _AMOUNT.fullmatch(value))
    names = (stems(value) for _, value in fields if len(value) > 3 and not _NOT_A_WORD.search(value))
    label = next(filter(None, names), None)
    return Record(frozenset(label), ids) if ids and label else None


def _sketch(terms: Iterable[str]) -> Floats:
    codes = hashed(terms)
    return unit(np.bincount(codes % SKETCH_WIDTH, 1 - 2 * (codes >> 31), SKETCH_WIDTH).astype(np.float32))

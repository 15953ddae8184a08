"""Text as words, stems, shapes and literal values. Stored weights depend on these, so they never change."""

import re
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import get_args

import numpy as np

from nextmove.conversation.events import Event, Kind
from nextmove.model.arrays import Ints

MAX_CHARACTERS, MAX_EVENTS_OF_A_KIND = 8000, 128
_LONGEST_NAME = 128
_WORD = re.compile(r"[^\W\d_]+|\?")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_DIGITS, _LETTERS = re.compile(r"\d+"), re.compile(r"[^\W\d_]+")

_OPEN, _CLOSE = "'\"\u2018\u201c", "'\"\u2019\u201d"
_QUOTED = "|".join(rf"{start}[^{end}\n]{{2,40}}{end}" for start, end in zip(_OPEN, _CLOSE, strict=True))
PATTERNS = {
    "quoted": rf"(?<![^\s(])(?:{_QUOTED})(?!\w)",
    "email": r"(?<![\w.+-])[\w.+-]+@\w[\w.-]*\w",
    "date": r"\b\d{4}-\d\d-\d\d\b",
    "time": r"\b\d\d?:\d\d\b",
    "code": r"\b(?=\w{5})[^\W\d]*\d\w*",
    "number": r"\b\d+(?:\.\d+)?\b",
    "name": r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)+|(?<=[\w,:;] )[A-Z][a-z]+",
}
KINDS = tuple(PATTERNS)
_LITERAL = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in PATTERNS.items()))
_STAND_INS = {"quoted": "'it'", "date": "a date", "email": "this email address"}


def clip(text: str, limit: int = MAX_CHARACTERS) -> str:
    """The start and the end of a long text. What was clipped is one character over the limit, so it can be told."""
    return text if len(text) <= limit else f"{text[: limit // 2]}\n{text[-limit // 2 :]}"


def touches_a_cut(text: str, start: int, end: int) -> bool:
    """Whether this span may be only part of a value, as the router or `clip` cut the text there."""
    cuts = [len(text) - 1] * text.endswith("…") + [MAX_CHARACTERS // 2] * (len(text) == MAX_CHARACTERS + 1)
    return any(start <= cut + 1 and cut <= end for cut in cuts)


def spoken(name: str) -> str:
    """A snake_case or camelCase name as words."""
    return _HUMP.sub(" ", name).replace("_", " ")


def stems(text: str) -> list[str]:
    """Crude, but alike in any language with spaces: "cancelled" and "cancellations" both become "cancel"."""
    return [(word.removesuffix("s") if len(word) > 3 else word)[:6] for word in _WORD.findall(text.lower())]


def shape(value: str) -> str:
    """What values of one kind share: "w5838674" and "w4284542" are both "a7"."""
    return _DIGITS.sub(lambda digits: str(min(len(digits[0]), 12)), _LETTERS.sub("a", value))[:12]


def hashed(terms: Iterable[str], group: str = "") -> Ints:
    listed, salts = list(terms), repeat(zlib.crc32(group.encode()))
    try:
        return np.fromiter(map(zlib.crc32, map(str.encode, listed), salts), np.int64, len(listed))
    except UnicodeEncodeError:  # a lone surrogate
        return hashed((term.encode(errors="replace").decode() for term in listed), group)


def readable(events: Sequence[Event]) -> list[Event]:
    """The events within the limits: of each kind the first and the latest, each clipped."""
    if len(events) > MAX_EVENTS_OF_A_KIND:
        places = [[place for place, event in enumerate(events) if event.kind == kind] for kind in get_args(Kind)]
        kept = {place for kind in places for place in kind[:1] + kind[1 - MAX_EVENTS_OF_A_KIND :]}
        events = [events[place] for place in sorted(kept)]
    return [
        event if max(map(len, event)) <= MAX_CHARACTERS else Event(event.kind, *map(clip, event[1:]))
        for event in events
    ]


def union(sets: Iterable[Iterable[str]]) -> set[str]:
    return set().union(*sets)


def name_words(names: Iterable[str]) -> set[str]:
    return union(_name_stems(name[:_LONGEST_NAME]) for name in set(names))


@lru_cache(4096)
def _name_stems(name: str) -> list[str]:
    return stems(spoken(name))


def literals(text: str) -> frozenset[tuple[str, str]]:
    """The literal values in a request, each in lower case, after its kind."""
    return frozenset(
        (str(match.lastgroup), match[0].strip(_OPEN + _CLOSE).lower()) for match in _LITERAL.finditer(text)
    )


def without_literals(text: str) -> str:
    """A request as the encoder reads it. Titles and dates would pull its vectors away from what it asks for."""
    if text.lstrip().startswith(("{", "[", *_OPEN)):  # what is quoted there may be all that it says
        return text
    return _LITERAL.sub(_stand_in, text)


def _stand_in(match: re.Match[str]) -> str:
    is_no_title = match.lastgroup == "quoted" and not match[0][1].isupper()  # such as a command, which says what to do
    return match[0] if is_no_title else _STAND_INS.get(str(match.lastgroup), match[0])

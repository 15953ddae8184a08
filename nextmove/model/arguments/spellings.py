"""Values that a text holds in another spelling than a tool takes: dates, numbers, spans of words, and lists."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import NamedTuple

from nextmove.conversation.events import Event
from nextmove.conversation.failures import has_failed
from nextmove.model.arguments.mentions import rough_shape
from nextmove.model.words import stems

# Not `calendar`'s, which follow the locale.
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = rf"(?P<month>{'|'.join(f'{name}|{name[:3]}' for name in _MONTHS)})\b\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b", r"(?:,? (?P<year>\d{4})\b)?"
_ISO = re.compile(r"(?<!\d)(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?!\d)")
_WRITTEN = {
    "named": re.compile(rf"\b{_MONTH} (?:the )?{_DAY}{_YEAR}", re.IGNORECASE),
    "day first, named": re.compile(rf"\b{_DAY} (?:of )?{_MONTH}{_YEAR}", re.IGNORECASE),
    "month first": re.compile(r"\b(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d{4})\b"),
    "day first": re.compile(r"\b(?P<day>\d\d?)[/.](?P<month>\d\d?)[/.](?P<year>\d{4})\b"),
}
_NUMBER = re.compile(r"(?<![\w.,])(\d{1,3}(?:,\d{3})+(?:\.\d+)?(?![\w,]\d)|\d+(?:\.\d+)?(?=[^\W\d]))")
_CLAUSE = re.compile(r"\w[\w'-]*(?: \w[\w'-]*)*")
_LEAP_YEAR = 2000
_MOST_LINES, _LONGEST_LINE = 24, 80
_LONGEST_SPAN, _MOST_WORDS, _MOST_DAYS = 3, 48, 8


class Day(NamedTuple):
    year: int | None
    month: int
    day: int
    tags: tuple[str, ...]


class Spellings(NamedTuple):
    days: list[Day]
    numbers: dict[float, tuple[str, ...]]  # each with its tags
    spans: dict[str, list[tuple[str, tuple[str, ...]]]]  # by rough shape
    lines: list[str]  # of a result that is a plain list


def read_spellings(event: Event) -> Spellings:
    if event.kind in ("reply", "aside") or (event.kind == "call" and has_failed(event.text)):
        return Spellings([], {}, {}, [])
    if event.kind != "user":
        days = [*islice(_days(event, {"iso": _ISO}), _MOST_DAYS)]
        return Spellings(days, {}, {}, _lines(event.text) if event.kind == "call" else [])
    numbers = {
        float(match[0].replace(",", "")): _around(event.text, *match.span())
        for match in islice(_NUMBER.finditer(event.text), _MOST_WORDS)
    }
    spans = defaultdict(list)
    for span, tags in dict(_spans(event.text)).items():
        spans[rough_shape(span)].append((span, tags))
    return Spellings([*islice(_days(event, {"iso": _ISO} | _WRITTEN), _MOST_DAYS)], numbers, dict(spans), [])


def _days(event: Event, patterns: dict[str, re.Pattern[str]]) -> Iterator[Day]:
    for spelling, pattern in patterns.items():
        for match in pattern.finditer(event.text):
            named = match["month"].lower()
            year, day = int(match["year"]) if match["year"] else None, int(match["day"])
            with suppress(ValueError):  # such as February 30
                month = int(named) if named.isdecimal() else [name[:3] for name in _MONTHS].index(named[:3]) + 1
                date(_LEAP_YEAR if year is None else year, month, day)
                yield Day(year, month, day, (f"day {spelling} {event.kind}", *_around(event.text, *match.span())))


def _spans(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """A few words in a row as written, and in lower case."""
    left = _MOST_WORDS
    for clause in _CLAUSE.findall(text):
        words = ["", *clause.split()[:left], ""]
        left, stemmed = left - (len(words) - 2), [[*stems(word), ""][0] for word in words]
        for start in range(1, len(words) - 1):
            for end in range(start + 1, min(start + _LONGEST_SPAN + 1, len(words))):
                span = " ".join(words[start:end])
                edges = (stemmed[start - 1], stemmed[start], stemmed[end - 1], stemmed[end])
                tags = (f"span {end - start}", *(f"span {at} {word}" for at, word in enumerate(edges)))
                if end - start > 1:
                    yield span, tags
                if span != span.lower():
                    yield span.lower(), (*tags, "lowered")


def _lines(result: str) -> list[str]:
    """Without their bullets, and the first without its title."""
    lines = [line.strip().removeprefix("- ") for line in result.splitlines() if line.strip()]
    lines[:1] = filter(None, (line.rpartition(":")[2].strip() for line in lines[:1]))
    plain = all(len(line) <= _LONGEST_LINE and ":" not in line and line[:1].isalnum() for line in lines)
    return lines if plain and len(lines) <= _MOST_LINES else []


def _around(text: str, start: int, end: int) -> tuple[str, ...]:
    before, after = ["", *stems(text[max(0, start - 24) : start])][-1], [*stems(text[end : end + 24]), ""][0]
    return f"after {before}", f"before {after}"

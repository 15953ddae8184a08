"""The values in one event that an argument could be copied from, each as it was written and with its surroundings."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from nextmove.conversation.events import Event, arguments_of
from nextmove.conversation.failures import has_failed
from nextmove.model.words import stems, touches_a_cut

_LONGEST = 80
_CONTEXT = 30  # characters on each side of a value in a message
# Whole, as a part would be an invented value: an address with its apostrophe, a number with its sign and its commas.
_TOKEN = re.compile(
    r"\w[\w.+'-]{0,63}@[\w.-]*\w|-?\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\w)|(?:[#+]|-(?=\d))?\w(?:[\w@./:+-]*\w)?"
)
_NOT_A_WORD = re.compile(r"[\d@_./]")
_PHRASE = re.compile(r"""(?<!\w)['"“‘`]([^'"”’`\n]{1,80})['"”’`](?!\w)|\b([A-ZÀ-Ý][\w-]*(?: [A-ZÀ-Ý\d][\w-]*){1,4})""")  # noqa: RUF001
# A quoted or bare piece of JSON, YAML or a Python repr, perhaps a key; or the edge of a record. Results arrive cut off.
_PIECE = re.compile(
    r"""(?:"(?P<double>(?:[^"\\\n]|\\.)*)"?|(?<!\w)'(?P<single>[^'\n]*)'?|(?P<edge>[{}]|^- (?=\w+:))"""
    r"""|(?P<bare>[^\s"'{}\[\],:](?<!-(?= ))(?:[^\n"{}\[\],:]|:(?=\S))*))(?P<colon>:)?""",
    re.MULTILINE,
)
_DIGITS = re.compile(r"\d+")


class Mention(NamedTuple):
    value: str
    key: str  # empty in a message
    tags: tuple[str, ...]
    label: frozenset[str] = frozenset()  # the words that name its record
    beside: frozenset[str] = frozenset()  # the other values of its record, or the next words of its message


class Values(NamedTuple):
    event: Event
    by_shape: dict[str, list[Mention]]  # each in written order
    words: frozenset[str]
    lowered: str
    passed: dict[str, Any]  # a call's arguments
    failed: bool


def read_values(event: Event) -> Values:
    failed = event.kind == "call" and has_failed(event.text)
    # What the assistant wrote may be invented, and an error tends to quote it, so neither is a source.
    if event.kind == "call":
        mentions = [] if failed else [*_in_result(event)]
    else:
        mentions = [*_in_message(event)] if event.kind in ("user", "system") else []
    by_shape = defaultdict(list)
    for mention in mentions:
        by_shape[rough_shape(mention.value)].append(mention)
    words = frozenset(stems(event.text) if event.kind != "call" else ())
    return Values(event, dict(by_shape), words, event.text.lower(), arguments_of(event) or {}, failed)


def rough_shape(value: str) -> str:
    """What all values of one parameter tend to share, so that only those of its shapes need be scored."""
    if "@" in value:
        return "@"
    if value.isdecimal():
        return "9" * (1 if len(value) < 5 else 2 if len(value) < 8 else 3)
    marks = "".join([mark for mark in " #./:_" if mark in value])
    letters = "A" if value.isupper() else "a" if value.islower() else "Aa" if value.lower() != value else ""
    return f"{letters}{'9' * bool(_DIGITS.search(value))}{marks}"


def _in_message(event: Event) -> Iterator[Mention]:
    text = event.text
    spans = {match.span(): "token" for match in _TOKEN.finditer(text)}
    if event.kind == "system":  # a long prompt's ordinary words would crowd out the user's
        spans = {span: kind for span, kind in spans.items() if _NOT_A_WORD.search(text, *span)}
    spans |= {match.span(match.lastindex or 0): "quoted" if match[1] else "name" for match in _PHRASE.finditer(text)}
    for (start, end), kind in sorted(spans.items()):
        if end - start <= _LONGEST and not touches_a_cut(text, start, end):
            left, right = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
            before, after = ["", "", *stems(left)][-2:], [*stems(right), ""][0]
            tags = (f"{event.kind} {kind}", f"after {before[1]}", f"soon after {before[0]}", f"before {after}")
            edges = (f"left {_edge(left.rstrip(' ').rpartition(' ')[2], -1)}", f"right {_edge(right.lstrip(' '), 0)}")
            yield Mention(text[start:end], "", tags + edges, beside=frozenset(_TOKEN.findall(left)[-1:]))


def _edge(neighbour: str, side: int) -> str:
    """A neighbouring word's case, or the punctuation in between."""
    if not neighbour[:1] or not neighbour[side].isalnum():
        return neighbour and neighbour[side]
    return "9" if neighbour[0].isdigit() else "A" if neighbour[0].isupper() else "a"


def _in_result(call: Event) -> Iterator[Mention]:
    pieces, records = _pieces(call.text)
    about = [(_label(record), frozenset(value for value in record if len(value) > 2)) for record in records]
    for key, value, record in pieces:
        name = _DIGITS.sub("", key.lower())[:24]
        label, beside = about[record]
        tags = (f"key {name}", f"{call.tool} {name}")
        if len(value) <= _LONGEST:
            yield Mention(value, name, tags, label or frozenset(stems(key)), beside)
        if " " in value:
            for token in filter(_NOT_A_WORD.search, _TOKEN.findall(value)):
                yield Mention(token, name, (f"within {name}", f"within {call.tool}"), label, beside)


def _pieces(text: str) -> tuple[list[tuple[str, str, int]], list[list[str]]]:
    """Each value with its key and the number of its record, and each record's values."""
    pieces, key = [], ""
    records: list[list[str]] = [[]]
    within = [0]
    for match in _PIECE.finditer(text):
        if match["edge"] == "}":
            within = within[:-1] or [0]
        elif match["edge"]:
            within = [*(within[-8:] if match["edge"] == "{" else []), len(records)]
            records.append([])
        elif value := _unescaped(match["double"]) or match["single"] or (match["bare"] or "").strip():
            if match["colon"]:
                key = value
            elif not touches_a_cut(text, *match.span()):
                pieces.append((key, value, within[-1]))
                records[within[-1]].append(value)
    return pieces, records


def _unescaped(text: str | None) -> str | None:
    with suppress(ValueError):
        return json.loads(f'"{text}"') if text and "\\" in text else text
    return text


def _label(record: list[str]) -> frozenset[str]:
    names = (stems(value) for value in record if 3 < len(value) <= _LONGEST and not _NOT_A_WORD.search(value))
    return frozenset(next(filter(None, names), ()))

"""A conversation with stand-ins for its personal data."""

import json
import os
import re
import secrets
from collections.abc import Container, Iterable
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from nextmove.conversation.events import Event
from nextmove.conversation.json_values import parse_json, unpacked
from nextmove.data.redaction.clues import Secret, secrets_in, secrets_returned, secrets_said
from nextmove.data.redaction.shapes import SHAPED, other_street, replaced
from nextmove.data.redaction.stand_ins import with_other_digits, with_other_letters
from nextmove.errors import NextmoveError

Known = frozenset[Secret]

_KEY_BYTES = 32
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|(?<![\d.])\d{4,19}(?![\d.eE])')
_TOKEN = re.compile(r"(?P<word>[^\W\d_]+)|(?<![\w.])(?P<digits>\d{1,19}(?:[ ()-]{1,2}\d{1,19}){0,5})(?!\w|\.\d)")
_SHORT = 4  # a name of so few letters, such as Will, may be an ordinary word


class Redactor:
    """The same key gives the same stand-ins, in any process."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    @classmethod
    def with_key_file(cls, path: Path) -> "Redactor":
        """The file is made if there is none. Only its owner can read it."""
        try:
            if not path.exists():
                _make_key(path)
            key = bytes.fromhex(path.read_text(encoding="ascii"))
        except (OSError, ValueError) as error:
            raise NextmoveError(f"{path}: cannot use the redaction key ({error}). Restore or remove it.") from None
        if len(key) < _KEY_BYTES:
            raise NextmoveError(f"{path}: the redaction key is cut short. Restore or remove it.")
        return cls(key)

    def text(self, text: str) -> str:
        return _redacted(self._key, text, secrets_in(text))

    def events(self, events: Iterable[Event], joined: Container[int] = (), whole: bool = False) -> tuple[Event, ...]:
        """What an event shows to be personal is replaced from there on, so a longer state starts as the shorter did.

        The arguments of `joined` calls go by what was known when their turn began. With `whole`, all that the
        conversation shows is replaced throughout.
        """
        events, known, question = tuple(events), Known(), ""
        stages: list[tuple[Known, Known]] = []  # for each event: what is known at its arguments, and at its text
        for position, event in enumerate(events):
            given = _grown(stages[-1][0] if position in joined else known, secrets_in(event.arguments))
            known = _grown(_grown(known, given), secrets_in(event.text))
            known = _grown(known, secrets_said(event.text, question)) if event.kind == "user" else known
            known = _grown(known, secrets_returned(event.tool, event.text)) if event.kind == "call" else known
            question = event.text if event.kind == "reply" else question
            stages.append((given, known))
        return tuple(
            Event(kind, _redacted(self._key, text, after), tool, _redacted(self._key, arguments, given))
            for (kind, text, tool, arguments), (given, after) in zip(
                events, [(known, known)] * len(events) if whole else stages, strict=True
            )
        )


def _make_key(path: Path) -> None:
    """By a link, so that of two processes one wins, and neither reads half a key."""
    with NamedTemporaryFile("w", dir=path.parent, prefix=f".{path.name}.", encoding="ascii") as draft:
        print(secrets.token_hex(_KEY_BYTES), file=draft, flush=True)
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return


def _grown(known: Known, more: Known) -> Known:
    return known if more is known or more <= known else known | more


@lru_cache(8192)
def _redacted(key: bytes, text: str, known: Known) -> str:
    """JSON is changed a value at a time, so that its escapes and its layout stay as they were."""
    if unpacked(text) is text:
        return _in_prose(key, text, known)

    def token(found: re.Match[str]) -> str:
        if not found[1]:
            return _in_prose(key, found[0], known).lstrip("0").rjust(len(found[0]), "1")
        value = parse_json(found[1])
        is_field = found[2] and not re.search(r"[\d@ ]", value)  # other keys are ids
        other = value if is_field else _redacted.__wrapped__(key, value, known)
        return found[0] if other == value else json.dumps(other, ensure_ascii=found[1].isascii()) + (found[2] or "")

    return _JSON_TOKEN.sub(token, text)


def _in_prose(key: bytes, text: str, known: Known) -> str:
    """Each stretch is replaced once: by its shape, else as a known address, else a word or a number at a time."""
    parts, end = [], 0
    for found in SHAPED.finditer(text):
        other = replaced(key, found)
        if other != found[0]:
            parts += [_by_clues(key, text[end : found.start()], known), other]
            end = found.end()
    return "".join([*parts, _by_clues(key, text[end:], known)])


def _by_clues(key: bytes, text: str, known: Known) -> str:
    for street in _streets(known):
        if street in text:
            return other_street(key, street).join(_by_clues(key, part, known) for part in text.split(street))

    def number(digits: str) -> str:
        return with_other_digits(key, digits) if Secret("number", re.sub(r"\D", "", digits)) in known else digits

    def token(found: re.Match[str]) -> str:
        if digits := found["digits"]:
            other = number(digits)
            return other if other != digits else re.sub(r"\d+", lambda part: number(part[0]), digits)
        word = found[0]
        if Secret("name", word.lower()) not in known:
            return word
        return word if _may_be_ordinary(found, known) else with_other_letters(key, word)

    return _TOKEN.sub(token, text) if known else text


def _may_be_ordinary(word: re.Match[str], known: Known) -> bool:
    """A short word in lower case, within a sentence, with no other name beside it."""
    before, after = word.string[max(0, word.start() - 32) : word.start()], word.string[word.end() : word.end() + 32]
    if len(word[0]) > _SHORT or not word[0].islower() or not (before.endswith(" ") and after.startswith(" ")):
        return False
    beside = (*before.split()[-1:], *after.split()[:1])
    return not any(Secret("name", each.strip(".,!?").lower()) in known for each in beside)


@lru_cache(256)
def _streets(known: Known) -> list[str]:
    return sorted((text for kind, text in known if kind == "street"), key=lambda text: (-len(text), text))

"""Generation 1's judgments of wording. Stored weights depend on these lists, so they never change."""

import re
from collections.abc import Mapping, Set
from typing import Any

from nextmove.conversation.failures import has_failed
from nextmove.model.arrays import Floats
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.handmade.columns import ACTS, TOOL_KINDS, Facts, named
from nextmove.model.handmade.history import History
from nextmove.model.handmade.kinds import kind_taken
from nextmove.model.handmade.lexicon import LOCATOR, Lexicon, Sort
from nextmove.model.words import name_words, spoken, stems

_HANDLE = re.compile(r"(.*?) ?\b(?:ids?|uuid|ref|reference|key|token)")
# What a tool that training never saw may be. Its name lies near one of these.
_KINDS = ("get details", "search, find", "list all", "create, add", "update, modify", "delete, cancel", "send")

_SMALL = frozenset(
    stems(
        "a an the of for to in on at and or by with from as is are be was it its this that these you your i me my we "
        "can could would will do does have has please what which how want need like if not all any about ?"
    )
)
_READING = frozenset(
    stems(
        "get list search find read fetch query check look lookup locate show view retrieve info details history "
        "calculate compute describe count recent latest"
    )
)
_HANDLES = frozenset({"id", "ids", "uuid", "ref", "refere", "key", "token", "code", "number"})
_FREE = frozenset(
    stems("query keyword term search body message text content summary subject title description note expression")
)
_LOCATORS = frozenset({"url", "uri", "link", "path", "filena"})
_ACTS = ("Yes, please go ahead.", "Thank you, that is all. Goodbye!", "Transfer me to a human agent.", "No, don't.")
_CONFIRM = stems("confirm")[0]
_VAGUE = frozenset(stems("specific particular certain some given that this my our it there"))
_AGREEING = frozenset(stems("yes yeah yep confirm proceed ahead correct sim"))
_NUMBER = re.compile(r"\d[\d,.]*|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|twenty|hundred)\b")
_SPOKEN = {
    "date": re.compile(
        r"\b(?:jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d|\d(?:st|nd|rd|th)\b|\bmay \d|\d/\d"
        r"|\b(?:to|mon|tues|wednes|thurs|fri|satur|sun|yester)day|tomorrow|\b(?:next|last|this) (?:week|month|year)"
    ),
    "time": re.compile(r"\d ?[ap]\.?m\b|\bnoon\b|o'clock"),
}


def _handle(parameter: str) -> list[str]:
    match = _HANDLE.fullmatch(spoken(parameter).lower())
    return stems(match[1])[-1:] if match else []


HANDMADE = Lexicon(has_failed, _handle, kind_taken, dict(zip(TOOL_KINDS, _KINDS, strict=True)))


class ListedJudgments:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def telling(self, words: Set[str]) -> Set[str]:
        return words - _SMALL

    def reads(self, tool: str) -> bool:
        return not _READING.isdisjoint(name_words([tool]))

    def sort(self, parameter: str, schema: Mapping[str, Any]) -> Sort:
        words = frozenset(name_words([parameter]))
        is_handle = not words.isdisjoint(_HANDLES)
        kind = kind_taken(spoken(parameter), schema) or (LOCATOR if words & _LOCATORS else None)
        return Sort(words - _HANDLES - {"name"}, is_handle, not is_handle and not words.isdisjoint(_FREE), kind)

    def tone(self, history: History, request: Floats) -> Facts:
        return {
            "careful": any(_CONFIRM in message.words for message in history.system),
            "said confirm": _CONFIRM in history.last_said.words,
            "agreed": bool(history.proposal) and not _AGREEING.isdisjoint(history.request.words),
            "vague": not _VAGUE.isdisjoint(history.request.words),
            **named(ACTS, self._encoder.embed(_ACTS) @ request),
        }

    def spoken(self, history: History) -> tuple[set[str], int]:
        text = history.asked.text
        return {kind for kind, pattern in _SPOKEN.items() if text.has(pattern)}, len(text.findall(_NUMBER))

    def nearness(self, parameters: Floats, tokens: Floats) -> Floats:
        nearest: Floats = (parameters @ tokens.T).max(1)
        return nearest

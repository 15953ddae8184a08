"""Whether a tool could be called now: the signs that the state holds a value for each parameter that it requires."""

import re
from collections import defaultdict
from collections.abc import Sequence, Set

import numpy as np

from nextmove.model.arrays import Floats
from nextmove.model.handmade.history import History
from nextmove.model.handmade.parameters import LOCATOR, Parameter
from nextmove.model.words import name_words, shape, union

_SIGNS, _SORTS = 12, 4
_PLAIN_KEYS = ("", "id", "result")  # their meaning lies in the name of the tool that gave them
_RECENT_CALLS = 32
_LOCATOR = re.compile(r"(?<![\w@.-])[\w-]+(?:\.[\w-]+)*\.[a-z]{2,4}\b(?!@)")
# Values as people say them. The literals cover only those that are written as a tool would take them.
_NUMBER = re.compile(r"\d[\d,.]*|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|twenty|hundred)\b")
_SPOKEN = {
    "date": r"\b(?:jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d|\d(?:st|nd|rd|th)\b|\bmay \d|\d/\d"
    r"|\b(?:to|mon|tues|wednes|thurs|fri|satur|sun|yester)day|tomorrow|\b(?:next|last|this) (?:week|month|year)",
    "time": r"\d ?[ap]\.?m\b|\bnoon\b|o'clock",
    "number": _NUMBER.pattern,
}


class Supply:
    """The values at hand in one state."""

    NEW = 5  # the fact that is the share of the parameters with a value that the tool has not had yet

    def __init__(self, history: History) -> None:
        self._h = h = history
        self._by_word: dict[str, list[tuple[set[str], frozenset[str]]]] = defaultdict(list)
        for call in h.calls[-_RECENT_CALLS:]:
            for key, values in {} if call.failed else call.fields.items():
                words = name_words([key, call.event.tool] if key in _PLAIN_KEYS else [key])
                for word in words:
                    self._by_word[word].append((words, values))
        self._passed = union(call.arguments.values() for call in h.calls if not call.failed)
        self._user_ids = union(request.ids for request in h.requests)
        self._by_shape: dict[str, set[str]] = defaultdict(set)
        for value in self._user_ids | h.result_ids:
            self._by_shape[shape(value)].add(value)
        self._locators = {*_LOCATOR.findall(f"{h.request_text} {h.last_call.event.text.lower()}")}
        also = {LOCATOR} if self._locators else set()
        also |= {kind for kind, pattern in _SPOKEN.items() if re.search(pattern, h.request_text)}
        self._kinds, self._ever = {kind for kind, _ in h.request.literals} | also, {*+h.given} | also
        self._numbers = len(_NUMBER.findall(h.request_text))
        self._asked = set() if len(h.requests) < 2 or h.after_call else h.last_said.words
        self._newest = h.last_call.ids if h.after_call else h.request.ids

    def facts(self, name: str, parameters: Sequence[Parameter], nearness: Floats) -> tuple[list[float], list[float]]:
        """A tool's facts, of which the first is the chance that all is known, and that chance for each parameter.

        `nearness` is each parameter's to some token of a request.
        """
        if not parameters:
            return [1, 1, *[0] * (2 * _SIGNS + _SORTS + 4)], []
        given = union(call.arguments for call in self._h.calls_of.get(name, ()))
        rows = [self._signs(parameter, given) for parameter in parameters]
        known = [row[0] for row in rows]
        lacking = [0.0] * _SORTS
        for parameter, chance in zip(parameters, known, strict=True):
            lacking[0 if parameter.is_handle else 1 if parameter.kind else 2 if parameter.values else 3] += 1 - chance
        columns = [*zip(*rows, strict=True)]
        return [
            min(known),
            0,
            *(sum(column) / len(rows) for column in columns),
            *map(max, columns),
            *np.log1p(lacking),
            nearness.min(),
            nearness.mean(),
            np.log1p(max(0, sum(parameter.kind == "number" for parameter in parameters) - self._numbers)),
            np.tanh((self._h.unpassed.total() - len(parameters)) / 2),
        ], known

    def _signs(self, parameter: Parameter, given: set[str]) -> list[float]:
        """`given` has the values that this tool has had already."""
        h, thing = self._h, parameter.thing or parameter.words
        listed = self._by_word.get(min(thing, default=""), ())
        fields = union(values for words, values in listed if thing <= words)
        alike = union(self._by_shape.get(looks, ()) for looks in parameter.shapes)
        at_hand = fields | alike | (self._locators if parameter.kind == LOCATOR else set())
        passed = parameter.name in self._passed
        named, ever_named, asked = (_share(thing, words) for words in (h.request.words, h.request_words, self._asked))
        chosen = max((_share(value, h.request_words) for value in parameter.values), default=0)
        has_kind = parameter.kind in self._ever
        if parameter.is_handle:
            spoken_of = bool(self._user_ids or h.given["number"]) * (0.4 + 0.5 * max(ever_named, asked))
        elif parameter.kind or parameter.values:
            spoken_of = max(0.9 * has_kind, chosen, 0.3 * ever_named, 0.7 * asked)
        elif parameter.is_free:
            spoken_of = 0.95
        else:
            spoken_of = 0.35 + max(0.35 * bool(h.given["name"] or h.given["quoted"]), 0.5 * asked)
        return [
            max(bool(at_hand), passed, spoken_of * (0.5 if parameter.shapes and parameter.is_handle else 1)),
            bool(fields),
            bool(alike),
            bool(at_hand - given),
            bool(at_hand - h.used),
            not self._newest.isdisjoint(at_hand - given),
            passed,
            named,
            ever_named,
            asked,
            chosen,
            parameter.is_free
            or parameter.kind in self._kinds
            or (parameter.is_handle and bool(h.request.ids - h.used_ids)),
        ]


def _share(words: frozenset[str], among: Set[str]) -> float:
    return len(words & among) / max(len(words), 1)

"""Whether a tool could be called now: the signs that the state holds a value for each parameter that it requires."""

import re
from collections import defaultdict
from collections.abc import Sequence, Set
from itertools import chain

import numpy as np

from nextmove.model.arrays import Floats
from nextmove.model.handmade.columns import READINESS
from nextmove.model.handmade.history import History
from nextmove.model.handmade.lexicon import LOCATOR, Judgments
from nextmove.model.handmade.parameters import Requirement
from nextmove.model.words import union

_SORTS = 4
_RECENT_CALLS = 32
LOCATOR_PATTERN = re.compile(r"(?<![\w@.-])[\w-]+(?:\.[\w-]+)*\.[a-z]{2,4}\b(?!@)")


class Supply:
    """The values at hand in one state."""

    def __init__(self, history: History, judgments: Judgments) -> None:
        self._h = h = history
        self._supplies: dict[frozenset[str], list[frozenset[str]]] = defaultdict(list)
        for call in h.calls[-_RECENT_CALLS:]:
            for words, values in call.supplies:
                self._supplies[words].append(values)
        self._fields: dict[frozenset[str], set[str]] = {}
        self._alike: dict[str, set[str]] = {}
        self._locators = {
            *h.asked.text.findall(LOCATOR_PATTERN),
            *LOCATOR_PATTERN.findall(h.last_call.event.text.lower()),
        }
        also, self._numbers = judgments.spoken(h)
        also |= {kind for kind, found in ((LOCATOR, self._locators), ("number", self._numbers)) if found}
        self._kinds, self._ever = {kind for kind, *_ in h.request.literals} | also, {*+h.given} | also
        self._asked = set() if len(h.requests) < 2 or h.after_call else h.last_said.words
        self._newest = h.last_call.ids if h.after_call else h.request.ids

    def facts(self, name: str, parameters: Sequence[Requirement], nearness: Floats) -> tuple[list[float], list[float]]:
        """A tool's READINESS, and the chance that each parameter is known.

        `nearness` is each parameter's to some token of a request.
        """
        if not parameters:
            return [1, 1, *[0] * (len(READINESS) - 2)], []
        given = self._h.called.used_by.get(name, frozenset[str]())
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

    def _signs(self, parameter: Requirement, given: Set[str]) -> list[float]:
        """Its SIGNS. `given` has the values that this tool has had already."""
        h, thing = self._h, parameter.thing or parameter.words
        if thing not in self._fields:
            lists = (values for words, values in self._supplies.items() if thing and thing <= words)
            self._fields[thing] = union(chain.from_iterable(lists))
        for looks in parameter.shapes.difference(self._alike):
            self._alike[looks] = union(each.ids_by_shape.get(looks, ()) for each in (*h.requests, *h.calls))
        fields, alike = self._fields[thing], union(self._alike[looks] for looks in parameter.shapes)
        at_hand = fields | alike | (self._locators if parameter.kind == LOCATOR else set())
        passed = parameter.name in h.called.parameters
        named, ever_named, asked = (_share(thing, words) for words in (h.request.words, h.asked.words, self._asked))
        chosen = max((_share(value, h.asked.words) for value in parameter.values), default=0)
        has_kind = parameter.kind in self._ever
        if parameter.is_handle:
            spoken_of = bool(h.asked.ids or h.given["number"]) * (0.4 + 0.5 * max(ever_named, asked))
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
            not at_hand <= given,
            not at_hand <= h.called.used,
            not self._newest & at_hand <= given,
            passed,
            named,
            ever_named,
            asked,
            chosen,
            parameter.is_free
            or parameter.kind in self._kinds
            or (parameter.is_handle and bool(h.request.ids - h.called.used_ids)),
        ]


def _share(words: frozenset[str], among: Set[str]) -> float:
    return len(words & among) / max(len(words), 1)

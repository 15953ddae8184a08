"""Generation 2's judgments for a base model's facts. Each is learned from what agents did in the public logs."""

import re
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from nextmove.model.arrays import Floats, Ints, places_in, softmax
from nextmove.model.handmade.columns import Facts
from nextmove.model.handmade.history import History
from nextmove.model.handmade.lexicon import LOCATOR, Sort
from nextmove.model.textual.lexicon import STRUCTURAL
from nextmove.model.words import clip, hashed, spoken, stems

COMMON, FINDER = "common", "finder"
READS, SORT, CAREFUL, SAID_CONFIRM, AGREED = PROBES = ("reads", "sort", "careful", "said confirm", "agreed")
SORTS = ("other", "handle", "free", "date", "time", "email", LOCATOR)

_NUMBER = re.compile(r"\d[\d,.]*")
_LONGEST_NAME = 128

Array = Any  # a numpy array or a torch tensor


class Probe(NamedTuple):
    """A logistic regression over hashed terms."""

    vocabulary: Ints  # sorted
    weights: Floats  # [terms + 1, classes]: the last row is the intercept

    def __call__(self, terms: Iterable[str]) -> Floats:
        rows, known = places_in(self.vocabulary, np.sort(hashed(terms)))
        return softmax(self.weights[rows[known]].sum(0) + self.weights[-1]).astype(np.float32)


def name_terms(name: str) -> set[str]:
    words = stems(spoken(clip(name, _LONGEST_NAME)))
    return {*words, f"first {words[:1]}", f"last {words[-1:]}"}


def parameter_terms(name: str, schema: Mapping[str, Any]) -> set[str]:
    return name_terms(name) | {f"type {schema.get('type')}"}


def value_logits(w: Mapping[str, Array], parameters: Array, tokens: Array) -> Array:
    """[..., parameters, tokens]: the odds that a token is that parameter's value, against there being none."""
    sought = parameters @ w["parameters"] @ w["tokens"] + parameters * w["likeness"] + w["any"]
    return sought @ tokens.swapaxes(-1, -2) - parameters @ w["absent"] - w["bias"]


class LearnedJudgments:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._probes = {name: Probe(*(weights[f"{name}.{part}"] for part in Probe._fields)) for name in PROBES}
        self._common = frozenset(weights[COMMON].tolist())
        self._finder = {key.partition(".")[2]: value for key, value in weights.items() if key.startswith(FINDER)}

    def telling(self, words: Set[str]) -> Set[str]:
        return {word for word, code in zip(words, hashed(words).tolist(), strict=True) if code not in self._common}

    def reads(self, tool: str) -> bool:
        return bool(self._probes[READS](name_terms(tool)).argmax())

    def sort(self, parameter: str, schema: Mapping[str, Any]) -> Sort:
        sort, words = SORTS[self._probes[SORT](parameter_terms(parameter, schema)).argmax()], stems(spoken(parameter))
        kind = STRUCTURAL.kind_taken(parameter, schema) or (sort if sort in SORTS[3:] else None)
        return Sort(frozenset(words[:-1] if sort == "handle" else words), sort == "handle", sort == "free", kind)

    def tone(self, history: History, request: Floats) -> Facts:
        texts = tone_terms(history)
        return {name: float(self._probes[name](texts[name])[1]) if texts[name] else 0 for name in texts}

    def spoken(self, history: History) -> tuple[set[str], int]:
        """Values in words are left to `nearness`."""
        return set(), len(history.asked.text.findall(_NUMBER))

    def nearness(self, parameters: Floats, tokens: Floats) -> Floats:
        odds = np.logaddexp.reduce(value_logits(self._finder, parameters, tokens), 1)
        return np.asarray(np.tanh(odds / 4), np.float32)


def tone_terms(history: History) -> dict[str, Set[str]]:
    return {
        CAREFUL: history.system[0].words if history.system else set(),
        SAID_CONFIRM: {*history.said_tail},
        AGREED: history.request.words if history.proposal else set(),
    }

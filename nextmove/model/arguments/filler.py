"""A tool's arguments, filled one after another with the likeliest of the values on offer.

The scorer is a logistic regression over hashed features, with one member for each fold, like the head.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from nextmove.conversation.events import Event, Tool, arguments_of
from nextmove.conversation.schemas import properties_of, required_by
from nextmove.model.arguments.facts import Proposal, Special, View
from nextmove.model.arguments.mentions import Values, read_values
from nextmove.model.arguments.parameters import Habits, Slot, parameters_of
from nextmove.model.arguments.spellings import Spellings, read_spellings
from nextmove.model.arguments.wider import WiderView, window
from nextmove.model.arrays import Floats, Ints, places_in, softmax
from nextmove.model.cache import Cache
from nextmove.model.words import hashed, readable

_CACHE_BYTES = 16 << 20
_RIVAL = 0.1  # how likely another value must be, beside one that would repeat a read, to take its place


class Filling(NamedTuple):
    values: dict[str, Any]
    shares: dict[str, float]  # the probability of each argument's value, or of its absence
    trained: bool = False  # the logs held calls of this tool

    @property
    def probability(self) -> float:
        return prod(self.shares.values())


class FillerWeights(NamedTuple):
    habits: Habits
    features: Ints  # [features], sorted
    weights: Floats  # [features, members]

    def save(self, file: Path) -> None:
        usage = np.frombuffer(json.dumps(self.habits).encode(), np.uint8)
        save_file({"usage": usage, "features": self.features, "weights": np.ascontiguousarray(self.weights)}, file)

    @classmethod
    def load(cls, file: Path) -> "FillerWeights":
        stored = load_file(file)
        habits = Habits(*json.loads(stored["usage"].tobytes()))
        forms = {name: [(kind, looks) for kind, looks in each] for name, each in habits.forms.items()}
        return cls(habits._replace(forms=forms), stored["features"], stored["weights"])


class Choices:
    """The one path from a state to each argument's offers, for training and for the gate."""

    def __init__(self, habits: Habits) -> None:
        self._habits = habits
        self._readings = Cache(_read_values, _size_of_values, _CACHE_BYTES)
        self._spellings = Cache(_read_spellings, _size_of_spellings, _CACHE_BYTES // 2)

    def of(
        self, events: Sequence[Event], tool: Tool, chosen: Mapping[str, Any]
    ) -> Iterator[tuple[Slot, list[Proposal]]]:
        """The caller adds to `chosen` as it goes."""
        if parameters := [*parameters_of(tool, self._habits)]:
            view = self._view(events, tool.name)
        for parameter in parameters:
            yield parameter, view.offers(parameter, chosen)

    def _view(self, events: Sequence[Event], tool: str) -> View:
        if self._habits.values is None:
            return View(self._readings.get(readable(events)), tool)
        events = readable(window(events))
        return WiderView(self._readings.get(events), self._spellings.get(events), tool)


class _Pick(NamedTuple):
    parameter: Slot
    value: Any
    share: float


class Filler:
    """Scores by the mean of the members, or by one alone. A write gets only values that were copied."""

    def __init__(self, weights: FillerWeights, member: int | None = None) -> None:
        self._habits, self._features, self._choices = weights.habits, weights.features, Choices(weights.habits)
        self._weights = weights.weights.mean(1) if member is None else weights.weights[:, member]

    def __call__(self, events: Sequence[Event], tool: Tool) -> Filling | None:
        """None where nothing says what arguments the tool takes."""
        trained = tool.name in self._habits.parameters
        if not (tool.parameters or trained):
            return None
        chosen: dict[str, Any] = {}
        ranks = []
        for parameter, offers in self._choices.of(events, tool, chosen):
            shares = softmax(self._logits(tool, parameter.name, offers))
            shares[[each.value is Special.ELSEWHERE or not (each.copied or tool.read_only) for each in offers]] = 0
            best = np.argsort(-shares, kind="stable")[:3]
            ranks.append([_Pick(parameter, offers[at].value, float(shares[at])) for at in best])
            if not isinstance(value := ranks[-1][0].value, Special):
                chosen[parameter.name] = value
        filling = _filling([picks[0] for picks in ranks], tool, trained)
        if self._habits.values is None or not tool.read_only:
            return filling
        made = [arguments_of(event) for event in window(events) if event.tool == tool.name]
        if filling.values not in made:
            return filling
        others = (
            _filling([pick if picks is each else each[0] for each in ranks], tool, trained)
            for picks in ranks
            for pick in picks[1:]
            if pick.share > _RIVAL * picks[0].share
        )
        return max((it for it in others if it.values not in made), key=lambda it: it.probability, default=filling)

    def _logits(self, tool: Tool, name: str, offers: list[Proposal]) -> Floats:
        codes, owners = encoded(tool.name, name, offers)
        rows, known = places_in(self._features, codes)
        return np.bincount(owners[known], self._weights[rows[known]], len(offers)).astype(np.float32)


def fill_nothing(_: Sequence[Event], tool: Tool) -> Filling | None:
    """For a model that has seen no arguments. It can still call a tool that takes none."""
    return Filling({}, {}) if tool.parameters and not properties_of(tool) else None


def encoded(tool: str, name: str, offers: Sequence[Proposal]) -> tuple[Ints, Ints]:
    """Features and the offer of each. Each counts for any argument, for this name, and for this tool's."""
    codes = hashed(feature for offer in offers for feature in offer.features)
    owners = np.repeat(np.arange(len(offers)), [len(offer.features) for offer in offers])
    scopes = hashed(["", name, f"{tool} {name}"]) >> 1 << 32
    return (scopes[:, None] | codes).ravel(), np.tile(owners, len(scopes))


def _filling(picks: Sequence[_Pick], tool: Tool, trained: bool) -> Filling:
    filling = Filling({}, {}, trained)
    for parameter, value, share in picks:
        name, within = parameter.name, parameter.within
        filling.shares[within or name] = filling.shares.get(within, 1.0) * share
        if within and within in required_by(tool):
            filling.values.setdefault(within, {})
        if not isinstance(value, Special):
            (filling.values.setdefault(within, {}) if within else filling.values)[name] = value
    return filling


def _read_values(events: list[Event]) -> list[Values]:
    return [*map(read_values, events)]


def _read_spellings(events: list[Event]) -> list[Spellings]:
    return [*map(read_spellings, events)]


def _size_of_values(event: Event, values: Values) -> int:
    return 1000 + 3 * sum(map(len, event)) + 500 * sum(map(len, values.by_shape.values()))


def _size_of_spellings(event: Event, spellings: Spellings) -> int:
    return (
        500
        + sum(map(len, event))
        + 500 * sum(map(len, [spellings.days, spellings.numbers, spellings.lines, *spellings.spans.values()]))
    )

"""A tool's arguments, filled one after another with the likeliest of the values that the state or the schema holds.

The scorer is a logistic regression over hashed features, with one member for each fold, like the head.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.schemas import closed_values, properties_of, required_by
from nextmove.model.arguments.facts import Candidate, Form, Scene, Special
from nextmove.model.arguments.mentions import Values, read_values
from nextmove.model.arrays import Floats, Ints, softmax
from nextmove.model.cache import Cache
from nextmove.model.words import hashed, readable

_CACHE_BYTES = 16 << 20


class Filling(NamedTuple):
    values: dict[str, Any]
    shares: dict[str, float]  # the probability of each argument's value, or of its absence
    trained: bool = False  # the logs held calls of this tool

    @property
    def probability(self) -> float:
        return prod(self.shares.values())


class Usage(NamedTuple):
    """What the logs show of the arguments. It holds no value, only their forms."""

    parameters: dict[str, list[str]]  # by tool
    forms: dict[str, list[Form]]  # by parameter


class Weights(NamedTuple):
    usage: Usage
    features: Ints  # [features], sorted
    weights: Floats  # [features, members]

    def save(self, file: Path) -> None:
        usage = np.frombuffer(json.dumps(self.usage).encode(), np.uint8)
        save_file({"usage": usage, "features": self.features, "weights": np.ascontiguousarray(self.weights)}, file)

    @classmethod
    def load(cls, file: Path) -> "Weights":
        stored = load_file(file)
        parameters, forms = json.loads(stored["usage"].tobytes())
        usage = Usage(parameters, {name: [(kind, looks) for kind, looks in each] for name, each in forms.items()})
        return cls(usage, stored["features"], stored["weights"])


class Choices:
    """The one path from a state to each argument's candidates, for training and for the gate."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._readings = Cache(_read_all, _size, _CACHE_BYTES)

    def of(
        self, events: Sequence[Event], tool: Tool, chosen: Mapping[str, Any]
    ) -> Iterator[tuple[str, list[Candidate]]]:
        """Each parameter with its candidates. The caller adds to `chosen` as it goes."""
        schemas = properties_of(tool)
        if names := [*dict.fromkeys([*schemas, *self._usage.parameters.get(tool.name, ())])]:
            scene = Scene(self._readings.get(readable(events)), tool.name)
        for name in names:
            closed, optional = closed_values(schemas.get(name), tool), name not in required_by(tool)
            yield name, scene.candidates(name, self._usage.forms.get(name, ()), closed, optional, chosen)


class Filler:
    """Scores by the mean of the members, or by one alone."""

    def __init__(self, weights: Weights, member: int | None = None) -> None:
        self._usage, self._features, self._choices = weights.usage, weights.features, Choices(weights.usage)
        self._weights = weights.weights.mean(1) if member is None else weights.weights[:, member]

    def __call__(self, events: Sequence[Event], tool: Tool) -> Filling | None:
        """None where nothing says what arguments the tool takes."""
        filling = Filling({}, {}, trained=tool.name in self._usage.parameters)
        if not (tool.parameters or filling.trained):
            return None
        for name, candidates in self._choices.of(events, tool, filling.values):
            shares = softmax(self._logits(tool, name, candidates))
            shares[[each.value is Special.ELSEWHERE for each in candidates]] = 0
            value, filling.shares[name] = candidates[shares.argmax()].value, float(shares.max())
            if not isinstance(value, Special):
                filling.values[name] = value
        return filling

    def _logits(self, tool: Tool, name: str, candidates: list[Candidate]) -> Floats:
        codes, owners = encoded(tool.name, name, candidates)
        rows = np.searchsorted(self._features, codes) % len(self._features)
        scores = self._weights[rows] * (self._features[rows] == codes)
        return np.bincount(owners, scores, len(candidates)).astype(np.float32)


def fill_nothing(_: Sequence[Event], tool: Tool) -> Filling | None:
    """For a model that has seen no arguments. It can still call a tool that takes none."""
    return Filling({}, {}) if tool.parameters and not properties_of(tool) else None


def encoded(tool: str, name: str, candidates: Sequence[Candidate]) -> tuple[Ints, Ints]:
    """Features and the candidate of each. Each counts for any argument, for this name, and for this tool's."""
    codes = hashed(feature for candidate in candidates for feature in candidate.features)
    owners = np.repeat(np.arange(len(candidates)), [len(candidate.features) for candidate in candidates])
    scopes = hashed(["", name, f"{tool} {name}"]) >> 1 << 32
    return (scopes[:, None] | codes).ravel(), np.tile(owners, len(scopes))


def _read_all(events: list[Event]) -> list[Values]:
    return [read_values(event) for event in events]


def _size(event: Event, values: Values) -> int:
    return 1000 + 3 * sum(map(len, event)) + 500 * sum(map(len, values.by_shape.values()))

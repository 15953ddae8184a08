"""The stack: the head, TF-IDF, counts and near neighbours, under weights that held-out tasks chose.

Shapes: M members, F terms, A actions (replying, and then the manifest's tools), N remembered steps, K options.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nextmove.model.arrays import Floats, Ints, unit
from nextmove.model.handmade.openings import shared_anew
from nextmove.model.textual.cues import ORDER, Cues, weighted

METHODS = ("head", "tfidf", "counts", "neighbours")

_NEIGHBOURS, _SHARPNESS = 20, 10
_FEW_STRANGERS = 16
_SAME_STEPS = np.array([0.1, 0.1, 0.3], np.float32)  # nearness for sharing the last three steps, two, and one
_FLOORS = np.array([[1e-6], [1e-3], [0.02]], np.float32)  # no simple method alone can rule an option out

Array = Any


class Methods(NamedTuple):
    """What the simple methods learned. Member i has learned nothing from fold i."""

    vocabulary: Array  # [F], sorted
    rarity: Array  # [F]
    coefficients: Array  # [M, F + 1, A]: the last row is the intercept
    axes: Array  # [F, width]: the main directions of the TF-IDF rows
    places: Array  # [N, width]: where each remembered step lies along them
    contexts: Array  # [ORDER, N]
    actions: Array  # [N]
    folds: Array  # [N]


class StackWeights(NamedTuple):
    """By member, and by whether the state is in order."""

    scales: Array  # [M, 2]: what calibrates the head alone
    shares: Array  # [M, 2, METHODS]


class Votes:
    """The simple methods of one member, or of all together."""

    def __init__(self, methods: Methods, member: int | None) -> None:
        self._vocabulary, self._rarity, self._axes = methods.vocabulary, methods.rarity, _widened(methods.axes)
        self._coefficients = _widened(methods.coefficients[_chosen(member)]).mean(0)
        seen = methods.folds != (-1 if member is None else member)
        self._places, self._actions = _widened(methods.places[seen]), methods.actions[seen]
        self._contexts = np.ascontiguousarray(methods.contexts[:, seen])
        self._totals = self._count(self._actions)

    def known(self, actions: Ints) -> Ints:
        """The places of those actions that were ever chosen. Of any other, only the head can say anything."""
        inside = np.flatnonzero((actions >= 0) & (actions < len(self._totals)))
        return np.asarray(inside[self._totals[actions[inside]] > 0])

    def __call__(self, cues: Cues, actions: Ints) -> Floats:
        """Each method's log probabilities among these known actions, [METHODS but the head, actions]."""
        if not len(actions):
            return np.zeros((len(METHODS) - 1, 0), np.float32)
        columns, values = weighted(cues.terms, self._vocabulary, self._rarity)
        logits = (values @ self._coefficients[columns] + self._coefficients[-1])[actions]
        same = self._contexts == np.array(cues.contexts[:ORDER])[:, None]  # [ORDER, N]
        votes = np.stack(
            [
                np.exp(logits - logits.max()),
                self._counts(same, actions),
                self._neighbours(unit(values @ self._axes[columns]), same)[actions],
            ]
        )
        shares = votes / np.maximum(votes.sum(1, keepdims=True), 1e-9)
        return np.asarray(np.log(shares + _FLOORS), np.float32)

    def _counts(self, same: Array, actions: Ints) -> Array:
        """Counts after the longest context, plus one observation's worth of the next shorter one, and so on down."""
        shares = self._totals[actions] / self._totals[actions].sum()
        for matching in same[::-1]:
            counts = self._count(self._actions[matching])[actions]
            shares = (counts + shares) / (1 + counts.sum())
        return shares

    def _neighbours(self, place: Floats, same: Array) -> Array:
        nearness = self._places @ place + _SAME_STEPS @ same
        count = min(_NEIGHBOURS, len(nearness))
        # All that tie with the last count too, or the order of the logs would decide.
        nearest = np.flatnonzero(nearness >= np.partition(nearness, -count)[-count] - 1e-4)
        return self._count(self._actions[nearest], np.exp(_SHARPNESS * (nearness[nearest] - nearness.max())))

    def _count(self, actions: Ints, weights: Array = None) -> Array:
        return np.bincount(actions, weights, self._coefficients.shape[1])


class Stack:
    def __init__(self, stored: Mapping[str, Array], member: int | None = None) -> None:
        self._votes = Votes(Methods(*(stored[name] for name in Methods._fields)), member)
        self._weights = StackWeights(*(stored[name][_chosen(member)].mean(0) for name in StackWeights._fields))

    def __call__(self, head: Floats, cues: Cues, actions: Ints) -> Floats:
        """The head's logits, weighed with the simple methods. `actions` is negative for a stranger."""
        known, form = self._votes.known(actions), int(cues.ordered)
        votes = self._votes(cues, actions[known])
        logits = stacked(head, known, votes, self._weights.scales[form], self._weights.shares[form])
        return logits - _crowding(actions < 0)


def stacked(head: Floats, known: Ints, votes: Floats, scale: float, shares: Floats) -> Floats:
    """The known options share anew the probability that the head gave them together."""
    logits = (head * scale).astype(np.float32)
    if not len(known):
        return logits
    return shared_anew(logits, known, shares[0] * logits[known] + shares[1:] @ votes)


def _crowding(is_stranger: Array) -> Floats:
    """Few tasks teach too little of strangers, and a crowd of them would drain the known tools by its number alone."""
    known = (~is_stranger).sum()
    excess = is_stranger.sum() / max(known, _FEW_STRANGERS) if known > 1 else 1
    return np.asarray(is_stranger * np.log(max(excess, 1)) / 2, np.float32)


def _chosen(member: int | None) -> slice:
    return slice(None) if member is None else slice(member, member + 1)


def _widened(halves: Array) -> Floats:
    return np.asarray(halves, np.float32)

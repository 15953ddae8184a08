"""Weigh the head with the simple methods on held-out tasks. Member i's weights owe nothing to fold i's labels."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from nextmove.evaluate.predictions import Prediction
from nextmove.model.arrays import Floats, Ints
from nextmove.model.textual.stack import METHODS, Methods, StackWeights, Votes, stacked
from nextmove.training.examples import FOLDS
from nextmove.training.handmade.ensemble import Ensemble
from nextmove.training.handmade.fit import held_out_logits
from nextmove.training.handmade.rows import LOGGED, Rows, actions_of, cues_of
from nextmove.training.held_out import Predictions
from nextmove.training.methods import CuedDecision, fit_methods

_MOST_STEPS = 8000  # that the simple methods learn from, and that the weights are fitted on
_USUAL = StackWeights(np.full((FOLDS, 2), 0.7, np.float32), np.full((FOLDS, 2, 4), [0.65, 0.2, 0.05, 0.15], np.float32))
_PENALTY = 20  # pulls towards those, which matters only with few steps
_LEAST_SCALE = 0.05


class _Scored(NamedTuple):
    """A logged decision, as the member that has not seen it scores it."""

    prediction: Prediction  # the head's
    source: str
    sampled: bool
    fold: int
    ordered: bool
    known: Ints
    votes: Floats


def fit_stack(
    head: Ensemble, rows: Rows, seed: int, old: Mapping[str, Any] | None = None
) -> tuple[dict[str, Any], Predictions]:
    """The arrays to store, and the held-out predictions of the whole stack.

    An `old` stack keeps its simple methods, as new logs alone would make them forget. Only its weights change.
    """
    rng = Random(seed)
    methods = Methods(*(old[name] for name in Methods._fields)) if old else _fit_methods(rows, rng, seed)
    votes = [Votes(methods, member) for member in range(FOLDS)]
    scored = [_scored(row, rows, it.choice, it.done, votes) for row, it in held_out_logits(head, rows, LOGGED)]
    start = StackWeights(*(old[name] for name in StackWeights._fields)) if old else _USUAL
    weights = _fit_weights(rng.sample(scored, min(len(scored), _MOST_STEPS)), start)

    predictions: dict[str, list[Prediction]] = {source: [] for source in LOGGED}
    for each in scored:
        if each.sampled:
            at = each.fold, int(each.ordered)
            choice = stacked(each.prediction.choice, each.known, each.votes, weights.scales[at], weights.shares[at])
            predictions[each.source].append(each.prediction._replace(choice=choice))
    stored = methods._asdict() | weights._asdict()
    return {name: np.ascontiguousarray(array) for name, array in stored.items()}, predictions


def _fit_methods(rows: Rows, rng: Random, seed: int) -> Methods:
    logged = rows.places(LOGGED)
    steps = []
    for row in rows.read(sorted(rng.sample(logged, min(len(logged), _MOST_STEPS)))):
        offered = actions_of(row)
        steps.append(CuedDecision(row["task"], row["fold"], cues_of(row), offered, int(offered[row["action"]])))
    return fit_methods(steps, rows.chosen.shape[1], seed)


def _scored(row: Mapping[str, Any], rows: Rows, choice: Floats, done: float, votes: Sequence[Votes]) -> _Scored:
    cues, actions, member = cues_of(row), actions_of(row), votes[row["fold"]]
    known = member.known(actions)
    prediction = Prediction(rows.tasks[row["task"]], choice, row["action"], done, row["done"])
    return _Scored(
        prediction, row["source"], row["sampled"], row["fold"], cues.ordered, known, member(cues, actions[known])
    )


def _fit_weights(scored: Sequence[_Scored], start: StackWeights) -> StackWeights:
    scales, shares = start.scales.copy(), start.shares.copy()
    for form in (0, 1):
        some = [each for each in scored if each.ordered == form and each.prediction.action in each.known]
        if not some:
            continue
        head = _Choices([it.prediction.choice[None] for it in some], [it.prediction.action for it in some])
        every = _Choices(
            [np.vstack([it.prediction.choice[it.known], it.votes]) for it in some],
            [int(it.known.searchsorted(it.prediction.action)) for it in some],
        )
        for member in range(FOLDS):
            seen, at = np.array([each.fold != member for each in some]), (member, form)
            scales[at] = max(head.fit(seen, scales[at][None])[0], _LEAST_SCALE)
            of_head = np.array([scales[at], *[1] * (len(METHODS) - 1)])
            shares[at] = every.fit(seen, shares[at] * of_head) / of_head
    return StackWeights(scales, shares)


class _Choices:
    """Steps that each have [signals, options] and a chosen option."""

    def __init__(self, signals: Sequence[Floats], chosen: Sequence[int]) -> None:
        margins = [each - each[:, [option]] for each, option in zip(signals, chosen, strict=True)]
        self._margins, self._sizes = np.hstack(margins, dtype=float), np.array([each.shape[1] for each in margins])
        self._starts = np.cumsum(self._sizes) - self._sizes

    def fit(self, seen: Any, start: Floats) -> Any:
        """The signals' weights of least log loss on the seen steps. None is negative."""

        def loss(weights: Any) -> tuple[float, Any]:
            totals = np.logaddexp.reduceat(logits := weights @ self._margins, self._starts)
            shares = np.exp(logits - np.repeat(totals, self._sizes)) * np.repeat(seen, self._sizes)
            change = weights - start
            return totals @ seen + _PENALTY * change @ change / 2, self._margins @ shares + _PENALTY * change

        return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(start), tol=1e-6).x

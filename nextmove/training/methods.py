"""Fit the stack's simple methods on a sample of the logged decisions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, hstack
from sklearn.utils.extmath import randomized_svd

from nextmove.evaluate.vocabulary import fit_vocabulary, tfidf_rows
from nextmove.model.arrays import Floats, Ints, unit
from nextmove.model.textual.cues import ORDER, Cues
from nextmove.model.textual.stack import Methods
from nextmove.training.examples import FOLDS

_COEFFICIENTS = 250_000  # a member's, which bounds the time, the memory and the file whatever the catalog
_PENALTY, _ITERATIONS = 0.1, 30
_WIDTH = 64


class CuedDecision(NamedTuple):
    task: int
    fold: int
    cues: Cues
    offered: Ints  # actions
    action: int


def fit_methods(steps: Sequence[CuedDecision], actions: int, seed: int) -> Methods:
    terms = [step.cues.terms for step in steps]
    vocabulary, rarity = fit_vocabulary(terms, [step.task for step in steps], _COEFFICIENTS // actions)
    matrix, axes = tfidf_rows(terms, vocabulary, rarity), np.zeros((len(vocabulary), 1))
    if len(vocabulary):
        axes = randomized_svd(matrix, _WIDTH, n_iter=2, random_state=seed)[2].T
    return Methods(
        vocabulary,
        rarity,
        _regression(matrix, steps, actions).astype(np.float16),
        axes.astype(np.float16),
        unit(matrix @ axes).astype(np.float16),
        np.array([step.cues.contexts[:ORDER] for step in steps]).T,
        np.array([step.action for step in steps]),
        np.array([step.fold for step in steps], np.int8),
    )


def _regression(matrix: csr_array, steps: Sequence[CuedDecision], actions: int) -> Floats:
    """A softmax over the actions that each step was offered, which scikit-learn has not, for all members at once."""
    matrix = csr_array(hstack([matrix, np.ones((len(steps), 1), np.float32)]))
    absent = torch.full((len(steps), 1, actions), -1e4)
    for row, step in enumerate(steps):
        absent[row, 0, step.offered] = 0
    seen = torch.tensor([[step.fold != member for member in range(FOLDS)] for step in steps])
    chosen = torch.arange(len(steps)), slice(None), torch.tensor([step.action for step in steps])
    weights = torch.zeros(matrix.shape[1], FOLDS * actions)

    def loss() -> float:
        logits = torch.from_numpy(matrix @ weights.numpy()).view(len(steps), FOLDS, actions)
        errors = (log_shares := (logits + absent).log_softmax(-1)).exp()
        errors[chosen] -= 1
        weights.grad = torch.from_numpy(matrix.T @ (errors * seen[..., None]).flatten(1).numpy()) + _PENALTY * weights
        return float(_PENALTY * weights.square().sum() / 2 - (log_shares[chosen] * seen).sum())

    torch.optim.LBFGS([weights], max_iter=_ITERATIONS, history_size=5, line_search_fn="strong_wolfe").step(loss)
    return weights.numpy().reshape(-1, FOLDS, actions).swapaxes(0, 1)

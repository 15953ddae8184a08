"""Held-out logits to temperatures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from nextmove.data.logs import MIN_TASKS
from nextmove.errors import NextmoveError
from nextmove.evaluate.metrics import done_figures, figures
from nextmove.evaluate.predictions import Prediction, choice_columns, done_columns
from nextmove.model.arrays import Floats
from nextmove.model.folder import Temperatures

# Logs without one mistake would drive a temperature to zero, and so every answer to certainty.
_COLDEST, _HOTTEST = 0.25, 100
Figures = dict[str, dict[str, Any]]  # for "choice" and for "done"


def require_tasks(count: int, paths: Sequence[Path], note: str = "") -> None:
    if count < MIN_TASKS:
        raise NextmoveError(
            f"{', '.join(map(str, paths))}: too few tasks to calibrate on: {count} with a successful episode{note}. "
            f"Add logs of other tasks, at least {MIN_TASKS} in all. A task is a `task_id`, else a first user message."
        )


def fit_temperatures(predictions: Sequence[Prediction]) -> Temperatures:
    sides = [np.array([0, each.done_logit], np.float32) for each in predictions]
    return Temperatures(
        choice=fit_temperature([each.choice for each in predictions], [each.action for each in predictions]),
        done=fit_temperature(sides, [each.done for each in predictions]),
    )


def fit_temperature(logits: Sequence[Floats], labels: Sequence[int]) -> float:
    """The temperature of least log loss. Rows may differ in length."""
    margins = np.concatenate([row - row[int(label)] for row, label in zip(logits, labels, strict=True)], dtype=float)
    starts = np.cumsum([0, *map(len, logits)])[:-1]

    def log_loss(log_temperature: float) -> float:
        return float(np.logaddexp.reduceat(margins / np.exp(log_temperature), starts).mean())

    found = minimize_scalar(log_loss, bounds=np.log([_COLDEST, _HOTTEST]), method="bounded")
    if not found.success:
        raise NextmoveError(f"No temperature fits these logits ({found.message}). Train the model again.")
    return float(np.exp(found.x))


def cross_fitted(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Scale each part of the tasks by the temperatures of the other parts, so that no figure is scored on its fit."""
    parts = {task: place % MIN_TASKS for place, task in enumerate(sorted({each.task for each in predictions}))}
    fits = {
        part: fit_temperatures([each for each in predictions if parts[each.task] != part])
        for part in set(parts.values())
    }
    return [_scaled(each, fits[parts[each.task]]) for each in predictions]


def score(predictions: Sequence[Prediction], temperatures: Temperatures) -> Figures:
    return {
        "choice": figures(*choice_columns(predictions, temperatures)),
        "done": done_figures(*done_columns(predictions, temperatures)),
    }


def _scaled(each: Prediction, by: Temperatures) -> Prediction:
    return each._replace(choice=each.choice / by.choice, done_logit=each.done_logit / by.done)

"""Held-out logits to temperatures."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from nextmove.calibration.promise import NO_WISHES, Wishes, promise_of, with_thresholds
from nextmove.conversation.tools import ToolFiles
from nextmove.data.catalogs import Given
from nextmove.data.logs import MIN_TASKS, read_logs
from nextmove.data.reading import DEFAULTS, Options
from nextmove.errors import NextmoveError
from nextmove.evaluate.metrics import done_figures, figures
from nextmove.evaluate.predictions import Prediction, choice_columns, done_columns, predict, progress
from nextmove.gate.policy import Policy
from nextmove.model.arrays import Floats
from nextmove.model.encoder.runtimes import choose_device
from nextmove.model.engine import load_trained
from nextmove.model.folder import Temperatures, read_manifest, task_key, write_manifest

# Logs without one mistake would drive a temperature to zero, and so every answer to certainty.
_COLDEST, _HOTTEST = 0.25, 100

Figures = dict[str, dict[str, Any]]  # for "choice" and for "done"


@dataclass(frozen=True)
class Calibration:
    tasks: int
    decisions: int
    left_out: int  # tasks that training saw
    old: Temperatures
    new: Temperatures
    before: Figures
    after: Figures  # each task under temperatures that were fitted without it
    limits: dict[str, float]
    strict: bool
    gate: dict[str, Any] = field(default_factory=dict)

    @property
    def misses(self) -> list[str]:
        return [name for name, limit in self.limits.items() if self.after["choice"][name] > limit]

    @property
    def saved(self) -> bool:
        return not (self.strict and self.misses)


def calibrate(
    folder: Path,
    paths: Sequence[Path],
    tools: ToolFiles,
    device: str,
    limits: dict[str, float],
    strict: bool,
    wishes: Wishes = NO_WISHES,
    options: Options = DEFAULTS,
) -> Calibration:
    """Refit the model's temperatures, and save them unless `strict` is set and a limit is missed.

    Thresholds hold only for the temperatures that they were chosen under, so they are chosen again.
    """
    _, scorer = load_trained(folder, device)
    if scorer.manifest.is_base:  # it has no tools for thresholds to hold on
        raise NextmoveError(
            f"{folder}: this model has not been trained on your agent's logs. Run `nextmove train LOGS --from "
            f"{folder} --out MODEL`, which also calibrates."
        )
    manifest, seen = scorer.manifest, set(scorer.manifest.trained_tasks)
    hints = {tool.name: tool.read_only for tool in Given(tools).over(manifest.tools)}
    known = tuple(replace(tool, read_only=hints[tool.name]) for tool in manifest.tools)
    promise = promise_of(wishes, manifest.gate, known)
    with read_logs(paths, tools, options) as whole:
        logs = whole.fair_sample()
        tasks = {task for task in logs.tasks if task_key(task) not in seen}
        left_out = len(logs.tasks) - len(tasks)
        note = f", after leaving out {left_out} that training saw" if left_out else ""
        if logs.decisions < whole.decisions:
            note += ". Of a decision log, only the steps of shadow mode and audits count"
        require_tasks(len(tasks), paths, note)
        episodes = (episode for episode in progress(logs, "Replaying", len(logs)) if episode.task in tasks)
        predictions = [prediction for episode in episodes for prediction in predict(scorer, episode)]
        changed = replace(manifest, temperatures=fit_temperatures(predictions))
        if promise:
            changed = replace(changed, tools=known)
            changed = with_thresholds(folder, changed, logs, dict.fromkeys(tasks), promise, choose_device(device))
            if not wishes.risk and Policy.stored(changed.gate, {}).idle > Policy.stored(manifest.gate, {}).idle:
                raise NextmoveError(
                    f"These {len(tasks)} tasks cannot support the model's risk of {promise.risk:g}, so its gate would "
                    "escalate everything. Nothing was changed. Add tasks, or give --risk to save it all the same."
                )

    old, new = manifest.temperatures, changed.temperatures
    before, after = score(predictions, old), score(cross_fitted(predictions), Temperatures())
    result = Calibration(len(tasks), len(predictions), left_out, old, new, before, after, limits, strict)
    if result.saved:
        if read_manifest(folder).files != manifest.files:
            raise NextmoveError(f"{folder}: the model was replaced during calibration. Run calibrate again.")
        record = {"files": [file.name for file in logs.files]} | asdict(result)
        keys = sorted(map(task_key, tasks))
        write_manifest(folder, replace(changed, calibration=record, calibrated_tasks=keys))
        return replace(result, gate=changed.gate)
    return result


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

"""What a new manifest records: the tasks that each member saw, and the temperatures and figures on the others."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nextmove.calibration.temperatures import cross_fitted, fit_temperatures, score
from nextmove.data.logs import MIN_TASKS, Logs
from nextmove.evaluate.baselines import counts_agreement
from nextmove.evaluate.predictions import Prediction
from nextmove.model.folder import Manifest, Temperatures, checksum, task_key
from nextmove.training.examples import FOLDS
from nextmove.training.tune import FOLDS_KEPT_FROM_TUNING

logger = logging.getLogger("nextmove")

Predictions = Mapping[str, list[Prediction]]  # by the form of the state, "chat" or "router"

_FEWEST_UNTUNED = MIN_TASKS * len(FOLDS_KEPT_FROM_TUNING) // FOLDS


def with_provenance(manifest: Manifest, logs: Logs, folds: Mapping[str, int]) -> Manifest:
    data = {
        "files": [{"name": file.name, "sha256": checksum(file)} for file in logs.files],
        "episodes": len(logs),
        "successful": logs.successful,
        "tasks": len(logs.tasks),
        "decisions": logs.decisions,
        "encoder_tuned": bool(manifest.tuned_tasks),
    }
    trained = manifest.trained_tasks | {task_key(task): fold for task, fold in folds.items()}
    tuned = {*manifest.tuned_tasks}
    tuned |= {task_key(task) for task, key in manifest.task_keys(folds).items() if key in tuned}  # under an old name
    return replace(
        manifest, data=data | manifest.data, trained_tasks=dict(sorted(trained.items())), tuned_tasks=sorted(tuned)
    )


def held_out_members(manifest: Manifest, sample: Logs, folds: Mapping[str, int]) -> dict[str, int]:
    """The sample's tasks that one member has not seen, each with that member."""
    tuned = set(manifest.tuned_tasks)
    return {task: fold for task, fold in folds.items() if task in sample.tasks and task_key(task) not in tuned}


def with_temperatures(
    manifest: Manifest, predictions: Predictions, sample: Logs, members: Mapping[str, int]
) -> Manifest:
    if len(members) < (_FEWEST_UNTUNED if manifest.tuned_tasks else MIN_TASKS):
        logger.warning(
            "The model is not calibrated: only %d held-out tasks have steps that are a fair sample, and escalated "
            "steps are none. Log other tasks in shadow mode, with an audit rate or without the gate, and give them to "
            "`nextmove calibrate MODEL LOGS --risk R`.",
            len(members),
        )
        return manifest
    chat, router = ([each for each in predictions[form] if each.task in members] for form in ("chat", "router"))
    counts = counts_agreement(sample, lambda task: members.get(task, -1), range(FOLDS))
    temperatures = fit_temperatures(chat + router)
    return replace(manifest, held_out=_figures(chat, counts), temperatures=temperatures, calibrated_tasks=[])


def _figures(predictions: list[Prediction], counts: float) -> dict[str, Any]:
    figures = score(cross_fitted(predictions), Temperatures())
    if (agreement := figures["choice"]["accuracy"]) <= counts:
        logger.warning(
            "The model does not beat counting: on held-out tasks it agrees with %.3f of decisions, and counts of the "
            "last three actions with %.3f. Logs of more different tasks help most.",
            *(agreement, counts),
        )
    sizes = {"tasks": len({each.task for each in predictions}), "decisions": len(predictions)}
    return sizes | figures | {"counts_accuracy": counts}

"""A temperature for the paper's measure. `train` fits one to the logged choice, but any valid action counts there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize_scalar

from nextmove.bench.world.catalog import CATALOG
from nextmove.bench.world.probes import ideal_probes
from nextmove.bench.world.simulate import logged_task
from nextmove.bench.world.tasks import Task
from nextmove.conversation.states import read_state
from nextmove.model.arrays import Floats, softmax
from nextmove.model.engine import open_engine
from nextmove.model.folder import Manifest, read_manifest, task_key, write_manifest
from nextmove.model.scorer import options_of

LOGGED_TEMPERATURE = "temperature_for_the_logged_choice"


def calibrate_to_validity(folder: Path, tasks: Sequence[Task], device: str) -> None:
    """`tasks` are from the model's training log. Each is put to the member that did not learn from it."""
    manifest = read_manifest(folder)
    logits, valid = zip(*_held_out(folder, manifest, tasks, device), strict=True)
    temperatures = replace(manifest.temperatures, choice=top_label_temperature(np.stack(logits), np.array(valid)))
    calibration = {LOGGED_TEMPERATURE: manifest.temperatures.choice}
    write_manifest(folder, replace(manifest, temperatures=temperatures, calibration=calibration))


def top_label_temperature(logits: Floats, right: np.ndarray) -> float:
    """The temperature of least Brier score, for the top probability against whether that choice is right."""

    def brier(log_temperature: float) -> float:
        return float(((softmax(logits / np.exp(log_temperature)).max(1) - right) ** 2).mean())

    return float(np.exp(minimize_scalar(brier, bounds=(-2, 2), method="bounded").x))


def _held_out(folder: Path, manifest: Manifest, tasks: Sequence[Task], device: str) -> Iterator[tuple[Floats, bool]]:
    engine, options = open_engine(folder, device, manifest=manifest), options_of(CATALOG)
    members = {fold: engine.of_member(fold).scoring for fold in set(manifest.trained_tasks.values())}
    for task in tasks:
        if (fold := manifest.trained_tasks.get(task_key(logged_task(task)))) is not None:
            for probe in ideal_probes(task):
                logits = members[fold](read_state({"messages": probe.messages}), options).choice
                yield logits, options[logits.argmax()][0] in probe.situation.valid_tools

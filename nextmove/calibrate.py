"""`calibrate`: a model's temperatures and thresholds, fitted again on new logs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from nextmove.calibration.promise import NO_WISHES, Wishes, promise_of, with_thresholds
from nextmove.calibration.temperatures import (
    Figures,
    cross_fitted,
    fit_temperatures,
    require_tasks,
    score,
)
from nextmove.data.catalogs import Given
from nextmove.data.logs import read_logs
from nextmove.data.reading import DEFAULTS, Options
from nextmove.data.tool_files import ToolFiles
from nextmove.errors import NextmoveError
from nextmove.evaluate.predictions import predict, progress
from nextmove.gate.policy import Policy
from nextmove.model.engine import open_engine, open_trained
from nextmove.model.folder import Temperatures, read_manifest, task_key, write_manifest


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
    engine = open_trained(folder, device)
    if engine.manifest.is_base:  # it has no tools for thresholds to hold on
        raise NextmoveError(
            f"{folder}: this model has not been trained on your agent's logs. Run `nextmove train LOGS --from "
            f"{folder} --out MODEL`, which also calibrates."
        )
    manifest, seen = engine.manifest, set(engine.manifest.trained_tasks)
    hints = {tool.name: tool.read_only for tool in Given(tools).over(manifest.tools)}
    known = tuple(replace(tool, read_only=hints[tool.name]) for tool in manifest.tools)
    promise = promise_of(wishes, manifest.gate, known)
    with read_logs(paths, tools, options) as whole:
        logs = whole.fair_sample()
        tasks = {task for task, key in manifest.task_keys(logs.tasks).items() if key not in seen}
        left_out = len(logs.tasks) - len(tasks)
        note = f", after leaving out {left_out} that training saw" if left_out else ""
        if logs.decisions < whole.decisions:
            note += ". Of a decision log, only the steps of shadow mode and audits count"
        require_tasks(len(tasks), paths, note)
        episodes = (episode for episode in progress(logs, "Replaying", len(logs)) if episode.task in tasks)
        predictions = [prediction for episode in episodes for prediction in predict(engine.scoring, episode)]
        changed = replace(manifest, temperatures=fit_temperatures(predictions))
        if promise:
            engine = open_engine(folder, device, manifest=replace(changed, tools=known))
            changed = with_thresholds(engine, logs, dict.fromkeys(tasks), promise)
            _keep_what_works(manifest.gate, changed.gate, wishes, len(tasks))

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


def _keep_what_works(old: Mapping[str, Any], new: Mapping[str, Any], wishes: Wishes, tasks: int) -> None:
    """A risk or a goal that was not asked for again is not silently turned off."""
    before, after = Policy.stored(old, {}), Policy.stored(new, {})
    if not wishes.risk and replace(after, goal=None).idle > replace(before, goal=None).idle:
        raise NextmoveError(
            f"These {tasks} tasks cannot support the model's risk of {old['risk']:g}, so its gate would "
            "escalate everything. Nothing was changed. Add tasks, or give --risk to save it all the same."
        )
    if not wishes.goal and before.goal and not after.goal:
        raise NextmoveError(
            f"These {tasks} tasks show no saving, so the model's goal would be off. Nothing was changed. Add tasks, or "
            "give --goal to save it all the same."
        )

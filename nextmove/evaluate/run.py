"""Score a model and its baselines on logs."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.numpy import load_file

from nextmove.cost import Prices
from nextmove.data.episodes import Episode
from nextmove.data.logs import read_logs
from nextmove.data.reading import DEFAULTS, Options
from nextmove.data.tool_files import ToolFiles
from nextmove.evaluate.baselines import Baselines
from nextmove.evaluate.metrics import JEV, done_figures, figures, intervals
from nextmove.evaluate.predictions import Prediction, choice_columns, done_columns, predict, progress
from nextmove.evaluate.replay import Played, Rehearsal, replay, with_hints
from nextmove.evaluate.savings import Savings, listed_pricing
from nextmove.gate.decider import Overrides
from nextmove.gate.local import Local
from nextmove.gate.policy import Policy
from nextmove.gate.saving import Saving, relative, saving_of, typical_sizes
from nextmove.model.engine import open_trained
from nextmove.model.folder import BASELINES, Manifest

logger = logging.getLogger("nextmove")


class Replayed(NamedTuple):
    """All that was found of one episode."""

    episode: Episode
    predictions: Sequence[Prediction]
    manifest: Manifest
    guesses: Mapping[str, Sequence[tuple[float, bool]]]  # each baseline's confidence, and whether it was right
    turns: Sequence[Played]
    saving_at: Callable[[float], Saving]  # replays the episode at a fixed tau


def evaluate(
    folder: Path,
    paths: Sequence[Path],
    tools: ToolFiles,
    device: str,
    tau: float | None = None,
    prices: Prices | None = None,
    options: Options = DEFAULTS,
    watch: Callable[[Replayed], None] | None = None,
) -> dict[str, Any]:
    """The object that `evaluate --json` prints. Only a model that was trained on logs has baselines."""
    engine = open_trained(folder, device)
    manifest, scoring = engine.manifest, engine.scoring
    baselines = Baselines(load_file(folder / BASELINES)) if BASELINES in manifest.files else None
    backend, stored, savings = Local(engine), Policy.stored(manifest.gate, {}), Savings()
    policy = Overrides(tau).applied_to(stored)
    chat: list[Prediction] = []
    router: list[Prediction] = []
    guesses: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    with read_logs(paths, tools, options) as logs:
        keys = manifest.task_keys(logs.tasks).values()
        seen = {
            stage: sum(map(known.__contains__, keys))
            for stage, known in (("training", manifest.trained_tasks), ("calibration", {*manifest.calibrated_tasks}))
        }
        for stage, count in seen.items():
            if count:
                logger.warning("The model saw %d of these %d tasks in %s, which flatters it.", count, len(keys), stage)
        if unfair := logs.decisions - logs.fair_sample().decisions:
            logger.warning(
                "%d of these %d decisions are no fair sample, such as escalated ones, so the figures are not those of "
                "the agent's usual work. The gate's replay leaves them out.",
                *(unfair, logs.decisions),
            )
        sizes, pricing = typical_sizes(logs), (lambda _: prices) if prices else listed_pricing(logs)

        def saving_at(rehearsal: Rehearsal, tau: float | None) -> Saving:
            decide = rehearsal.under(Overrides(tau).applied_to(stored))
            return saving_of(decide, rehearsal.episode, sizes, pricing or relative)

        for episode in progress(logs, "Replaying", len(logs)):
            predictions, guessed = list(predict(scoring, episode)), baselines.predict(episode) if baselines else {}
            chat += predictions
            router += predict(scoring, episode, as_router=True)
            for name, rows in guessed.items():
                guesses[name] += rows
            hinted = episode if tools else with_hints(episode, manifest.tools)
            rehearsal = Rehearsal(backend, hinted)
            turns = list(replay(rehearsal.under(policy), hinted))
            savings.add(hinted, turns, saving_at(rehearsal, tau))
            if watch:
                watch(Replayed(hinted, predictions, manifest, guessed, turns, partial(saving_at, rehearsal)))

    def measured(measure: Callable[..., Mapping[str, float | None]], *columns: Sequence[Any]) -> dict[str, Any]:
        return {**measure(*columns), "intervals": intervals(measure, [each.task for each in chat], *columns)}

    risk, goal = (manifest.gate.get("risk"), manifest.gate.get("goal", {}).get("name")) if tau is None else (None, None)
    return {
        "model": manifest.name,
        "decisions": len(chat),
        "tasks": len(keys),
        "tasks_seen": seen,
        **measured(figures, *choice_columns(chat, manifest.temperatures)),
        "router_form": measured(figures, *choice_columns(router, manifest.temperatures)),
        "done": measured(done_figures, *done_columns(chat, manifest.temperatures)),
        "baselines": {name: measured(figures, *zip(*rows, strict=True)) for name, rows in guesses.items()},
        "jev_on_other_data": JEV,
        "gate": savings.report(risk, goal, in_money=pricing is not None) | {"idle": policy.idle},
    }

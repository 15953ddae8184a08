"""Each gate is chosen on a set's training tasks, and replayed on its test tasks."""

import logging
from collections.abc import Sequence
from math import inf
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from nextmove.bench.savings.rivals import Rival, control, oracle, tfidf_gate
from nextmove.calibration.goals import Aim
from nextmove.calibration.promise import Wishes
from nextmove.calibration.sampling import spread_over_tasks
from nextmove.console import progress
from nextmove.data.logs import read_logs
from nextmove.errors import NextmoveError
from nextmove.evaluate.replay import Rehearsal
from nextmove.gate.local import Local
from nextmove.gate.policy import Policy
from nextmove.gate.saving import saving_of, summary, typical_sizes
from nextmove.model.arrays import one_blas_thread
from nextmove.model.engine import open_trained
from nextmove.model.folder import MANIFEST
from nextmove.tables import print_table

logger = logging.getLogger("nextmove")

SETS = (
    *("retail", "airline", "agentdojo", "sop-bank", "sop-library", "sop-university"),
    *("state-travel", "state-shopping_assistant", "workbench"),
)
GATES = {"nextmove": "nextmove", "tfidf": "TF-IDF gate", "control": "No model", "oracle": "Oracle of copyable reads"}
_SHARES = ("turns_saved", "bill_saved", "needless")
_TRAIN, _TEST, _TOOLS = "train.jsonl.gz", "test.jsonl.gz", "tools.json"
_METHOD = (
    "The share of LLM turns / of the bill saved on test tasks (needless calls). The logged agent stands in for the "
    "LLM.\nA cached input token costs 0.1 and an output token 5. A replay does not show whether tasks succeed.\n"
    "The logs are from τ²-bench, AgentDojo, STATE-Bench and WorkBench (MIT), and SOPBench (CC BY 4.0)."
)


class Trials(NamedTuple):
    data: Path
    models: Path  # a set's model is taken from here, or trained into here
    sets: Sequence[str] = SETS
    gates: Sequence[str] = tuple(GATES)
    goal: str = "cost"
    limit: int | None = None  # of a set's test decisions
    device: str = "auto"


def measure_savings(trials: Trials) -> dict[str, Any]:
    if unknown := [name for name in trials.gates if name not in GATES]:
        raise NextmoveError(f"There is no gate {unknown[0]!r}. Choose from {', '.join(GATES)}.")
    root = trials.data / "trajectories" if (trials.data / "trajectories").is_dir() else trials.data
    for file in (root / name / part for name in trials.sets for part in (_TRAIN, _TEST, _TOOLS)):
        if not file.is_file():
            raise NextmoveError(f"{file}: no such file. Check --data, or choose the sets with --only.")
    sets = {name: _measure(root / name, trials) for name in trials.sets}
    mean = {gate: {key: fmean(row[gate][key] for row in sets.values()) for key in _SHARES} for gate in trials.gates}
    return {"goal": trials.goal, "sets": sets, "mean": mean}


def print_savings(report: dict[str, Any]) -> None:
    gates, sets = report["mean"], report["sets"].values()
    rows = [[name, *(_cell(row[gate]) for gate in gates)] for name, row in (report["sets"] | {"Mean": gates}).items()]
    bills = [[row[gate]["bill_saved"] for row in sets] for gate in gates]
    rows += [["Lower bills; higher", *(f"{sum(it > 0 for it in own)}; {sum(it < 0 for it in own)}" for own in bills)]]
    rows += [["Wrong writes", *(f"{sum(row[gate]['totals']['wrong_writes'] for row in sets):.0f}" for gate in gates)]]
    print_table([f"--goal {report['goal']}", *(GATES[gate] for gate in gates)], rows)
    print(_METHOD)


def _measure(folder: Path, trials: Trials) -> dict[str, Any]:
    logger.info("Measuring %s.", folder.name)
    with read_logs([folder / _TEST], [folder / _TOOLS]) as test:
        episodes, sizes = [*spread_over_tasks(test, trials.limit or inf)], typical_sizes(test)
    found = {}
    for gate in trials.gates:
        rival, shown = _rival(gate, folder, trials), progress(episodes, GATES[gate], len(episodes), "episode")
        with one_blas_thread():
            found[gate] = summary(saving_of(rival(episode), episode, sizes) for episode in shown)
    return found


def _rival(gate: str, folder: Path, trials: Trials) -> Rival:
    if gate == "tfidf":
        with read_logs([folder / _TRAIN], [folder / _TOOLS]) as logs, one_blas_thread():
            return tfidf_gate(logs, Aim(trials.goal))
    return _trained(folder, trials) if gate == "nextmove" else {"control": control, "oracle": oracle}[gate]


def _trained(folder: Path, trials: Trials) -> Rival:
    if not ((model := trials.models / folder.name) / MANIFEST).exists():
        from nextmove.train import Settings, train

        train(
            [folder / _TRAIN], model, Settings([folder / _TOOLS], device=trials.device, wishes=Wishes(goal=trials.goal))
        )
    backend = Local(open_trained(model, trials.device))
    if backend.gate.get("goal", {}).get("name") != trials.goal:
        raise NextmoveError(f"{model}: it was not trained with --goal {trials.goal}. Choose other --models.")
    return lambda episode: Rehearsal(backend, episode).under(Policy.stored(backend.gate, {}))


def _cell(found: dict[str, Any]) -> str:
    return f"{found['turns_saved']:.3f} / {found['bill_saved']:.3f} ({found['needless']:.0%})"

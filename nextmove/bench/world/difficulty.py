"""How hard the world is: what the baselines and the stand-ins score on its tasks. No trained model takes part."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from nextmove.bench.world import TRAINING_TASKS
from nextmove.bench.world.catalog import CATALOG
from nextmove.bench.world.judge import judge
from nextmove.bench.world.playing import NoGate, play
from nextmove.bench.world.probes import Probe, ideal_probes
from nextmove.bench.world.simulate import episodes
from nextmove.bench.world.stand_ins import CHEAP, STRONG, Profile, StandIn
from nextmove.bench.world.tasks import Task
from nextmove.bench.world.world import World
from nextmove.conversation import openai_chat
from nextmove.data.episodes import Episode
from nextmove.evaluate.baselines import Baselines, fit_baselines
from nextmove.evaluate.metrics import figures
from nextmove.model.engine import Model
from nextmove.model.questions import agent_questions
from nextmove.model.scorer import options_of
from nextmove.tables import print_table

_SEEDS = 10  # one run of 100 tasks has a standard error of three points
_COLUMNS = {"accuracy": "Valid", "seen": "Seen families", "unseen": "Unseen families", "tasks": "Whole tasks"}
_COLUMNS |= {"ece": "ECE", "brier": "Brier", "aurc": "AURC"}


class _Guess(NamedTuple):
    task: Task
    confidence: float
    valid: bool


def measure_difficulty(tasks: Sequence[Task], untrained: Model, training_tasks: int = TRAINING_TASKS) -> dict[str, Any]:
    """The object that `bench world --json` prints."""
    baselines = Baselines(fit_baselines(episodes(training_tasks)))
    probes = [probe for task in tasks for probe in ideal_probes(task)]
    guesses = defaultdict(list)
    for probe in probes:
        choices = baselines.choose(Episode("", "", openai_chat.events(probe.messages), CATALOG))
        for name, (confidence, action) in (choices | {"untrained": _choose(untrained, probe)}).items():
            guesses[name].append(_Guess(probe.task, confidence, action in probe.situation.valid_tools))
    stand_ins = {profile.name: stand_in_figures(tasks, profile) for profile in (*STRONG, CHEAP)}
    return {
        "tasks": len(tasks),
        "decisions": len(probes),
        "baselines": {name: _scored(rows) for name, rows in guesses.items()},
        "stand_ins": stand_ins | {"cheap, escalating": stand_in_figures(tasks, STRONG[0], CHEAP)},
    }


def stand_in_figures(
    tasks: Sequence[Task], profile: Profile, cheap: Profile | None = None, seeds: int = _SEEDS
) -> dict[str, float]:
    """Success, and this profile's calls a task. A `cheap` one takes each step that it does not escalate."""
    successes = calls = 0
    for seed in range(seeds):
        for world in map(World, tasks):
            helper = StandIn(cheap, world, seed) if cheap else None
            gate = NoGate(helper.escalates) if helper else None
            calls += play(world, StandIn(profile, world, seed), helper, gate).strong_calls
            successes += judge(world.state).success
    return {"success": successes / seeds / len(tasks), "calls": calls / seeds / len(tasks)}


def print_difficulty(report: dict[str, Any]) -> None:
    print("The choice of action at the {decisions} decisions of {tasks} tasks' ideal runs.".format(**report))
    baselines = report["baselines"].items()
    print_table(["", *_COLUMNS.values()], ([name, *(f"{row[key]:.3f}" for key in _COLUMNS)] for name, row in baselines))
    print(f"Scripted stand-ins, over {_SEEDS} seeds. They show a mechanism, and not a real LLM's success.")
    rows = ([name, f"{row['success']:.3f}", f"{row['calls']:.2f}"] for name, row in report["stand_ins"].items())
    print_table(["", "Success", "Calls a task (escalating: strong calls)"], rows)


def _choose(model: Model, probe: Probe) -> tuple[float, str]:
    answer = model.ask({"messages": probe.messages}, agent_questions(dict(options_of(CATALOG))))["next"]
    return answer["probabilities"][answer["choice"]], answer["choice"]


def _scored(guesses: Sequence[_Guess]) -> dict[str, float]:
    def valid_share(unseen: bool) -> float:
        valid = [guess.valid for guess in guesses if guess.task.unseen == unseen]
        return sum(valid) / len(valid)

    tasks, failed = {guess.task for guess in guesses}, {guess.task for guess in guesses if not guess.valid}
    apart = {"seen": valid_share(False), "unseen": valid_share(True), "tasks": 1 - len(failed) / len(tasks)}
    return figures([guess.confidence for guess in guesses], [guess.valid for guess in guesses]) | apart

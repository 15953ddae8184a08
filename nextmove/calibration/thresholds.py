"""From replayed turns of held-out tasks to the gate's thresholds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from nextmove.calibration.risk import Acts, doubts, fewest_tasks, lowest_threshold, smallest_shortlist, tasks_needed
from nextmove.errors import NextmoveError
from nextmove.evaluate.replay import Move, Played
from nextmove.gate.policy import DONE_THRESHOLD, Thresholds
from nextmove.gate.results import Call, Reply
from nextmove.gate.rules import Rule
from nextmove.model.folder import task_key

SHORTLIST_RATE = 0.95


@dataclass(frozen=True)
class Promise:
    """What the user asks of the gate."""

    risk: float
    write_risk: float | None = None
    shortlist_rate: float = SHORTLIST_RATE
    rules: Sequence[Rule] = ()

    def __post_init__(self) -> None:
        if self.write_risk is not None and self.write_risk > self.risk:
            raise NextmoveError(
                f"The risk for writes, {self.write_risk:g}, is above {self.risk:g}, that for all. Lower --write-risk."
            )

    @property
    def open_thresholds(self) -> Thresholds:
        """Under these the replay shows all that any thresholds would let through."""
        return Thresholds(read=0, write=None if self.write_risk is None else 0, stop=0)


def choose_thresholds(turns: Sequence[Played], promise: Promise) -> dict[str, Any]:
    """A manifest's `gate`. `turns` were replayed under the promise's open thresholds."""
    tasks = len({each.task for each in turns})
    kinds: dict[str, tuple[Callable[[Move], bool], float]] = {
        "read": (is_read, promise.risk),
        "write": (lambda step: step.write, promise.write_risk or 0),
        "stop": (lambda step: step.kind == Reply.kind, promise.risk),
    }
    found: dict[str, float | None] = {}
    needed: dict[str, int | None] = {}
    for name, doubt in doubts(writes=promise.write_risk is not None).items():
        is_of_kind, risk = kinds[name]
        acts, fewest = acts_of(turns, is_of_kind), fewest_tasks(risk, doubt)
        found[name] = lowest_threshold(acts, risk, doubt)
        if found[name] is None:
            needed[name] = tasks_needed(acts, tasks, risk, doubt) or (2 * fewest if tasks < fewest else None)

    thresholds = Thresholds(found["read"], found.get("write"), found["stop"])
    if thresholds != Thresholds():
        mass = _shortlist(turns, thresholds, promise.shortlist_rate)
        thresholds = replace(thresholds, done=_done_threshold(turns, thresholds), shortlist=mass)
    reads = sum(is_read(step) for turn in turns for step in turn.steps)
    held_out = {"tasks": tasks, "turns": len(turns), "reads": reads, "tasks_needed": needed}
    saved = sum(under(turn, thresholds).saved for turn in turns) / max(len(turns), 1)
    return asdict(promise) | {"thresholds": asdict(thresholds), "held_out": held_out | {"turns_saved": saved}}


def under(turn: Played, thresholds: Thresholds) -> Played:
    """The calls and replies of the turn that these thresholds let through."""
    steps = []
    for step in turn.steps:
        least = {Call.kind: thresholds.write if step.write else thresholds.read, Reply.kind: thresholds.stop}
        if (threshold := least.get(step.kind)) is None or step.confidence < threshold:
            break
        steps.append(step)
    return turn._replace(steps=steps)


def is_read(step: Move) -> bool:
    return step.kind == Call.kind and not step.write


def acts_of(turns: Sequence[Played], is_of_kind: Callable[[Move], bool]) -> Acts:
    """A turn's later step happens only if the earlier ones did, so it has the least of their confidences."""
    # In the order of their hashes, which owes nothing to their outcomes.
    numbers = {task: number for number, task in enumerate(sorted({each.task for each in turns}, key=task_key))}
    rows = []
    for turn in turns:
        confidence = 1.0
        for step in filter(is_of_kind, turn.steps):
            confidence = min(confidence, step.confidence)
            rows.append((numbers[turn.task], confidence, not step.right))
    tasks, confidences, wrong = np.array(rows, float).reshape(-1, 3).T
    return Acts(tasks.astype(np.int64), confidences, wrong.astype(bool))


def _shortlist(turns: Sequence[Played], thresholds: Thresholds, rate: float) -> float | None:
    """Fitted on the steps that are left to an LLM, since the gate has taken the easy ones."""
    masses = defaultdict(list)
    for turn in turns:
        for step in turn.steps[len(under(turn, thresholds).steps) :][:1]:
            if step.mass is not None:
                masses[turn.task].append(step.mass)
    return smallest_shortlist([np.array(each) for each in masses.values()], rate)


def _done_threshold(turns: Sequence[Played], thresholds: Thresholds) -> float:
    """The done gate is on only where its runner-up is right more often than the reply that it would overrule."""
    replies = (step for turn in turns for step in under(turn, thresholds).steps if step.runner_up_right is not None)
    return DONE_THRESHOLD if sum(bool(step.runner_up_right) - step.right for step in replies) > 0 else 0.0

"""What a live gate did, from its decision log. Unlike training, the page wants the gate's own steps too."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nextmove.conversation.events import Event
from nextmove.conversation.openai_chat import arguments_text
from nextmove.data.decision_log.episodes import LoggedStep
from nextmove.data.decision_log.reader import located, read_steps
from nextmove.data.episodes import Episode
from nextmove.data.files.containers import stop
from nextmove.data.files.records import OnBad
from nextmove.evaluate.report.timelines import TOP, Row, Ruling, Timeline, action_of, parts, text_of

_KINDS = ("call", "narrow", "reply", "escalate")


class Live:
    """`teaches` says whether the logs hold any step that a model could be scored on."""

    def __init__(self, files: Sequence[Path], skip_bad: bool = False) -> None:
        self.timelines: list[Timeline] = []
        self.writes: set[str] = set()
        self.notes: Counter[str] = Counter()  # what was skipped
        self.episodes, self.teaches = 0, False
        on_bad: OnBad = (lambda _: self.notes.update(["broken records skipped"])) if skip_bad else stop
        for file in files:
            for episode, steps in read_steps(file, lambda kind, _: self.notes.update([kind]), on_bad):
                rows = []
                for position, step in steps:
                    with located(step.where, on_bad):
                        rows.append(_row(episode, position, step))
                self.episodes += 1
                self.timelines += parts(self.episodes, episode.task, rows)
                self.writes.update(tool.name for tool in episode.tools if not tool.read_only)
                self.teaches = self.teaches or any(episode.decisions())

    def totals(self) -> dict[str, Any]:
        rulings = [row.gate for timeline in self.timelines for row in timeline.rows if row.gate]
        calls = [ruling for ruling in rulings if ruling.kind == "call"]
        return {
            "steps": len(rulings),
            "kinds": dict.fromkeys(_KINDS, 0) | Counter(ruling.kind for ruling in rulings),
            "withheld": sum(ruling.withheld for ruling in rulings),
            "made": sum(not call.withheld for call in calls),
            "checked": sum(call.right is not None for call in calls),
            "wrong": sum(call.right is False for call in calls),
            "wrong_writes": sum(call.right is False and call.tools[0] in self.writes for call in calls),
        }


def _row(episode: Episode, position: int, step: LoggedStep) -> Row:
    end = position + 1
    while end in episode.joined:
        end += 1
    turn = [event for event in episode.events[position:end] if event.kind in ("call", "reply")]
    logged, result = step.logged, step.logged["gate"]
    if result["result"] not in _KINDS:
        raise ValueError(f"{result['result']!r} is not a result of the gate")
    top = [(str(each["name"]), _probability(each["p"])) for each in logged.get("top", ())[:TOP]]
    done = None if logged.get("done") is None else _probability(logged["done"])
    ruling = Ruling.of(result, None, withheld=logged["sampled"] is True)
    # Only a step that the LLM took without knowing the gate's result can check that result.
    if ruling.withheld and turn and (step.outcome is None or step.outcome.whole):
        ruling = Ruling.of(result, _agrees(ruling, result, turn), withheld=True)
    by = step.outcome.by if step.outcome and step.outcome.by in ("gate", "cheap", "strong") else ""
    return Row(top, done, ruling, [*map(action_of, turn)], text_of(episode.events, position, turn, result), by)


def _agrees(ruling: Ruling, result: dict[str, Any], turn: Sequence[Event]) -> bool:
    calls = [event for event in turn if event.kind == "call"]
    chosen = [call.arguments for call in calls if call.tool in ruling.tools]
    if ruling.kind == "call":
        return arguments_text(result.get("arguments", {})) in chosen
    return bool(chosen) or not calls


def _probability(value: Any) -> float:
    if not (isinstance(value, int | float) and 0 <= value <= 1):
        raise ValueError(f"{value!r} is not a probability")
    return float(value)

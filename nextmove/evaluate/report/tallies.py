"""Counts over every replayed decision, so that the page need not hold them all."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from nextmove.evaluate.report.timelines import Row, Timeline

NOTCHES = 1000  # of the slider
_LISTED, _LISTED_WRITES = 10, 5


class ToolResult(NamedTuple):
    name: str
    logged: int
    chosen: int
    agreed: int
    calls: int  # by the gate
    wrong_calls: int

    @property
    def mistakes(self) -> int:
        """The steps where the model missed it, and those where it chose it wrongly."""
        return self.logged + self.chosen - 2 * self.agreed


class Mistake(NamedTuple):
    timeline: int
    step: int
    row: Row
    after: str  # what the agent had just been told


class Tallies:
    def __init__(self, timelines: Sequence[Timeline]) -> None:
        self._timelines = timelines
        self._rows = [row for timeline in timelines for row in timeline.rows]
        self._pairs = Counter((row.top[0][0], row.actions[0]) for row in self._rows)
        self.confidence = np.array([row.top[0][1] for row in self._rows])
        self.correct = np.array([*map(_agrees, self._rows)])

    def tools(self) -> list[ToolResult]:
        """The agent's commonest first."""
        logged, chosen = Counter(row.actions[0] for row in self._rows), Counter(row.top[0][0] for row in self._rows)
        calls = [row.gate for row in self._rows if row.gate and row.gate.kind == "call"]
        made = Counter(call.tools[0] for call in calls)
        wrong = Counter(call.tools[0] for call in calls if not call.right)
        return [
            ToolResult(name, logged[name], chosen[name], self._pairs[name, name], made[name], wrong[name])
            for name in sorted({*logged, *chosen, *made}, key=lambda name: (-logged[name], name))
        ]

    def errors(self) -> Counter[str]:
        """The gate's, by the kind of result."""
        return Counter(row.gate.kind for row in self._rows if row.gate and row.gate.right is False)

    def confusions(self) -> list[tuple[str, str, int]]:
        """The model's choice, the agent's, and how often."""
        return [(*pair, count) for pair, count in self._pairs.most_common() if pair[0] != pair[1]][:_LISTED]

    def mistakes(self, writes: Collection[str]) -> list[Mistake]:
        """The most confident, and then the most confident of the other wrong writes, as those cost the most."""
        found = [
            Mistake(place, step, row, row.text.get("user") or (each.rows[step - 1].text.get("got", "") if step else ""))
            for place, each in enumerate(self._timelines)
            for step, row in enumerate(each.rows)
            if not _agrees(row)
        ]
        found.sort(key=lambda mistake: -mistake.row.top[0][1])
        return found[:_LISTED] + [each for each in found[_LISTED:] if each.row.top[0][0] in writes][:_LISTED_WRITES]

    def sweep(self, writes: Collection[str]) -> list[list[int]]:
        """At each notch of the slider: the decisions that reach it, the wrong ones, and the wrong writes."""
        write = np.array([row.top[0][0] in writes for row in self._rows])
        groups = (self.confidence, self.confidence[~self.correct], self.confidence[~self.correct & write])
        thresholds = np.arange(NOTCHES + 1) / NOTCHES
        return [(len(group) - np.searchsorted(np.sort(group), thresholds)).tolist() for group in groups]


def _agrees(row: Row) -> bool:
    return row.top[0][0] == row.actions[0]

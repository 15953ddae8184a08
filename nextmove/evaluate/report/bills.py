"""What the gate would save at each of some fixed thresholds, for the page's slider."""

import random
from collections.abc import Callable, Mapping
from typing import Any

from nextmove.gate.policy import Policy
from nextmove.gate.saving import Saving, summary

_TAUS = [step / 20 for step in range(4, 21)]  # below these it calls at nearly every step
_MOST_EPISODES = 100  # each is replayed at every threshold
_USUAL_TAU = 0.5


class Bills:
    """Keeps a fixed random draw of the episodes."""

    def __init__(self) -> None:
        self.drawn: list[Callable[[float], Saving]] = []
        self._seen, self._rng = 0, random.Random(0)

    def add(self, saving_at: Callable[[float], Saving]) -> None:
        self._seen += 1
        place = len(self.drawn) if self._seen <= _MOST_EPISODES else self._rng.randrange(self._seen)
        if place < _MOST_EPISODES:
            self.drawn[place : place + 1] = [saving_at]

    def sweep(self, start: float) -> list[dict[str, float]]:
        found = {tau: summary(saving_at(tau) for saving_at in self.drawn) for tau in sorted({*_TAUS, start})}
        shown = ("bill_saved", "turns_saved", "needless")
        return [{"tau": tau} | {name: figures[name] for name in shown} for tau, figures in found.items()]


def own_threshold(gate: Mapping[str, Any], tau: float | None) -> float:
    """The confidence from which the gate that was replayed makes a read."""
    policy = Policy.stored(gate, {})
    known = (tau, policy.thresholds.read, policy.goal and policy.goal.floor, _USUAL_TAU)
    return round(next(each for each in known if isinstance(each, int | float)), 3)

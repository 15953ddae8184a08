"""The live risk: how often the calls that the gate withheld were not among the strong LLM's."""

import logging
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from math import log

logger = logging.getLogger("nextmove")

_TASKS = 200  # the latest, so that a long good past cannot hide a drift
_FALSE_ALARM = 0.001  # small, as the test is run again after every call


@dataclass(frozen=True)
class LiveRisk:
    """Over the latest tasks with an audited call. `drifted` says that `risk` is significantly above the model's."""

    tasks: int = 0
    calls: int = 0
    wrong: int = 0
    drifted: bool = False

    @property
    def risk(self) -> float | None:
        return self.wrong / self.calls if self.calls else None


class Audits:
    """`promised` is asked each time, as a server can change its model."""

    def __init__(self, promised: Callable[[], float | None]) -> None:
        self.live = LiveRisk()
        self._promised = promised
        self._tasks: OrderedDict[int, tuple[int, int]] = OrderedDict()  # calls, and wrong ones
        self._warned = False

    def add(self, task: int, is_wrong: bool) -> None:
        self._count(task, 1, is_wrong)

    def move(self, old: int, new: int, calls: int, wrong: int) -> None:
        """Count a conversation's calls under another task, now that more of it is known."""
        had, had_wrong = self._tasks.pop(old, (0, 0))
        if had > calls:
            self._tasks[old] = (had - calls, min(max(had_wrong - wrong, 0), had - calls))
        self._count(new, calls, wrong)

    def _count(self, task: int, calls: int, wrong: int) -> None:
        had, had_wrong = self._tasks.pop(task, (0, 0))
        self._tasks[task] = (had + calls, had_wrong + wrong)
        if len(self._tasks) > _TASKS:
            self._tasks.popitem(last=False)
        calls, wrong = map(sum, zip(*self._tasks.values(), strict=True))
        promised = self._promised()
        if promised is None or wrong / calls <= promised:
            self.live, self._warned = LiveRisk(len(self._tasks), calls, wrong), False
            return
        # Kish's effective size, as though the calls of one task were all right or all wrong together.
        size = calls**2 / sum(own**2 for own, _ in self._tasks.values())
        drifted = size * _divergence(wrong / calls, promised) > -log(_FALSE_ALARM)  # Chernoff's bound
        self.live = LiveRisk(len(self._tasks), calls, wrong, drifted)
        if drifted and not self._warned:
            self._warned = True
            logger.warning(
                "Drift: %d of %d audited calls were wrong, in %d tasks, against a risk of %g. Train on the decision "
                "log with --from, or go back to shadow mode.",
                *(wrong, calls, len(self._tasks), promised),
            )


def _divergence(rate: float, promised: float) -> float:
    return sum(seen * log(seen / expected) for seen, expected in ((rate, promised), (1 - rate, 1 - promised)) if seen)

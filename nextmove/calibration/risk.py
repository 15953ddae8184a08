"""Thresholds that keep a stated risk, by Learn then Test (Angelopoulos, Bates, Candès, Jordan and Lei, 2021).

Each threshold is a hypothesis, that it breaks the risk. They are tested from the strictest down, and the search ends at
the first that cannot be rejected, so the chance of any false rejection stays at the level of a single test.

The risk is the mean, over tasks, of the share of a task's acts that are wrong. No sample can bound the rate over all
acts, as a kind of task that it lacks may make any number of them.
"""

from collections.abc import Sequence
from itertools import dropwhile
from math import ceil, log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

DOUBT = 0.1  # the whole promise is made with 90% confidence
_SPARE_TASKS = 1.25  # times the fewest that could pass: with less, one mistake fails a threshold

Counts = NDArray[Any]  # [tasks]


class Acts(NamedTuple):
    """What the gate would do with no threshold: for each act, its task's number, its confidence and its outcome."""

    tasks: NDArray[np.int64]
    confidence: NDArray[np.float64]
    wrong: NDArray[np.bool_]

    def above(self, threshold: float) -> tuple[Counts, Counts]:
        """The wrong acts and all acts of each task that has any."""
        kept = self.confidence >= threshold
        wrong, made = np.bincount(self.tasks, kept & self.wrong), np.bincount(self.tasks, kept)
        return wrong[made > 0], made[made > 0]


def lowest_threshold(acts: Acts, risk: float, doubt: float = DOUBT) -> float | None:
    chosen = None
    for threshold in _testable(acts, risk, doubt):
        if p_value(*acts.above(threshold), risk, doubt) > doubt:
            break
        chosen = threshold
        if threshold <= acts.confidence.min():  # nothing is known of what lies below
            break
    return chosen


def p_value(wrong: Counts, made: Counts, risk: float, doubt: float = DOUBT) -> float:
    """The bound on the mean over tasks keeps the promise. The pooled test guards against busy tasks that err."""
    return max(_by_betting(wrong / made, risk, doubt), _pooled(wrong, made, risk)) if len(made) > 1 else 1.0


def doubts(writes: bool) -> dict[str, float]:
    """Each kind's share of the doubt, so that all hold together. Calls get most, as only they save a turn."""
    calls = {"read": 0.4, "write": 0.4} if writes else {"read": 0.8}
    return {kind: share * DOUBT for kind, share in (calls | {"stop": 0.2}).items()}


def fewest_tasks(risk: float, doubt: float = DOUBT) -> int:
    """With fewer, not even a gate that never errs could pass."""
    return ceil(log(1 / doubt) / log(1 + risk))


def tasks_needed(acts: Acts, tasks: int, risk: float, doubt: float = DOUBT) -> int | None:
    """Roughly how many tasks like these would pass, or None if the errors are too frequent for any number."""
    wrong, made = acts.above(_testable(acts, risk, doubt)[0])
    if not len(made):
        return None
    growth = max(np.log1p(bet * (risk - wrong / made)).mean() for bet in (0.1, 0.25, 0.5, 1))
    if growth <= 0 or wrong.sum() >= risk * made.sum():
        return None
    return max(ceil(1.25 * log(1 / doubt) / growth * tasks / len(made)), ceil(1.25 * tasks))  # with room for bad luck


def smallest_shortlist(masses: Sequence[NDArray[np.float64]], rate: float) -> float | None:
    """The least mass that holds the right tool at this rate in a new task, from the masses that each task needed.

    This is conformal risk control (Angelopoulos, Bates, Fisch, Lei and Schuster, 2022), with a task's share of misses
    as its loss.
    """
    allowed = (1 - rate) * (len(masses) + 1) - 1
    if allowed < 0:
        return None
    needed, weights = np.concatenate(masses), np.concatenate([np.full(len(each), 1 / len(each)) for each in masses])
    order = np.argsort(-needed)
    missed = int(np.searchsorted(weights[order].cumsum(), allowed, "right"))
    return float(needed[order][min(missed, len(order) - 1)])


def _testable(acts: Acts, risk: float, doubt: float) -> list[float]:
    """Without the thresholds that too few tasks reach, which would end the search at once. It sees no outcome."""
    sequence, enough = _sequence(risk), _SPARE_TASKS * fewest_tasks(risk, doubt)
    enough = min(enough, len(acts.above(sequence[-1])[1]) / _SPARE_TASKS)
    return [*dropwhile(lambda threshold: len(acts.above(threshold)[1]) < enough, sequence)]


def _sequence(risk: float) -> list[float]:
    """It starts where a calibrated gate is well within the risk and still acts in most tasks."""
    return [round(1 - doubt, 4) for doubt in np.geomspace(risk, 0.9, 60).tolist()]


def _by_betting(rates: Counts, risk: float, doubt: float) -> float:
    """The bound of Waudby-Smith and Ramdas (2020), exact for any number of tasks. Each bet sees earlier tasks only."""
    seen = np.arange(2, len(rates) + 2)
    means = (0.5 + rates.cumsum()) / seen
    variances = np.r_[0.25, (0.25 + ((rates - means) ** 2).cumsum()) / seen][:-1]
    bets = np.minimum(1, np.sqrt(2 * log(1 / doubt) / (len(rates) * variances)))
    return float(np.exp(-np.log1p(bets * (risk - rates)).cumsum().max()))


def _pooled(wrong: Counts, made: Counts, risk: float) -> float:
    """A t test on each task's wrong acts beyond its allowance, as busy tasks may be the ones that err."""
    excess = wrong - risk * made
    return float(stdtr(len(excess) - 1, excess.mean() * np.sqrt(len(excess)) / (excess.std(ddof=1) + 1e-12)))

"""Ratios with 95% intervals, where the rows of one cluster, such as a task's episodes, are not independent."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from scipy.special import stdtrit


class Estimate(NamedTuple):
    value: float
    variance: float
    clusters: int

    @property
    def interval(self) -> tuple[float, float] | None:
        """None for one cluster, which shows no spread."""
        if self.clusters < 2:
            return None
        margin = float(stdtrit(self.clusters - 1, 0.975)) * math.sqrt(self.variance)
        return self.value - margin, self.value + margin

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.variance + other.variance, min(self.clusters, other.clusters))

    def is_above(self, limit: float) -> bool:
        return self.interval is not None and self.interval[0] > limit

    def is_below(self, limit: float) -> bool:
        return self.interval is not None and self.interval[1] < limit


def ratio(clusters: Iterable[tuple[float, float]]) -> Estimate | None:
    """The sum of the parts over the sum of the wholes, from each cluster's part and whole."""
    pairs = [(part, whole) for part, whole in clusters if part or whole]
    if not (total := sum(whole for _, whole in pairs)):
        return None
    value, count = sum(part for part, _ in pairs) / total, len(pairs)
    spread = sum((part - value * whole) ** 2 for part, whole in pairs) / total**2
    return Estimate(value, spread * count / max(count - 1, 1), count)


def proportion(clusters: Iterable[tuple[float, float]]) -> Estimate | None:
    """With the variance of one more success and one more failure, or a run of successes would look certain."""
    pairs = [*clusters]
    if (plain := ratio(pairs)) is None:
        return None
    size = sum(whole for _, whole in pairs) / plain.clusters
    padded = ratio([*pairs, (size, size), (0, size)])
    return plain._replace(variance=max(plain.variance, padded.variance if padded else 0))


def figure(estimate: Estimate | None, low: float = -math.inf, high: float = math.inf) -> dict[str, Any] | None:
    """For JSON, with the interval cut to what is possible."""
    if estimate is None:
        return None
    interval = estimate.interval and [min(max(bound, low), high) for bound in estimate.interval]
    return {"value": estimate.value, "interval": interval}

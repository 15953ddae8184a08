"""A bounded part of the logs, for work that should not grow with them."""

import random
from collections import Counter
from collections.abc import Container, Iterable, Iterator

from nextmove.data.episodes import Episode


def spread_over_tasks(
    episodes: Iterable[Episode], most_decisions: float, seed: int = 0, tasks: Container[str] | None = None
) -> Iterator[Episode]:
    """Successful episodes, one of every task before a second of any. `episodes` is walked twice."""
    rng = random.Random(seed)
    sizes = [
        (rng.random(), number, episode.task, size)
        for number, episode in enumerate(episodes)
        if episode.successful and (tasks is None or episode.task in tasks) and (size := len([*episode.decisions()]))
    ]
    runs, order = Counter[str](), []
    for draw, number, task, size in sorted(sizes):
        runs[task] += 1
        order.append((runs[task], draw, number, size))
    taken, total = set(), 0
    for _, _, number, size in sorted(order):
        if total >= most_decisions:
            break
        taken.add(number)
        total += size
    return (episode for number, episode in enumerate(episodes) if number in taken)

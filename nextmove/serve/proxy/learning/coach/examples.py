"""Which episodes an agent's next model learns from, and when there are enough.

Only ungated episodes count. A gated one lacks the very steps that the gate is good at, and has the gate's own calls.
"""

import sqlite3
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from nextmove.data.writing import episode_line
from nextmove.serve.proxy.learning.coach.evidence import USABLE, usable_now
from nextmove.serve.proxy.learning.ledger.database import Ledger
from nextmove.serve.proxy.learning.ledger.episodes import read_episode
from nextmove.serve.proxy.learning.options import Options

_MOST_A_TASK = 4  # further repeats teach little
_MOST_TURNS = 8000  # which keeps a training to minutes
_MOST_HELD = 50  # tasks
_GROWTH = 0.5  # of the latest training's episodes, before the next


class Examples(NamedTuple):
    episodes: list[int]
    tasks: set[str]
    at: float
    lacking: str = ""  # why training must wait


def examples_for(ledger: Ledger, agent: sqlite3.Row, options: Options) -> Examples:
    """The latest quarter of the tasks is held back, so a model can be tried the moment that it is trained."""
    now = time.time()
    rows = ledger.rows(
        f"""SELECT e.id, e.task, e.setup, e.began, e.turns FROM episodes e JOIN setups s ON s.id = e.setup
        WHERE s.agent = ? AND e.began >= ? AND {USABLE} AND e.success IS NOT 0
        AND EXISTS (SELECT 1 FROM parts WHERE episode = e.id AND teaches) ORDER BY e.id""",
        *(agent["id"], agent["drifted"], *usable_now()),
    )
    tasks = [*dict.fromkeys(row["task"] for row in rows)]
    if len(tasks) < options.min_tasks:
        return Examples(
            [], set(), now, f"More tasks: it has {len(tasks)} of the {options.min_tasks} that it trains on."
        )

    repeats, new = Counter[tuple[str, str]](), 0
    for row in rows:
        repeats[row["task"], row["setup"]] += 1
        new += row["began"] > agent["trained"] and repeats[row["task"], row["setup"]] <= _MOST_A_TASK
    needed = max(options.min_tasks // 2, round(agent["examples"] * _GROWTH))
    if agent["examples"] and new < needed:
        return Examples(
            [], set(), now, f"More tasks: it has {new} of the {needed} new episodes that it trains again on."
        )

    held = set(tasks[-max(options.trial_tasks, min(len(tasks) // 4, _MOST_HELD)) :])
    chosen, taken, turns = list[int](), Counter[str](), 0
    for row in reversed(rows):
        has_room = turns < _MOST_TURNS or len(taken) < options.min_tasks
        if has_room and row["task"] not in held and taken[row["task"]] < _MOST_A_TASK:
            chosen.append(row["id"])
            taken[row["task"]] += 1
            turns += row["turns"]
    return Examples(chosen[::-1], set(taken), now)


def write_log(ledger: Ledger, examples: Examples, path: Path) -> None:
    with path.open("w", encoding="utf-8") as log:
        log.writelines(map(episode_line, filter(None, (read_episode(ledger, each) for each in examples.episodes))))

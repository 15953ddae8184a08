"""What ungated episodes say of a model: whether it pays, and whether it has stopped paying."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nextmove.serve.proxy.learning.estimates import Estimate, ratio
from nextmove.serve.proxy.learning.ledger.database import Ledger

MOST_NEEDLESS = 0.5  # of a model's calls. Training aims at a third, so that chance alone seldom reaches this
# Traffic does not say when an episode ends. One that has been quiet for so long is used, and again if it goes on.
QUIET_AFTER_REPLY, QUIET_AFTER_CALL = 2.0, 20.0
USABLE = "e.arm != 'gated' AND e.whole AND e.seen < ? - iif(e.replied, ?, ?)"  # with `usable_now()`

_WINDOW = 400  # the latest episodes, that a model is judged on
_BATCH = 48
_LEAST_GAIN = 0.005  # of the bill, for which a model is replaced
_DRIFT_WINDOWS = (8, 32, 128)  # the short one sees a sudden change, and the long one a slight one
_FEWEST_FOR_DRIFT = 5


def usable_now() -> tuple[float, float, float]:
    return time.time(), QUIET_AFTER_REPLY, QUIET_AFTER_CALL


class Evidence(NamedTuple):
    """Latest first."""

    model: int
    replayed: Sequence[sqlite3.Row]
    waiting: Sequence[sqlite3.Row]

    @property
    def tasks(self) -> int:
        return len({row["task"] for row in self.replayed})

    @property
    def batch(self) -> list[sqlite3.Row]:
        """The next to replay: of as many tasks as there are, in an order that has nothing to do with time."""
        ranks = defaultdict[str, int](int)
        ranked = []
        for row in self.waiting:
            ranks[row["task"]] += 1
            ranked.append((ranks[row["task"]], row["task"], row))
        return [row for *_, row in sorted(ranked, key=lambda each: each[:2])[:_BATCH]]


def evidence(ledger: Ledger, setup: str, model: int, since: float, unseen_by: int | None) -> Evidence:
    """From the episodes begun `since`, but for the tasks that one model was trained on."""
    rows = ledger.rows(
        f"""SELECT e.id, e.task, e.seen, e.turns AS had, r.* FROM episodes e
        LEFT JOIN replays r ON r.episode = e.id AND r.model = ? AND r.turns = e.turns
        WHERE e.setup = ? AND e.began >= ? AND {USABLE}
        AND e.task NOT IN (SELECT task FROM trained_tasks WHERE model = ?) ORDER BY e.id DESC LIMIT ?""",
        *(model, setup, since, *usable_now(), unseen_by, _WINDOW),
    )
    return Evidence(model, [row for row in rows if row["model"]], [row for row in rows if not row["model"]])


def share(rows: Sequence[sqlite3.Row], part: str, whole: str, by: str = "task") -> Estimate | None:
    sums = defaultdict[object, list[float]](lambda: [0, 0])
    for row in rows:
        sums[row[by]][0] += row[part]
        sums[row[by]][1] += row[whole]
    return ratio((part, whole) for part, whole in sums.values())


def bill_saved(rows: Sequence[sqlite3.Row], by: str = "task") -> Estimate | None:
    unit = "bill" if all(row["bill"] for row in rows if row["weight"]) else "weight"
    return share([row for row in rows if row[unit]], f"{unit}_saved", unit, by)


def objection(trial: Evidence, rival: Evidence | None) -> str:
    """Why the model on trial should not answer, or nothing. `rival` is the one that does, on the same episodes."""
    saving, needless = bill_saved(trial.replayed), share(trial.replayed, "needless", "calls")
    if saving is None or needless is None:
        return "it would have made no call"
    if any(row["wrong_writes"] for row in trial.replayed):
        return "it would have made a wrong write"
    if needless.value > MOST_NEEDLESS:
        return f"{needless.value:.0%} of its calls would have been needless"
    if not saving.is_above(0):
        return f"it would have saved {saving.value:.1%} of the bill, which is not surely above zero"
    if rival is not None:
        theirs = {row["id"]: row["weight_saved"] for row in rival.replayed}
        both = [row for row in trial.replayed if row["id"] in theirs]
        if sum(row["weight_saved"] - theirs[row["id"]] - _LEAST_GAIN * row["weight"] for row in both) <= 0:
            return "it would have saved no more than the model that answers"
    return ""


def drift(audits: Evidence) -> str:
    """Why the model should stop answering, or nothing. Episodes count as independent here, which errs toward it."""
    for size in _DRIFT_WINDOWS:
        rows = [row for row in audits.replayed if row["calls"]][:size]
        needless, saving = share(rows, "needless", "calls", "id"), bill_saved(rows, "id")
        if len(rows) < _FEWEST_FOR_DRIFT or needless is None:
            break
        if needless.is_above(MOST_NEEDLESS):
            return f"drift: {needless.value:.0%} of the calls in the latest audits were needless"
        if saving and saving.is_below(0):
            return f"drift: the latest audits show a bill that is {-saving.value:.1%} higher"
    return ""

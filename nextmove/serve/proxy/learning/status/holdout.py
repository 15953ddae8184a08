"""Gated episodes against those that were held out: the one measure that includes what the gate does to the LLM."""

from typing import Any

from nextmove.serve.proxy.learning.arms import Arm
from nextmove.serve.proxy.learning.estimates import figure, proportion, ratio
from nextmove.serve.proxy.learning.ledger.database import Ledger

# The threads of one name are one episode. Its cost is unknown if that of any reply is.
_BY_TASK = """
WITH whole AS (
    SELECT min(task) AS task, sum(e.turns - e.answered) AS turns, max(success) AS success,
        iif(count(e.{unit}) = count(*), sum(e.{unit}), NULL) AS cost
    FROM episodes e JOIN setups s ON s.id = setup WHERE agent = ? AND arm = ? GROUP BY name
)
SELECT count(*) AS episodes, total(turns) AS turns, total(cost) AS cost, count(cost) AS costs,
    total(success) AS success, count(success) AS outcomes
FROM whole GROUP BY task
"""


def comparison(ledger: Ledger, agent: str, is_priced: bool) -> dict[str, Any] | None:
    """Means for an episode. `turns` are the LLM's, and `difference` is gated less held out. None with no holdout."""
    query = _BY_TASK.format(unit="bill" if is_priced else "weight")
    if not (held := ledger.rows(query, agent, Arm.HOLDOUT)):
        return None
    arms = {"gated": ledger.rows(query, agent, Arm.GATED), "holdout": held}
    result: dict[str, Any] = {"cost_unit": "dollars" if is_priced else "input_tokens", "difference": {}}
    for arm, tasks in arms.items():
        result[arm] = {name: sum(task[name] for task in tasks) for name in ("episodes", "outcomes")}
    for name, count, measure in (
        ("cost", "costs", ratio),
        ("turns", "episodes", ratio),
        ("success", "outcomes", proportion),
    ):
        gated, ungated = (measure((task[name], task[count]) for task in tasks) for tasks in arms.values())
        most = 1 if name == "success" else float("inf")
        result["gated"][name], result["holdout"][name] = figure(gated, 0, most), figure(ungated, 0, most)
        result["difference"][name] = figure(gated and ungated and gated.minus(ungated), -most, most)
    return result

"""What the inserted turns saved. No bill shows a request that was never sent, so it is an estimate."""

import sqlite3
from collections.abc import Sequence
from typing import Any

from nextmove.cost import Usage
from nextmove.serve.proxy.learning.coach.evidence import share
from nextmove.serve.proxy.learning.ledger.setups import prices_in, weight_of

_FEWEST_TASKS = 5  # audited ones. With fewer, the interval is wider than the plain bounds


def saving(
    setups: Sequence[sqlite3.Row], replays: Sequence[Sequence[sqlite3.Row]], usage: Usage, bill: float | None
) -> dict[str, Any]:
    """`share` is of what the bill would have been. Setups' intervals are added, which can only widen them."""
    answering = [(setup, rows) for setup, rows in zip(setups, replays, strict=True) if setup["answered"]]
    weights = [_saved(setup, rows, "weight") for setup, rows in answering]
    dollars = None if bill is None else _sums([_saved(setup, rows, "bill") for setup, rows in answering])
    paid, saved = (bill, dollars) if bill and dollars else (weight_of(usage), _sums(weights))
    shares = [amount / (paid + amount) if paid + amount > 0 else -1.0 for amount in saved]
    return {
        "audited": bool(answering) and all(_is_audited(rows) for _, rows in answering),
        "dollars": dollars and _figure(dollars),
        "input_tokens": _figure(_sums(weights)),
        "share": _figure(shares) if paid else None,
    }


def _saved(setup: sqlite3.Row, replays: Sequence[sqlite3.Row], unit: str) -> tuple[float, ...]:
    """The estimate and its bounds: the calls that were inserted, times what a call saved in the audits, needless ones
    counted. Without audits, from every call being needless to each saving a turn."""
    replays = [row for row in replays if row[unit] is not None]
    if _is_audited(replays) and (a_call := share(replays, f"{unit}_saved", "calls")) and a_call.interval:
        return tuple(setup["answered"] * amount for amount in (a_call.value, *a_call.interval))
    cost = prices.cost if unit == "bill" and (prices := prices_in(setup)) else weight_of
    most = cost(Usage(read=setup["spared_read"], output=setup["spared_output"]))
    return most, -cost(Usage(plain=setup["added_plain"], read=setup["added_read"])), most


def _is_audited(replays: Sequence[sqlite3.Row]) -> bool:
    return len({row["task"] for row in replays if row["calls"]}) >= _FEWEST_TASKS


def _sums(rows: Sequence[tuple[float, ...]]) -> list[float]:
    return [sum(row[column] for row in rows) for column in range(3)]


def _figure(amounts: Sequence[float]) -> dict[str, Any]:
    return {"value": amounts[0], "interval": [*amounts[1:]]}

"""The object that `nextmove status --json` prints. The text, the page and the metrics are all made from it."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from filelock import FileLock, Timeout

from nextmove.cost import Usage
from nextmove.serve.proxy.learning.coach.evidence import bill_saved, share
from nextmove.serve.proxy.learning.estimates import figure
from nextmove.serve.proxy.learning.ledger.database import LEADER_LOCK, VERSION, Ledger
from nextmove.serve.proxy.learning.ledger.episodes import read_episode
from nextmove.serve.proxy.learning.ledger.setups import usage_in
from nextmove.serve.proxy.learning.status.holdout import comparison
from nextmove.serve.proxy.learning.status.money import saving

_LATEST_CALLS = 10
_MOST_REPLAYS = 2000  # of a setup
_SHOWN_OPENING = 80


def report(ledger: Ledger) -> dict[str, Any]:
    setups = ledger.rows("SELECT * FROM setups ORDER BY agent, seen DESC")
    agents = [_agent(ledger, [*own]) for _, own in groupby(setups, lambda setup: setup["agent"])]
    agents.sort(key=lambda agent: -agent["requests"])
    return {"version": VERSION, "running": _is_running(ledger), "bytes": ledger.size, "agents": agents}


def episodes(ledger: Ledger) -> list[dict[str, Any]]:
    """Latest first, with the names that `nextmove forget` and the outcomes' route take."""
    rows = ledger.rows(
        """SELECT e.name, s.agent, e.seen AS at, e.arm, e.turns, e.answered AS turns_answered, e.success,
        e.id FROM episodes e JOIN setups s ON s.id = setup ORDER BY e.seen DESC"""
    )
    listed = []
    for row in map(dict, rows):
        episode = read_episode(ledger, row.pop("id"))
        opening = next((event.text for event in (episode.events if episode else ()) if event.kind == "user"), "")
        success = None if row["success"] is None else bool(row["success"])
        listed.append(row | {"success": success, "opening": opening[:_SHOWN_OPENING]})
    return listed


def _agent(ledger: Ledger, setups: Sequence[sqlite3.Row]) -> dict[str, Any]:
    """It is described by its latest setup, and its figures are those of all."""
    latest, replays = setups[0], [_replays(ledger, setup) for setup in setups]
    audited = [row for rows in replays for row in rows]
    usage = sum(map(usage_in, setups), Usage())
    is_priced = all(setup["prices"] for setup in setups if usage_in(setup) != Usage())
    bill = sum(setup["bill"] or 0 for setup in setups) if is_priced and latest["prices"] else None
    calls = ledger.rows(
        """SELECT i.at, e.name AS episode, i.tool, i.arguments FROM inserted i CROSS JOIN episodes e ON e.id = i.episode
        JOIN setups s ON s.id = e.setup WHERE s.agent = ? ORDER BY i.at DESC LIMIT ?""",
        *(latest["agent"], _LATEST_CALLS),
    )
    return {
        "id": latest["agent"],
        **_setup(ledger, latest),
        "busy": bool(ledger.value("SELECT busy FROM agents WHERE id = ?", latest["agent"])),
        **{name: sum(setup[name] for setup in setups) for name in ("episodes", "requests", "turns", "unmetered")},
        "turns_answered": sum(setup["answered"] for setup in setups),
        "obstructed": sum(setup["obstructed"] for setup in setups),
        "obstacle": next(filter(None, (setup["obstacle"] for setup in setups)), None),
        "usage": {kind: round(tokens) for kind, tokens in asdict(usage).items()},
        "bill": bill,
        "saving": saving(setups, replays, usage, bill),
        "audits": {
            "episodes": len(audited),
            "calls": sum(row["calls"] for row in audited),
            "needless_calls": sum(row["needless"] for row in audited),
            "wrong_writes": sum(row["wrong_writes"] for row in audited),
            "needless": figure(share(audited, "needless", "calls"), 0, 1),
            "turns_saved": figure(share(audited, "saved", "tried"), 0, 1),
            "bill_saved": figure(bill_saved(audited), high=1),
        },
        "holdout": comparison(ledger, latest["agent"], bill is not None),
        "latest_calls": [*map(dict, calls)],
        "other_setups": [_setup(ledger, setup) for setup in setups[1:]],
    }


def _setup(ledger: Ledger, setup: sqlite3.Row) -> dict[str, Any]:
    models = {
        name: ledger.value("SELECT name FROM models WHERE id = ?", setup[column])
        for name, column in (("model", "model"), ("previous_model", "previous"))
    }
    about = {"upstream_model": setup["llm"], "tools": json.loads(setup["names"]), "reads": json.loads(setup["reads"])}
    standing = {"stage": setup["stage"], "waiting_for": setup["waiting"] or None, "cause": setup["cause"] or None}
    return standing | about | models | {"last_seen": setup["seen"]}


def _replays(ledger: Ledger, setup: sqlite3.Row) -> list[sqlite3.Row]:
    """Of its model, or else of the newest that was tried there."""
    own = "FROM replays r JOIN episodes e ON e.id = episode WHERE setup = ?"
    model = setup["model"] or ledger.value(f"SELECT max(model) {own}", setup["id"])
    return ledger.rows(
        f"SELECT task, r.* {own} AND model = ? ORDER BY e.id DESC LIMIT ?", setup["id"], model, _MOST_REPLAYS
    )


def _is_running(ledger: Ledger) -> bool:
    if ledger.folder is None:
        return True
    try:
        with FileLock(ledger.folder / LEADER_LOCK, blocking=False, mode=0o600):
            return False
    except Timeout:
        return True

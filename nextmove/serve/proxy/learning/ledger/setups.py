"""Telling agents apart, by their tools. A setup is an agent with one exact catalog and one LLM."""

import hashlib
import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields, replace
from typing import NamedTuple

from nextmove.console import printable
from nextmove.conversation.contents import as_text
from nextmove.conversation.events import Tool
from nextmove.cost import RELATIVE, Prices, Usage
from nextmove.serve.proxy.learning.ledger.database import Ledger, as_json

MOST_SETUPS = 200
_SAME_AGENT = 0.5  # two catalogs are one agent's if they share more than this of their tools' names
LONGEST_LLM = 100


class Setup(NamedTuple):
    id: str
    llm: str
    tools: Sequence[Tool]

    @property
    def names(self) -> list[str]:
        return [tool.name for tool in self.tools]


def setup_of(llm: str, tools: Iterable[Tool]) -> Setup:
    llm, ordered = printable(llm)[:LONGEST_LLM], sorted(tools, key=lambda tool: tool.name)
    return Setup(_digest([llm, _listed(ordered)])[:16], llm, ordered)


def likeness(names: Collection[str], others: Collection[str]) -> float:
    """Above zero for the catalogs of one agent."""
    either = {*names, *others}
    return (len({*names} & {*others}) / len(either) if either else 1.0) - _SAME_AGENT


def register(ledger: Ledger, setup: Setup, prices: Prices | None, at: float, model: int | None) -> None:
    """Add it if it is new, with `model` answering. Call it inside a transaction."""
    listed = prices and as_json([prices.input, prices.output, prices.read, prices.write, prices.long_write])
    if prices and (unpriced := ledger.rows("SELECT * FROM setups WHERE id = ? AND prices IS NULL", setup.id)):
        _price_the_past(ledger, unpriced[0], prices)
    if ledger.run("UPDATE setups SET seen = max(seen, ?), prices = ? WHERE id = ?", at, listed, setup.id):
        return
    known = ledger.rows("SELECT agent, llm, names, answering, cause FROM setups ORDER BY answering DESC, seen DESC")
    nearest = max(known, key=lambda row: likeness(setup.names, json.loads(row["names"])), default=None)
    if nearest and likeness(setup.names, json.loads(nearest["names"])) > 0:
        agent, changed = nearest["agent"], "the tools" if nearest["llm"] == setup.llm else "the upstream model"
        cause = f"{changed} changed" if model is None and (nearest["answering"] or nearest["cause"]) else ""
    else:
        agent, cause = _digest(setup.names)[:8], ""
        ledger.run("INSERT OR IGNORE INTO agents (id) VALUES (?)", agent)
    about = {"llm": setup.llm, "names": as_json(setup.names), "tools": as_json(_listed(setup.tools)), "prices": listed}
    standing = {"model": model, "answering": model is not None, "cause": cause}
    ledger.insert("setups", id=setup.id, agent=agent, seen=at, **about, **standing)
    _drop_oldest(ledger)


def catalog_of(row: sqlite3.Row) -> tuple[Tool, ...]:
    """Of a row of `setups`, with its hints."""
    reads, tools = json.loads(row["reads"]), (Tool(*listed) for listed in json.loads(row["tools"]))
    return tuple(replace(tool, read_only=tool.name in reads) for tool in tools)


def prices_in(row: sqlite3.Row) -> Prices | None:
    return Prices(*json.loads(row["prices"])) if row["prices"] else None


def usage_in(row: sqlite3.Row) -> Usage:
    return Usage(*(row[field.name] for field in fields(Usage)))


def weight_of(usage: Usage) -> float:
    """Its cost in plain input tokens, which needs no price."""
    return RELATIVE.cost(usage) * 1e6


def _price_the_past(ledger: Ledger, row: sqlite3.Row, prices: Prices) -> None:
    """For prices that are given only after a while. The meter's bill is exact, and the others are in proportion."""
    bill, weight = prices.cost(usage_in(row)), weight_of(usage_in(row))
    rate, own = bill / weight if weight else prices.input / 1e6, "SELECT id FROM episodes WHERE setup = ?"
    ledger.update("setups", row["id"], bill=bill)
    ledger.run("UPDATE episodes SET bill = weight * ? WHERE setup = ?", rate, row["id"])
    priced = "bill = weight * ?, bill_saved = weight_saved * ?"
    ledger.run(f"UPDATE replays SET {priced} WHERE episode IN ({own})", rate, rate, row["id"])


def _drop_oldest(ledger: Ledger) -> None:
    """A catalog that changes with every request must not fill the ledger, nor push out the setups that are in use."""
    order = "seen = (SELECT max(seen) FROM setups) DESC, requests > 100 DESC, seen DESC"
    if ledger.run(f"DELETE FROM setups WHERE id NOT IN (SELECT id FROM setups ORDER BY {order} LIMIT ?)", MOST_SETUPS):
        ledger.run("DELETE FROM agents WHERE id NOT IN (SELECT agent FROM setups)")


def _listed(tools: Iterable[Tool]) -> list[object]:
    return [[tool.name, tool.description, tool.parameters] for tool in tools]


def _digest(value: object) -> str:
    return hashlib.sha256(as_text(value).encode(errors="replace")).hexdigest()

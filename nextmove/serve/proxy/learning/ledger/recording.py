"""Adding an exchange to the ledger: to its setup's meter, and to its episode."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, astuple
from typing import NamedTuple

from nextmove.console import printable
from nextmove.conversation.events import Event
from nextmove.conversation.states import State
from nextmove.conversation.tasks import task_of
from nextmove.cost import Prices, Usage
from nextmove.data.redaction.redactor import Redactor
from nextmove.gate.bill import tokens_of, tokens_of_tools
from nextmove.serve.proxy.learning.arms import Arm
from nextmove.serve.proxy.learning.ledger.database import Ledger, as_json
from nextmove.serve.proxy.learning.ledger.joining import History, Parent
from nextmove.serve.proxy.learning.ledger.models import note_served
from nextmove.serve.proxy.learning.ledger.setups import LONGEST_LLM, Setup, register, weight_of
from nextmove.serve.proxy.learning.options import Options

LARGEST_EPISODE = 4_000_000  # characters, after which no more of its text is kept
_SHOWN_ARGUMENTS = 1000


class Exchange(NamedTuple):
    setup: Setup
    state: State
    answer: tuple[Event, ...]  # empty if the request failed
    at: float
    arm: Arm = Arm.SHADOW
    name: str = ""  # the client's for the episode
    task: str = ""  # and for the task
    inserted: bool = False
    cut: bool = False
    obstacle: str = ""  # why no turn could have been inserted
    usage: Usage | None = None
    added: Usage = Usage()  # the part of the prompt that inserted turns make up
    served: str = ""  # the LLM that the reply names
    billed: bool = True  # false for an error of the upstream's
    model: int | None = None  # that answers in this setup from the start, if it is new


class Recorder:
    def __init__(self, ledger: Ledger, options: Options) -> None:
        self._ledger, self._options = ledger, options
        self._redactor = Redactor(ledger.secret) if options.redact else None

    def record(self, exchange: Exchange) -> None:
        prices, usage = self._options.prices_of(exchange.setup.llm), exchange.usage
        history = History(self._ledger.secret, exchange.name, exchange.state)
        events = exchange.state.events + exchange.answer
        task = history.digest(exchange.task or task_of(events)).hex()
        if self._redactor:
            events = self._redactor.events(events, whole=True)
        with self._ledger.transaction():
            register(self._ledger, exchange.setup, prices, exchange.at, exchange.model)
            if exchange.served and self._options.learns:
                note_served(self._ledger, exchange.setup.id, exchange.served[:LONGEST_LLM])
            bill = self._meter(exchange, prices)
            if exchange.answer:
                episode = self._join(exchange, history, events, task)
                if not exchange.inserted:
                    self._ledger.add("episodes", episode, bill=bill, weight=weight_of(usage) if usage else None)

    def _meter(self, exchange: Exchange, prices: Prices | None) -> float | None:
        """Every request counts here, as the upstream bills a retry too. Gives its price."""
        setup, usage = exchange.setup.id, exchange.usage
        unmetered = exchange.billed and not exchange.inserted and usage is None
        counts = {"requests": 1, "unmetered": unmetered, "obstructed": bool(exchange.obstacle)}
        self._ledger.add("setups", setup, **counts, **asdict(usage or Usage()))
        if usage:
            self._ledger.add("setups", setup, added_plain=exchange.added.plain, added_read=exchange.added.read)
        if exchange.obstacle:
            self._ledger.update("setups", setup, obstacle=printable(exchange.obstacle))
        if not (usage and prices):
            return None
        bill = prices.for_prompt(usage.prompt).cost(usage)
        self._ledger.run("UPDATE setups SET bill = coalesce(bill, 0) + ? WHERE id = ?", bill, setup)
        return bill

    def _join(self, exchange: Exchange, history: History, events: Sequence[Event], task: str) -> int:
        """`events` are the history and the answer, as they are to be stored."""
        ledger, setup, asked = self._ledger, exchange.setup.id, len(exchange.state.events)
        parent = history.parent(ledger, exchange.answer, exchange.at)
        is_retry = parent is not None and parent.position == asked
        row, known, _ = parent = parent or self._begin(exchange)
        episode, turn = row["id"], row["turns"] + (not is_retry)

        withdrawn = ledger.run("DELETE FROM inserted WHERE episode = ? AND turn = ?", episode, turn)
        answered = exchange.inserted - withdrawn
        ledger.add("setups", setup, turns=not is_retry, answered=answered)
        if exchange.inserted:
            call = events[asked]
            shown = {"tool": printable(call.tool), "arguments": printable(call.arguments[:_SHOWN_ARGUMENTS])}
            ledger.insert("inserted", episode=episode, turn=turn, at=exchange.at, **shown)
        if answered > 0:
            prompt = tokens_of(*exchange.state.events) + tokens_of_tools(exchange.setup.tools)
            ledger.add("setups", setup, spared_read=prompt, spared_output=tokens_of(*exchange.answer))

        arm = Arm.GATED if row["answered"] + answered else exchange.arm
        is_kept = row["whole"] and row["size"] < LARGEST_EPISODE and self._keeps_text(exchange, arm)
        position = row["position"] + asked - known
        size = self._store(exchange, parent, events) if is_kept else 0
        latest = {"asked": history.key, "answer": history.signature(exchange.answer), "position": position}
        replied = exchange.answer[0].kind == "reply"
        about = {"setup": setup, "task": task, "arm": arm, "seen": exchange.at, "replied": replied, "whole": is_kept}
        ledger.update("episodes", episode, turns=turn, **latest, **about)
        ledger.add("episodes", episode, answered=answered, size=size)
        return int(episode)

    def _begin(self, exchange: Exchange) -> Parent:
        name, setup = printable(exchange.name) or secrets.token_hex(6), exchange.setup.id
        episode = self._ledger.insert("episodes", name=name, setup=setup, began=exchange.at, seen=exchange.at)
        self._ledger.add("setups", setup, episodes=1)
        return Parent(self._ledger.rows("SELECT * FROM episodes WHERE id = ?", episode)[0], 0, ())

    def _keeps_text(self, exchange: Exchange, arm: Arm) -> bool:
        """In memory, only what the user has asked to have replayed is kept."""
        options = self._options
        is_checked = arm != Arm.GATED and (options.audit_rate or options.holdout or options.mode == "shadow")
        is_wanted = options.folder or (options.model and is_checked)
        return bool(is_wanted and exchange.setup.tools and options.mode != "off")

    def _store(self, exchange: Exchange, parent: Parent, events: Sequence[Event]) -> int:
        """Only what is new. Turns that the proxy did not see being written teach nothing. Gives the size."""
        episode, asked, after = parent.row["id"], len(exchange.state.events), parent.position + len(parent.answer)
        offset, where = parent.row["position"] - parent.position, "WHERE episode = ? AND position = ?"
        earlier, between, answer = map(as_json, (events[parent.position : after], events[after:asked], events[asked:]))
        if parent.answer:
            self._ledger.run(f"UPDATE parts SET events = ? {where}", earlier, episode, parent.row["position"])
        else:
            self._ledger.run(f"DELETE FROM parts {where}", episode, parent.row["position"])
        if self._redactor and not offset:
            self._redact_again(episode, events[: parent.position])
        if after < asked:
            self._ledger.insert("parts", episode=episode, position=offset + after, events=between, teaches=False)
        teaches = not (exchange.inserted or exchange.cut or exchange.obstacle)
        usage = as_json(astuple(exchange.usage)) if exchange.usage and _is_plausible(exchange.usage, events) else None
        self._ledger.insert(
            "parts", episode=episode, position=offset + asked, events=answer, teaches=teaches, usage=usage
        )
        return len(earlier) + len(between)

    def _redact_again(self, episode: int, events: Sequence[Event]) -> None:
        """A word may turn out to be a name only when a later result says so."""
        query = "SELECT position, events FROM parts WHERE episode = ? AND position < ?"
        for position, stored in self._ledger.rows(query, episode, len(events)):
            if (again := as_json(events[position : position + len(json.loads(stored))])) != stored:
                self._ledger.run(
                    "UPDATE parts SET events = ? WHERE episode = ? AND position = ?", again, episode, position
                )


def record_outcome(ledger: Ledger, name: str, success: bool) -> bool:
    """False if no episode has that name."""
    return ledger.run("UPDATE episodes SET success = ? WHERE name = ?", success, printable(name)) > 0


def _is_plausible(usage: Usage, events: Sequence[Event]) -> bool:
    """Some gateways report a part of the prompt, or a constant. Beside that, any added result would look dear."""
    return usage.prompt > tokens_of(*events) / 2

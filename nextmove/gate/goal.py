"""`--goal`: whether a read is worth making, by its expected gain."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nextmove.conversation.events import Event
from nextmove.cost import RELATIVE, Usage
from nextmove.errors import NextmoveError
from nextmove.gate.bill import tokens_of

WORTH_IT = "the read is worth its cost"  # the reason of a goal's calls, which no promise of a risk covers
VERSION = 1


class Stakes(NamedTuple):
    """What the logs show of a turn's cost, in tokens."""

    catalog: float
    output: float  # of a turn with calls
    turns_left: float  # on average, after a turn
    results: Mapping[str, float]  # by tool
    turn_shares: Mapping[str, float]  # how much of a turn a call of each tool is, as several may share one

    def odds(self, events: Sequence[Event], tool: str) -> float:
        """What the read costs if it is needless, over what it saves if it is wanted."""
        size = self.results.get(tool, self.results[""]) + self.output
        loss = RELATIVE.cost(Usage(written=size, read=size * self.turns_left))
        turn = RELATIVE.cost(Usage(read=self.catalog + tokens_of(*events), output=self.output))
        return loss / max(turn * self.turn_shares.get(tool, 1), 1e-12)


class Goal(NamedTuple):
    weights: Mapping[str, float]  # of the head
    stakes: Stakes
    floor: float  # the least chance, which keeps needless reads under their cap
    thrift: float  # how much a needless read's cost counts: wholly or more for the bill, and little for turns

    @classmethod
    def stored(cls, gate: Mapping[str, Any]) -> "Goal | None":
        """From a manifest's `gate`. None also where no saving was shown."""
        if not (rule := gate.get("goal", {}).get("rule")):
            return None
        if rule["version"] > VERSION:
            raise NextmoveError("The model's goal is of a newer format. Upgrade nextmove.")
        return cls(rule["weights"], Stakes(**rule["stakes"]), rule["floor"], rule["thrift"])

    def as_json(self) -> dict[str, Any]:
        return {"version": VERSION} | self._asdict() | {"stakes": self.stakes._asdict()}

    def least_chance(self, events: Sequence[Event], tool: str) -> float:
        odds = self.thrift * self.stakes.odds(events, tool)
        return max(self.floor, odds / (1 + odds))

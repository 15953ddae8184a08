"""What the wire asks of whoever decides and keeps count, and what it tells them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from starlette.routing import BaseRoute

from nextmove.conversation.apis.api import Turn
from nextmove.gate.insertion import Request
from nextmove.gate.results import Call

TURNED_OFF = "the request turned the gate off"  # the reason for `x-nextmove: off`


@dataclass(frozen=True)
class Asked:
    request: Request
    headers: Mapping[str, str]  # in lower case, and without credentials
    caller: str  # a digest of the credential, to keep callers' conversations apart. It is never stored.
    at: float  # seconds since the epoch


class Verdict(NamedTuple):
    reason: str
    call: Call | None = None  # to insert
    note: Any = None  # the steward's own, which it gets back


class Outcome(NamedTuple):
    inserted: bool
    status: int  # 499 if the client left first, and 502 if upstream was out of reach or broke off
    turn: Turn | None  # None after an error, and for a reply that was too large to keep
    seconds: float


class Steward(Protocol):
    """`decide` and `finished` run on a thread each. Whatever they raise, the request is forwarded."""

    @property
    def routes(self) -> Sequence[BaseRoute]:
        """Under /nextmove/."""

    def decide(self, asked: Asked) -> Verdict:
        """Only for a request in which a turn could be inserted. The client waits for it."""

    def finished(self, asked: Asked, verdict: Verdict, outcome: Outcome) -> None:
        """For every request that was read, with the verdict that was acted on. Nobody waits for it."""

    def close(self) -> None: ...

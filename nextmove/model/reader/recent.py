"""What the reader keeps of a state: its latest turn, and what has happened since."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from nextmove.conversation.events import Event
from nextmove.model.reader.inputs import Turn
from nextmove.model.words import clip


class Recent(NamedTuple):
    asked: Turn = Turn("")
    said: str = ""  # the latest reply
    after_reply: bool = False
    last_tool: str = ""
    result: str | None = None  # of the latest call, unless the user has spoken since
    called: frozenset[str] = frozenset()  # since the user spoke

    def advanced(self, events: Sequence[Event]) -> "Recent":
        return reduce(Recent._after, events, self)

    def turn(self, ordered: bool) -> Turn:
        """The router's form lists all that the assistant said after all that the user did."""
        return self.asked if ordered or not self.asked.earlier else self.asked._replace(said=self.said)

    def _after(self, event: Event) -> "Recent":
        if event.kind == "user":
            asked = Turn(clip(event.text), self.said * self.after_reply, self.asked.user)
            return Recent(asked, self.said, last_tool=self.last_tool)
        if event.kind == "call":
            return Recent(self.asked, self.said, False, event.tool, clip(event.text), self.called | {event.tool})
        return self._replace(said=clip(event.text), after_reply=True) if event.kind == "reply" else self

"""What generation 1 keeps of a state: the events within its window, and what they hold between them."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from nextmove.conversation.events import Event, Kind
from nextmove.model.handmade.event_facts import SKETCH_WIDTH, EventFacts
from nextmove.model.handmade.gathered import AllCalls, AllRequests
from nextmove.model.handmade.tallies import Shift
from nextmove.model.words import MAX_EVENTS_OF_A_KIND, readable


class OfAKind(NamedTuple):
    events: tuple[EventFacts, ...] = ()
    sketch: NDArray[np.float64] = np.zeros(SKETCH_WIDTH)  # these two are sums over them
    characters: int = 0

    def changed(self, change: Shift) -> "OfAKind":
        signed = [*((1, facts) for facts in change.added), *((-1, facts) for facts in change.dropped)]
        return OfAKind(
            change.kept,
            sum((sign * facts.sketch.astype(float) for sign, facts in signed), self.sketch),
            self.characters + sum(sign * len(facts.event.text) for sign, facts in signed),
        )


class Window(NamedTuple):
    """Of each kind of event, the first and the latest."""

    order: str = ""  # the first letter of each event's kind
    by_kind: Mapping[Kind, OfAKind] = dict.fromkeys(get_args(Kind), OfAKind())
    asked: AllRequests = AllRequests()
    called: AllCalls = AllCalls()
    requests_seen: int = 0
    truncated: bool = False

    def advanced(self, events: Sequence[Event], read: Callable[[list[Event]], list[EventFacts]]) -> "Window":
        within = readable(events)
        new, order, by_kind = read(within), self.order + "".join(event.kind[0] for event in within), {**self.by_kind}
        changes = {}
        for kind in {event.kind for event in within}:
            added = [facts for facts in new if facts.event.kind == kind]
            of_kind = (*by_kind[kind].events, *added)
            dropped = of_kind[1 : 1 - MAX_EVENTS_OF_A_KIND]
            changes[kind] = change = Shift(added, dropped, of_kind[:1] + of_kind[1 + len(dropped) :])
            by_kind[kind] = by_kind[kind].changed(change)
            before, first, after = order.partition(kind[0])
            order = before + first + after.replace(first, "", len(dropped))
        return Window(
            order,
            by_kind,
            self.asked.changed(changes["user"]) if "user" in changes else self.asked,
            self.called.changed(changes["call"]) if "call" in changes else self.called,
            self.requests_seen + sum(event.kind == "user" for event in events),
            self.truncated or within != list(events) or any(change.dropped for change in changes.values()),
        )

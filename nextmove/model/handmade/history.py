"""A state as the model sees it: what was asked, what was done, and which values still wait to be used."""

from collections import Counter
from collections.abc import Set

from nextmove.conversation.events import Event
from nextmove.model.handmade.event_facts import read_event
from nextmove.model.handmade.memory import Window
from nextmove.model.words import stems, union

_NOTHING = read_event(Event("user", ""))


class History:
    def __init__(self, window: Window, ordered: bool) -> None:
        self.window, self.asked, self.called, by_kind = window, window.asked, window.called, window.by_kind
        self.system, self.calls, replies = by_kind["system"].events, by_kind["call"].events, by_kind["reply"].events
        self.requests = by_kind["user"].events or (_NOTHING,)
        self.request, self.last_call = self.requests[-1], self.calls[-1] if self.calls else _NOTHING
        said = replies if window.order.rfind("r") > window.order.rfind("a") else by_kind["aside"].events
        self.last_said = said[-1] if said else _NOTHING
        self.said_tail = stems(self.last_said.event.text[-400:])[-30:]  # where a reply asks its question

        # With one user message the router's form hides nothing: every call came after it.
        self.ordered = ordered or len(self.requests) == 1 or not self.calls
        if ordered:  # a letter for each user message, reply and call
            steps = window.order.replace("s", "").replace("a", "")
            before = steps.rpartition("u")[0]
            self.proposal = replies[before.count("r") - 1].event.text if before.endswith("r") else ""
            self._between = "reply"
        else:  # most likely a reply before each later user message, and then the calls
            steps = ("ru" * len(self.requests))[1:] + "c" * len(self.calls)
            is_reply = len(self.requests) > 1 and self.last_said.event.kind == "reply"
            self.proposal = self.last_said.event.text * is_reply
            self._between = self.last_said.event.kind if said else "reply"
        self._steps = steps
        self.turns = [turn.count("c") for turn in steps.split("u")]  # how many calls follow each user message
        self.turn = self.calls[len(self.calls) - self.turns[-1] :]
        self.times, self.times_in_turn = (
            self.called.times,
            Counter(self.called.tools[len(self.calls) - len(self.turn) :]),
        )
        self.after_call = steps.endswith("c")

        # By kind, how many values the user gave, and how many of those no call that worked has been given.
        self.given = Counter([kind for kind, _, _ in self.asked.given])
        self.unpassed = Counter([kind for kind, _, spaced in self.asked.given if spaced not in self.called.passed])
        self.wanted, self.served = self._wanted_and_served()
        # Identifiers in the latest exchange that this turn has not passed to a tool, counted by shape.
        shapes = self.request.shapes | self.last_said.shapes
        in_turn = union([call.argument_ids for call in self.turn]) if shapes else set()
        self.pending = Counter(shape for value, shape in shapes.items() if value not in in_turn)
        # For each parameter that the last call filled from that exchange, how many more such values it holds.
        arguments = self.last_call.arguments if self.after_call else {}
        self.more = {key: self.pending[shapes[value]] for value, key in arguments.items() if value in shapes}

    def trails(self) -> tuple[list[str], list[str]]:
        """The last three steps, and the last three calls."""
        calls = [f"{call.event.tool or 'call'}{'!' * call.failed}" for call in self.calls[-3:]]
        letters = self._steps[-3:]
        in_order = iter(calls[len(calls) - letters.count("c") :])
        return [next(in_order) if it == "c" else "user" if it == "u" else self._between for it in letters], calls

    def mentioned(self, values: Set[str]) -> set[str]:
        """Those of the values that the user has written."""
        return {value for value in self.asked.text.among(values) if len(value) > 3}

    def names(self, label: frozenset[str]) -> bool:
        """Whether the user has named this thing, at least by half."""
        return 2 * len(label & self.asked.words) >= len(label)

    def _wanted_and_served(self) -> tuple[dict[str, int], set[str]]:
        """By key, how many things the user named whose identifier is still unused; and the keys with a used one."""
        wanted: dict[str, int] = {}
        served = set()
        for (label, key), ids in self.called.record_ids.items():
            if self.names(label):
                waits = not ids & self.called.used
                wanted[key] = wanted.get(key, 0) + waits
                if not waits:
                    served.add(key)
        return wanted, served

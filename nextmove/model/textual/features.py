"""Generation 2's features: generation 1's without those from lists of words, and with rules and verdicts."""

import re
from collections.abc import Iterable
from math import log1p

from nextmove.conversation.events import Tool
from nextmove.model.cache import Cache
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.handmade.columns import ACTS, PAIR, STATE, TOOL_KINDS, Facts
from nextmove.model.handmade.event_facts import EventFacts
from nextmove.model.handmade.features import Featurizer
from nextmove.model.handmade.history import History
from nextmove.model.handmade.lexicon import Judgments
from nextmove.model.handmade.options import OptionFacts
from nextmove.model.handmade.state_facts import Groups
from nextmove.model.textual.lexicon import STRUCTURAL
from nextmove.model.textual.procedures import PROCEDURE, Procedures

_FROM_LISTS = {*TOOL_KINDS, *ACTS, "vague"}
_OWN_STATE, _OWN_PAIR = ("last false", "last empty", "false in turn"), PROCEDURE
_VERDICT = re.compile(r"\b(true|false)\W*$", re.IGNORECASE)  # of a tool that answers with a boolean
_SHORT_RESULT, _RECENT_CALLS = 40, 8
_PROCEDURES_BYTES = 4 << 20


class TextualFeaturizer(Featurizer):
    lexicon = STRUCTURAL

    def __init__(self, encoder: Encoder, tools: Iterable[Tool], judgments: Judgments | None = None) -> None:
        super().__init__(encoder, tools, judgments)
        self.state_columns = _columns(self.state_columns, len(STATE), _OWN_STATE)
        self.pair_columns = _columns(self.pair_columns, len(PAIR), _OWN_PAIR)
        self._procedures = Cache[tuple[int, str], Procedures](None, lambda _, it: it.size, _PROCEDURES_BYTES)

    def _term_groups(self, history: History) -> Groups:
        calls = history.calls[-_RECENT_CALLS:]
        verdicts = [f"{call.event.tool} {verdict}" for call in calls if (verdict := _verdict(call))]
        if history.after_call and (verdict := _verdict(history.last_call)):
            verdicts += [verdict, f"last {history.last_call.event.tool} {verdict}"]
        return super()._term_groups(history) | {"verdicts": verdicts}

    def _state_facts(self, history: History) -> Facts:
        last, in_turn = _verdict(history.last_call) * history.after_call, map(_verdict, history.turn[-_RECENT_CALLS:])
        own = {"last false": last == "false", "last empty": last == "empty"}
        return super()._state_facts(history) | own | {"false in turn": log1p([*in_turn].count("false"))}

    def _own_pair_facts(self, history: History, options: OptionFacts, shared: Facts) -> Facts:
        prompt = history.system[0].event.text if history.system else ""
        procedures = self._procedures.one((options.serial, prompt), lambda _: Procedures(prompt, options))
        return procedures.facts(shared["relevance"], shared["called"] > 0)


def _columns(shared: tuple[str, ...], place: int, own: tuple[str, ...]) -> tuple[str, ...]:
    """A base model's further facts stay last."""
    return tuple(name for name in (*shared[:place], *own, *shared[place:]) if name not in _FROM_LISTS)


def _verdict(call: EventFacts) -> str:
    if len(result := call.event.text) > _SHORT_RESULT:
        return ""
    return found[1].lower() if (found := _VERDICT.search(result)) else "" if call.words or call.ids else "empty"

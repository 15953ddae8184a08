"""Whether the agent is repeating itself. That is a matter of counting, which no reading of a few passages can do."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

from nextmove.conversation.states import State
from nextmove.model.arrays import sigmoid
from nextmove.model.entailment.statements import affirmed, statement
from nextmove.model.questions import Answer, Question, noul_answer
from nextmove.model.words import clip, stems

_LATEST = 12  # steps
_DOUBT, _SLOPE = 2.5, 3  # logits: of a state with no repeat, and for each repeat

_Step = tuple[Hashable, Hashable]  # what was done, and what came of it


def repetition_answer(state: State, question: Question, inverse: bool = False) -> Answer:
    _, negated = affirmed(statement(question.instructions or question.options["true"]))
    yes = sigmoid(_log_odds(state) * (-1 if negated != inverse else 1))
    return noul_answer(yes) | {"x_calibrated": False, "x_truncated": state.partial}


def _log_odds(state: State) -> float:
    """A step counts if it was taken before, and counts half if its result has changed since."""
    steps = _steps(state)[-_LATEST:]
    repeats = [1 if step in steps[:at] else 0.5 * (step[0] in dict(steps[:at])) for at, step in enumerate(steps)]
    return min(2 * _DOUBT, _SLOPE * sum(repeats) - _DOUBT)


def _steps(state: State) -> list[_Step]:
    """The calls and replies. In a state of no known form, the items of its longest list, or its lines."""
    if taken := [event for event in state.events if event.kind in ("call", "reply")]:
        return [((it.tool, it.arguments), it.text) if it.tool else _said(it.text) for it in taken]
    return [(words, "") for item in _items(state.source)[-_LATEST:] if (words := _words(item))]


def _said(reply: str) -> _Step:
    """The same words about other numbers are like a call whose result has changed."""
    return _words(reply) or reply, tuple(re.findall(r"\d+", clip(reply)))


def _items(source: Any) -> Sequence[Any]:
    if isinstance(source, dict):
        return max((value for value in source.values() if isinstance(value, list)), key=len, default=[])
    return source if isinstance(source, list) else clip(str(source)).replace(". ", "\n").splitlines()


def _words(item: Any) -> tuple[str, ...]:
    """Without numbers, which count the steps or tell the time."""
    return tuple(stems(clip(str(item))))

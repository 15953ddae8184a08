"""Terms for what a policy or a request may make an action depend on: a record's fields, and the size of numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator

from nextmove.model.handmade.event_facts import EventFacts
from nextmove.model.handmade.history import History
from nextmove.model.words import name_words, shape, union

_NUMBER = re.compile(r"(?<![\w:.-])\d{1,9}(?:\.\d+)?(?![\w:-])")
_STEPS = [factor * 10**power for power in range(5) for factor in (1, 2, 5)]
_RECENT_CALLS, _MOST_NUMBERS, _MOST_ROWS, _MOST_FIELDS = 4, 4, 16, 16


def condition_terms(history: History) -> dict[str, list[str]]:
    """By group. A field that the system prompt speaks of has a group of its own, where the others cannot drown it."""
    asked = [*map(float, history.asked.text.findall(_NUMBER)[-_MOST_NUMBERS:])]
    ruled = union(message.words for message in history.system)
    groups = defaultdict(list, numbers=[term for number in asked for term in _sizes(number)])
    for call in history.calls[-_RECENT_CALLS:]:
        now = history.after_call and call.event == history.last_call.event
        meant, age = _meant(history, call), "now" if now else "before"
        groups["meant"] += [f"{age} {min(len(meant), 2)}", f"{age} {call.event.tool} {min(len(meant), 2)}"]
        for key, value in [*meant[0].items()][:_MOST_FIELDS] if len(meant) == 1 else ():
            if _NUMBER.fullmatch(value):
                groups["amounts"] += [f"{key} {term}" for term in _amount(float(value), asked)]
            elif key not in ("id", "") and name_words([key, value]) & ruled:
                groups["ruled"] += [f"{key} is {value}", f"{key} like {shape(value)}"]
                named = value == "true" or name_words([value]) <= ruled
                groups["ruled"] += [f"{age} named by a rule"] * (named and value.isalpha())
            else:
                groups["fields"].append(f"{key} is {value}")
    return groups


def _meant(history: History, call: EventFacts) -> list[dict[str, str]]:
    """The records of a result that hold most of the user's words."""
    rows = call.rows[:_MOST_ROWS]
    mentioned = history.mentioned(union(map(dict.values, rows)))
    named = [sum(map(mentioned.__contains__, row.values())) for row in rows]
    most = max(named, default=0)
    return [row for row, count in zip(rows, named, strict=True) if count == most]


def _sizes(number: float) -> list[str]:
    return [f"{len(str(int(number)))} digits", f"over {_step(number)}", f"near {number:.0e}", f"is {number}"]


def _amount(value: float, asked: list[float]) -> Iterator[str]:
    yield f"over {_step(value)}"
    for number in asked:
        yield "as asked" if value == number else "above asked" if value > number else "below asked"


def _step(number: float) -> int:
    return max((step for step in _STEPS if step < number), default=0)

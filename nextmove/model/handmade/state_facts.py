"""The features of a state alone: terms, which the head learns by name, and facts, which are numbers."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from nextmove.model.arrays import Floats, Ints, unit
from nextmove.model.handmade.conditions import condition_terms
from nextmove.model.handmade.event_facts import SKETCH_WIDTH, Reading
from nextmove.model.handmade.history import History
from nextmove.model.literals import KINDS
from nextmove.model.words import hashed, shape, stems, union

TERM_SPACE = 1 << 22


def terms(history: History) -> tuple[Ints, Floats]:
    """Hashed terms with their weights. Each group has length one, so that a long result cannot drown the rest."""
    groups = [np.unique(hashed(group, name) % TERM_SPACE) for name, group in _term_groups(history).items()]
    sizes = np.array([len(group) for group in groups])
    return np.concatenate(groups), np.repeat(1 / np.sqrt(np.maximum(sizes, 1)), sizes).astype(np.float32)


def sketches(history: History) -> Floats:
    """The wording of the system prompt, and of all that the assistant said and the tools gave back."""
    nothing = np.zeros(SKETCH_WIDTH, np.float32)
    parts = (history.system, history.said, history.calls)
    return unit(np.stack([sum((reading.sketch for reading in part), nothing) for part in parts]))


def state_facts(history: History) -> Floats:
    h = history
    request, said, result = h.request.event.text, h.last_said.event.text, h.last_call.event.text
    runs = [len(turn) for turn in h.turns]
    facts = [
        *(h.ordered, h.after_call, h.last_call.failed),
        *(len(h.requests), len(h.calls), len(h.calls_of), len(h.turn), max(runs), 2 * sum(runs) / len(runs)),
        *(len(request) / 20, len(said) / 20, len(result) / 20, "?" in request, said.count("?")),
        sum(len(reading.event.text) for reading in h.said) / max(len(h.said), 1) / 20,
        sum(map(h.mentioned, h.last_call.fields.values())),
        sum(h.names(record.label) for record in h.last_call.records),
        max(h.wanted.values(), default=0),
        *loop_facts(h),
        *(counts[kind] for counts in (h.given, h.unpassed) for kind in KINDS),
        h.unpassed.total(),
    ]
    for ids in _ids_by_source(h).values():
        facts += [len(ids & h.used_ids), len(ids - h.used_ids), len(ids - h.used_ids - h.result_ids)]
    return np.log1p(np.array(facts, np.float32))


def loop_facts(history: History) -> list[int]:
    """Signs that the last call is one of a series."""
    more = history.more.values()
    begun = max((history.wanted[key] for key in history.served), default=0)
    return [bool(more), max(more, default=0), min(more, default=0), begun]


def _term_groups(h: History) -> dict[str, Iterable[str]]:
    # A word means one thing when the user has just spoken and another once calls have followed.
    when = "unordered" if not h.ordered else "call" if h.after_call else "message"
    tool = h.last_call.event.tool
    steps, calls = _trail(h.steps), _trail(h.calls)
    unanswered = h.request_words.difference(h.called_words, *(call.words | call.argument_words for call in h.calls))
    timed: dict[str, Iterable[str]] = {
        "request": _with_pairs(stems(h.request.event.text)),
        "said": h.last_said.words,
        "said last": _with_pairs(h.said_tail),
        "result": h.last_call.words,
        "unanswered": unanswered,
        "trail": [f"{name} {trail[-n:]}" for name, trail in (("step", steps), ("call", calls)) for n in (1, 2, 3)],
        "called": [
            *h.calls_of,
            *(f"{name} {_few(len(made))}" for name, made in h.calls_of.items()),
            *(f"{call.event.tool} in turn" for call in h.turn),
        ],
        "ids": [
            f"{source} {shape(value)} {value in h.used_ids} {value in h.result_ids}"
            for source, ids in _ids_by_source(h).items()
            for value in ids
        ],
        "lists": [
            *(f"{source} left {_few(len(values - h.used))}" for source, values in h.lists_in_use.items()),
            *(f"{tool} {key} named {_few(h.mentioned(values))}" for key, values in h.last_call.fields.items()),
        ],
        "pending": [
            *(f"{kind} {_few(count)} {bool(h.turn)}" for kind, count in h.pending.items()),
            *(f"more {key} {_few(count)}" for key, count in h.more.items()),
            *(f"more {tool} {key} {count > 0}" for key, count in h.more.items()),
        ],
        "literals": [f"{kind} {_few(h.unpassed[kind])} of {_few(count)}" for kind, count in h.given.items()],
        "wanted": [f"{key} {_few(count)} {key in h.served}" for key, count in h.wanted.items()],
    }
    timeless: dict[str, Iterable[str]] = {"request": h.request.words, "requests": h.request_words, "called": h.calls_of}
    return {f"{name} after {when}": group for name, group in timed.items()} | timeless | condition_terms(h)


def _ids_by_source(h: History) -> dict[str, frozenset[str]]:
    requests = frozenset(union(request.ids for request in h.requests))
    return {"request": h.request.ids, "said": h.last_said.ids, "requests": requests}


def _trail(steps: list[Reading]) -> list[str]:
    return [f"{step.event.tool or step.event.kind}{'!' * step.failed}" for step in steps[-3:]]


def _with_pairs(words: list[str]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]


def _few(count: int) -> int:
    return min(count, 3)

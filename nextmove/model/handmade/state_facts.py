"""The features of a state alone: terms, which the head learns by name, and facts, which are numbers."""

from collections.abc import Iterable, Mapping, Set
from itertools import pairwise
from math import log1p

import numpy as np

from nextmove.model.arrays import Floats, Ints, unit
from nextmove.model.handmade.conditions import condition_terms
from nextmove.model.handmade.history import History
from nextmove.model.words import KINDS, hashed, stems

TERM_SPACE = 1 << 22

Groups = dict[str, Iterable[str]]

_OF_STRUCTURE = ("trail", "verdicts", "called", "ids", "lists", "pending", "literals", "wanted", "meant", "amounts")
_OF_REQUESTS = ("request", "requests", "unanswered")


def terms(by_group: Groups) -> tuple[Ints, Floats]:
    """Hashed terms with their weights. Each group has length one, so that a long result cannot drown the rest."""
    groups = [hashed(group, name) for name, group in by_group.items()]
    numbers = np.repeat(np.arange(len(groups)), [*map(len, groups)])
    both = np.sort(numbers * TERM_SPACE + np.concatenate(groups) % TERM_SPACE)
    numbers, codes = np.divmod(both[np.diff(both, prepend=-1) > 0], TERM_SPACE)
    return codes, (1 / np.sqrt(np.bincount(numbers)[numbers])).astype(np.float32)


def impersonal_terms(by_group: Groups, values: Set[str]) -> Ints:
    """Those that can name nobody: the episode's structure, and the user's words but for these stems of values."""
    codes = []
    for name, group in by_group.items():
        if (kind := name.partition(" after ")[0]) in _OF_STRUCTURE:
            codes.append(hashed(group, name))
        elif kind in _OF_REQUESTS:
            codes.append(hashed((term for term in group if values.isdisjoint(term.split())), name))
    return np.concatenate(codes) % TERM_SPACE


def sketches(history: History) -> Floats:
    """The wording of the system prompt, and of all that the assistant said and the tools gave back."""
    system, reply, aside, call = (history.window.by_kind[kind].sketch for kind in ("system", "reply", "aside", "call"))
    return unit(np.array([system, reply + aside, call], np.float32))


def state_facts(h: History) -> dict[str, float]:
    request, said, result = h.request.event.text, h.last_said.event.text, h.last_call.event.text
    replies, asides = h.window.by_kind["reply"], h.window.by_kind["aside"]
    counts = {
        "ordered": h.ordered,
        "after call": h.after_call,
        "last failed": h.last_call.failed,
        "requests": len(h.requests),
        "calls": len(h.calls),
        "tools called": len(h.times),
        "calls in turn": len(h.turn),
        "longest turn": max(h.turns),
        "mean turn": 2 * sum(h.turns) / len(h.turns),
        "request length": len(request) / 20,
        "said length": len(said) / 20,
        "result length": len(result) / 20,
        "request asks": "?" in request,
        "said asks": said.count("?"),
        "mean said length": (replies.characters + asides.characters) / max(len(replies.events + asides.events), 1) / 20,
        "result mentioned": sum(len(h.mentioned(values)) for values in h.last_call.fields.values()),
        "records named": sum(h.names(record.label) for record in h.last_call.records),
        "most wanted": max(h.wanted.values(), default=0),
        **loop_facts(h),
        **{f"{kind} given": h.given[kind] for kind in KINDS},
        **{f"{kind} unpassed": h.unpassed[kind] for kind in KINDS},
        "unpassed": h.unpassed.total(),
    }
    for source, ids in {"request": h.request.ids, "said": h.last_said.ids, "requests": h.asked.ids}.items():
        unused = ids - h.called.used_ids
        counts[f"{source} ids used"], counts[f"{source} ids unused"] = len(ids) - len(unused), len(unused)
        counts[f"{source} ids unseen"] = len(unused - h.called.result_ids)
    return {name: log1p(count) for name, count in counts.items()}


def served_facts(served: Floats) -> dict[str, float]:
    """From how near each phrase of the requests lies to some tool that has been called."""
    facts = {"least served": served.min(), "mean served": served.mean(), "latest served": served[-3:].mean()}
    return {name: float(fact) for name, fact in facts.items()}


def loop_facts(history: History) -> dict[str, int]:
    """Signs that the last call is one of a series."""
    more = history.more.values()
    return {
        "has more": bool(more),
        "most more": max(more, default=0),
        "least more": min(more, default=0),
        "wanted of begun": max((history.wanted[key] for key in history.served), default=0),
    }


def term_groups(h: History) -> Groups:
    # A word means one thing when the user has just spoken and another once calls have followed.
    when = "unordered" if not h.ordered else "call" if h.after_call else "message"
    tool = h.last_call.event.tool
    steps, calls = h.trails()
    unanswered = h.asked.words - h.called.words - h.called.tool_words
    timed: Groups = {
        "request": _with_pairs(stems(h.request.event.text)),
        "said": h.last_said.words,
        "said last": _with_pairs(h.said_tail),
        "result": h.last_call.words,
        "unanswered": unanswered,
        "trail": [f"{name} {trail[-n:]}" for name, trail in (("step", steps), ("call", calls)) for n in (1, 2, 3)],
        "called": [
            *h.times,
            *(f"{name} {_few(times)}" for name, times in h.times.items()),
            *(f"{name} in turn" for name in h.times_in_turn),
        ],
        "ids": [
            *_id_terms("request", h.request.ids_by_shape, h),
            *_id_terms("said", h.last_said.ids_by_shape, h),
            *_id_terms("requests", h.asked.ids_by_shape, h),
        ],
        "lists": [
            *(f"{source} left {_few(len(values - h.called.used))}" for source, values in h.called.lists_in_use.items()),
            *(f"{tool} {key} named {_few(len(h.mentioned(values)))}" for key, values in h.last_call.fields.items()),
        ],
        "pending": [
            *(f"{kind} {_few(count)} {bool(h.turn)}" for kind, count in h.pending.items()),
            *(f"more {key} {_few(count)}" for key, count in h.more.items()),
            *(f"more {tool} {key} {count > 0}" for key, count in h.more.items()),
        ],
        "literals": [f"{kind} {_few(h.unpassed[kind])} of {_few(count)}" for kind, count in h.given.items()],
        "wanted": [f"{key} {_few(count)} {key in h.served}" for key, count in h.wanted.items()],
    }
    timeless: Groups = {"request": h.request.words, "requests": h.asked.words, "called": h.times}
    return {f"{name} after {when}": group for name, group in timed.items()} | timeless | condition_terms(h)


def _id_terms(source: str, ids_by_shape: Mapping[str, Set[str]], h: History) -> list[str]:
    used, seen = h.called.used_ids, h.called.result_ids
    kinds = {(shape, value in used, value in seen) for shape, ids in ids_by_shape.items() for value in ids}
    return [f"{source} {shape} {is_used} {is_seen}" for shape, is_used, is_seen in kinds]


def _with_pairs(words: list[str]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]


def _few(count: int) -> int:
    return min(count, 3)

"""Facts about a (state, candidate) pair. They name no tool, so they hold for one that training never saw."""

from collections.abc import Sequence, Set
from math import log1p

import numpy as np

from nextmove.model.arrays import Floats
from nextmove.model.encoder.encoder import Encoding
from nextmove.model.encoder.tokens import Match
from nextmove.model.handmade.history import History
from nextmove.model.handmade.options import Candidates
from nextmove.model.handmade.relevance import relevance_facts
from nextmove.model.handmade.state_facts import loop_facts
from nextmove.model.literals import KINDS
from nextmove.model.words import name_words, shape, union

IS_REPLY, PROMINENCE = 0, 1  # the first two facts
CALL_FACTS, LEFT = 15, 7  # how many a called tool has, and which of them counts the values that its list has left


def pair_facts(
    history: History,
    candidates: Candidates,
    gists: Floats,
    requests: Sequence[Encoding],
    matches: Sequence[Match],
    called: Floats,
) -> Floats:
    """[candidates, facts], from the state's gists, the requests with their matches, and the called tools' vectors."""
    calls = np.zeros((len(candidates.names), CALL_FACTS))
    for row, name in enumerate(candidates.names):
        if name in history.calls_of:
            calls[row] = call_facts(history, name)
    phrases = np.concatenate([request.phrases for request in requests])
    near = candidates.vectors @ phrases.T  # [candidates, phrases]
    prominence, *relevance = relevance_facts(history, candidates, matches, near.max(1))
    columns = [
        ~candidates.is_tool,
        np.maximum(prominence, calls[:, 0]),
        candidates.kinds,
        *_literal_facts(history, candidates),
        *_word_facts(history, candidates),
        *_meaning_facts(candidates, gists, phrases, near, len(requests[-1].phrases), called),
        *relevance,
        calls,
    ]
    return np.column_stack(columns).astype(np.float32)


def coverage(phrases: Floats, called: Floats) -> Floats:
    """How near each phrase of the requests lies to some tool that has been called, [phrases]."""
    nearest: Floats = (called @ phrases.T).max(0, initial=0)
    return nearest


def _literal_facts(h: History, candidates: Candidates) -> list[Floats]:
    """Whether the tool takes the values that wait, leaves some, or needs a kind that nobody has given."""
    found = union(call.kinds for call in h.calls)
    given, waiting = (np.array([counts[kind] for kind in KINDS]) for counts in (h.given, h.unpassed))
    takes, unfound = candidates.takes, np.array([kind not in found for kind in KINDS])
    left = (waiting - takes).clip(min=0) @ takes.any(0)
    lacking = (takes - given).clip(min=0)
    return [np.log1p(each) for each in (np.minimum(takes, waiting).sum(1), left, lacking.sum(1), lacking @ unfound)]


def _word_facts(h: History, candidates: Candidates) -> list[Floats]:
    request, said, result, requests = h.request.words, h.last_said.words, h.last_call.words, h.request_words
    in_turn = name_words(call.event.tool for call in h.turn)
    keys = name_words(union(call.fields for call in h.calls))
    for_names: list[Set[str]] = [request, said, set(h.said_tail), result, requests, h.called_words]
    for_names += [request - in_turn, said - in_turn, requests - h.called_words, name_words([h.last_call.event.tool])]
    wanted = [max([h.wanted.get(key.lower(), 0) for key in required], default=0) for required in candidates.required]
    return [
        *map(candidates.name_words.share_in, for_names),
        *map(candidates.description_words.share_in, (request, requests, result, said)),
        *map(candidates.parameter_words.share_in, (result, keys, requests)),
        np.log1p(wanted),
    ]


def _meaning_facts(
    candidates: Candidates, gists: Floats, every: Floats, match: Floats, newest: int, called: Floats
) -> list[Floats]:
    """`match` is each candidate's nearness to `every` phrase, of which the `newest` are the latest request's."""
    latest = slice(-newest, None)
    unserved = match - coverage(every, called)
    # Requests tend to be served in the order in which they are written. An argmax would jump on a rounding error.
    focus = np.exp(20 * np.vstack([match, called[-1:] @ every.T]))
    place = focus @ np.linspace(0, 1, len(every)) / focus.sum(1)
    kinship = candidates.vectors @ called.T
    return [
        candidates.vectors @ gists.T,
        candidates.name_vectors @ gists.T,
        *(match.max(1), match[:, latest].max(1), unserved.max(1), unserved[:, latest].max(1)),
        *(place[: len(match)], place[: len(match)] - place[len(match) :].sum()),
        *(kinship.max(1, initial=0), kinship[:, -1:].sum(1)),
    ]


def call_facts(h: History, name: str) -> list[float]:
    calls = h.calls_of[name]
    last, passed = calls[-1], union(call.arguments for call in calls)
    sources = [
        values for (tool, _), values in h.lists_in_use.items() if tool != name and not values.isdisjoint(last.arguments)
    ]
    source = max(sources, key=lambda values: (len(values & passed), len(values)), default=set())
    left, shapes = source - passed, set(map(shape, last.arguments))
    age = next(age for age, call in enumerate(reversed(h.calls), 1) if call is last)
    just_now = age == 1 and h.after_call
    counts = [
        len(calls),
        sum(call.event.tool == name for call in h.turn),
        len(left),
        h.mentioned(left),
        *(sum(shape(value) in shapes for value in message.ids - passed) for message in (h.request, h.last_said)),
        *(fact * just_now for fact in loop_facts(h)),
    ]
    return [1, 1 / age, just_now, last.failed, bool(source) and not left, *map(log1p, counts)]

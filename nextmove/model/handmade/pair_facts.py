"""Facts about a (state, option) pair. They name no tool, so they hold for one that training never saw."""

from collections.abc import Mapping, Sequence, Set
from math import log1p
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from nextmove.model.arrays import Floats
from nextmove.model.encoder.tokens import Match
from nextmove.model.handmade.columns import CALL, GISTS, LOOP, Facts, named
from nextmove.model.handmade.event_facts import EventFacts
from nextmove.model.handmade.history import History
from nextmove.model.handmade.options import OptionFacts
from nextmove.model.handmade.reach import Reach
from nextmove.model.handmade.relevance import relevance_facts
from nextmove.model.handmade.state_facts import loop_facts
from nextmove.model.words import KINDS, name_words

_IN_ORDER = itemgetter(*CALL)


class Meaning(NamedTuple):
    """What the encoder makes of a state."""

    gists: Floats  # [GISTS, width]
    reach: Reach  # of all requests
    latest: Reach  # of the latest
    called: Floats  # [called tools, width]


def pair_facts(
    history: History, options: OptionFacts, calls: Mapping[str, Facts], meaning: Meaning, matches: Sequence[Match]
) -> Facts:
    """`calls` has each called tool's `call_facts`. `matches` are those of the first request and of the latest few."""
    of_calls = np.zeros((len(options.names), len(CALL)))
    for row, name in enumerate(options.names):
        if name in calls:
            of_calls[row] = _IN_ORDER(calls[name])
    last_called = [[*calls].index(history.last_call.event.tool)] if calls else []
    facts = {"is reply": ~options.is_tool} | options.kinds | named(CALL, of_calls.T)
    facts |= _literal_facts(history, options) | _word_facts(history, options)
    facts |= _meaning_facts(options, meaning, last_called)
    facts |= relevance_facts(history, options, matches, meaning.reach.phrase)
    return facts | {"prominence": np.maximum(facts["relevance"], facts["called"])}


def _literal_facts(h: History, options: OptionFacts) -> Facts:
    """Whether the tool takes the values that wait, leaves some, or needs a kind that nobody has given."""
    given, waiting = (np.array([counts[kind] for kind in KINDS]) for counts in (h.given, h.unpassed))
    takes, unfound = options.takes, np.array([kind not in h.called.kinds for kind in KINDS])
    lacking = np.maximum(takes - given, 0)
    counts = {
        "takes waiting": np.minimum(takes, waiting).sum(1),
        "leaves waiting": np.maximum(waiting - takes, 0) @ takes.any(0),
        "lacks literals": lacking.sum(1),
        "lacks unfound": lacking @ unfound,
    }
    return {name: np.log1p(count) for name, count in counts.items()}


def _word_facts(h: History, options: OptionFacts) -> Facts:
    request, said, result, requests = h.request.words, h.last_said.words, h.last_call.words, h.asked.words
    in_turn = name_words(h.times_in_turn)
    described: dict[str, Set[str]] = {"request": request, "requests": requests, "result": result, "said": said}
    for_names = described | {
        "said last": set(h.said_tail),
        "called": h.called.tool_words,
        "open request": request - in_turn,
        "open said": said - in_turn,
        "open requests": requests - h.called.tool_words,
        "last call": name_words([h.last_call.event.tool]),
    }
    for_parameters = {"result": result, "keys": h.called.key_words, "requests": requests}
    wanted = np.zeros(len(options.names))
    for key, count in h.wanted.items():
        for row in options.requiring.get(key, ()):
            wanted[row] = max(wanted[row], count)
    return {
        **{f"name in {name}": options.name_words.share_in(words) for name, words in for_names.items()},
        **{f"description in {name}": options.description_words.share_in(words) for name, words in described.items()},
        **{f"parameters in {name}": options.parameter_words.share_in(words) for name, words in for_parameters.items()},
        "wanted": np.log1p(wanted),
    }


def _meaning_facts(options: OptionFacts, meaning: Meaning, last_called: list[int]) -> Facts:
    """`last_called` is the row of the last call's tool, if there is one."""
    gists, reach, latest, called = meaning
    # Requests tend to be served in the order in which they are written.
    places, count = reach.places, len(options.names)
    kinship = options.vectors @ called.T
    return {
        **named(GISTS, gists @ options.vectors.T, "near {}"),
        **named(GISTS, gists @ options.name_vectors.T, "name near {}"),
        "phrase": reach.phrase,
        "latest phrase": latest.phrase,
        "unserved phrase": reach.unserved,
        "latest unserved phrase": latest.unserved,
        "place": places[:count],
        "place after last call": places[:count] - places[count:][last_called].sum(),
        "like called": kinship.max(1, initial=0),
        "like last called": kinship[:, last_called].sum(1),
    }


def call_facts(h: History, name: str) -> dict[str, float]:
    """Of a tool that has been called."""
    last, age = h.calls[h.called.latest[name]], len(h.calls) - h.called.latest[name]
    passed = h.called.used_by.get(name, frozenset[str]())
    values, lists = frozenset(last.arguments), h.called.lists_in_use
    sources = [listed for (tool, _), listed in lists.items() if tool != name and not listed.isdisjoint(values)]
    source = max(sources, key=lambda listed: (len(listed & passed), len(listed)), default=frozenset[str]())
    left, just_now = source - passed, age == 1 and h.after_call

    def alike(message: EventFacts) -> int:
        return sum([shape in last.argument_shapes and value not in passed for value, shape in message.shapes.items()])

    counts = {
        "times": h.times[name],
        "times in turn": h.times_in_turn[name],
        "left": len(left),
        "left mentioned": len(h.mentioned(left)) if left else 0,
        "alike in request": alike(h.request),
        "alike in said": alike(h.last_said),
        **(loop_facts(h) if just_now else dict.fromkeys(LOOP, 0)),
    }
    facts = {"called": 1, "recency": 1 / age, "just called": just_now, "failed": last.failed}
    return facts | {"list done": bool(source) and not left} | {fact: log1p(count) for fact, count in counts.items()}

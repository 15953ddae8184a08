"""The one path from a state and its options to tensors, for training, calibration, evaluation and serving."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.states import State
from nextmove.model.arrays import Floats, Ints
from nextmove.model.cache import Cache
from nextmove.model.encoder.encoder import MAX_TOKENS, Encoder, Passage
from nextmove.model.encoder.tokens import Match
from nextmove.model.handmade.base_facts import Situation
from nextmove.model.handmade.catalog import Catalog
from nextmove.model.handmade.columns import BASE_PAIR, BASE_STATE, PAIR, STATE, Facts, as_row, as_table
from nextmove.model.handmade.event_facts import EventFacts, read_event
from nextmove.model.handmade.history import History
from nextmove.model.handmade.lexicon import Judgments, Lexicon
from nextmove.model.handmade.memory import Window
from nextmove.model.handmade.options import OptionFacts
from nextmove.model.handmade.pair_facts import Meaning, call_facts, pair_facts
from nextmove.model.handmade.reach import Reach
from nextmove.model.handmade.state_facts import (
    Groups,
    impersonal_terms,
    served_facts,
    sketches,
    state_facts,
    term_groups,
    terms,
)
from nextmove.model.handmade.word_lists import HANDMADE
from nextmove.model.memories import Memories
from nextmove.model.scorer import Offer, Option, describe

RESULT_TOKENS = 32  # more made the model no better: results are read by their fields
_LATEST_MATCHED = 7  # requests that are matched token by token, beside the first
_RUN = 8  # requests that are summed up together, so that a new one costs no more than these
_EVENTS_BYTES, _MATCHES_BYTES, _REACHES_BYTES = 24 << 20, 6 << 20, 4 << 20

_MatchKey = tuple[int, str]  # the options' serial number, and a request
_ReachKey = tuple[int, tuple[str, ...], tuple[str, ...]]  # the same, with the called tools, and a run of requests


class Features(NamedTuple):
    terms: Ints  # [terms]
    term_weights: Floats  # [terms]
    vectors: Floats  # [4 encoder widths + 3 sketch widths]
    state_facts: Floats  # [state facts]
    pair_facts: Floats  # [options, pair facts]
    identities: Ints  # [options]
    truncated: bool


class _Described(NamedTuple):
    """All that is known of a state before any options."""

    history: History
    terms: tuple[Ints, Floats]
    facts: Facts
    calls: dict[str, dict[str, float]]  # the facts of each tool that has been called, by name in sorted order
    called: Floats  # their vectors
    gists: Floats  # of the latest request, the first, and the last result
    situation: Situation | None


class HandmadeMemory(NamedTuple):
    window: Window
    described: dict[bool, _Described]  # when it is first scored, by whether the events are in order


class Featurizer:
    """`tools` are those of the training logs. With `judgments` it adds the base model's facts, and reads schemas."""

    lexicon: Lexicon = HANDMADE

    def __init__(self, encoder: Encoder, tools: Iterable[Tool], judgments: Judgments | None = None) -> None:
        self._catalog = Catalog(tools, encoder, self.lexicon)
        self.tools, self.encoder, self._judgments = self._catalog.tools, encoder, judgments
        self.state_columns, self.pair_columns = (BASE_STATE, BASE_PAIR) if judgments else (STATE, PAIR)
        self._events = Cache[Event, EventFacts](
            lambda events: [read_event(it, self.lexicon.has_failed) for it in events], _event_size, _EVENTS_BYTES
        )
        self._matches = Cache[_MatchKey, Match](None, _match_size, _MATCHES_BYTES)
        self._reaches = Cache[_ReachKey, Reach](None, _reach_size, _REACHES_BYTES)
        self._memory_after = Memories(self.start, self.advance)

    def start(self) -> HandmadeMemory:
        return HandmadeMemory(Window(), {})

    def advance(self, memory: HandmadeMemory, events: Sequence[Event]) -> HandmadeMemory:
        return HandmadeMemory(memory.window.advanced(events, self._events.get), {})

    def features(self, memory: HandmadeMemory, offer: Offer) -> Features:
        if offer.ordered not in memory.described:
            memory.described[offer.ordered] = self._describe(History(memory.window, offer.ordered))
        history, hashed, facts, calls, called, (latest, first, result), situation = memory.described[offer.ordered]
        options = self._catalog.facts(offer.options, offer.tools if self._judgments else ())
        requests = [request.plain for request in history.requests]
        runs = self._reach(options, tuple(calls), called, _runs(requests, history.window.requests_seen))
        reach, matches = Reach.joined(runs), self._match(options, requests[:1] + requests[1:][-_LATEST_MATCHED:])
        gists = np.stack([latest, first, reach.total / len(requests), result])
        pairs = pair_facts(history, options, calls, Meaning(gists, reach, runs[-1], called), matches)
        if situation and self._judgments:
            pairs |= situation.pair_facts(options, self._catalog.schemas(options, self._judgments), reach, matches[-1])
        pairs |= self._own_pair_facts(history, options, pairs)
        return Features(
            *hashed,
            np.concatenate([gists.ravel(), sketches(history).ravel()]),
            as_row(self.state_columns, facts | served_facts(reach.served)),
            as_table(self.pair_columns, pairs, len(options.names)),
            self._catalog.identities(options.names),
            history.window.truncated or reach.cut,
        )

    def __call__(self, state: State, options: Sequence[Option]) -> Features:
        return next(self.each(state, [tuple(options)]))

    def each(self, state: State, lists: Iterable[tuple[Option, ...]]) -> Iterator[Features]:
        memory = self._memory_after(state.events)
        for options in lists:
            features = self.features(memory, Offer(options, state.tools, state.ordered))
            yield features._replace(truncated=features.truncated or state.partial)

    def impersonal_terms(self, state: State, values: Set[str]) -> Ints:
        history = History(self._memory_after(state.events).window, state.ordered)
        return impersonal_terms(self._term_groups(history), values)

    def _term_groups(self, history: History) -> Groups:
        return term_groups(history)

    def _state_facts(self, history: History) -> Facts:
        return state_facts(history)

    def _own_pair_facts(self, history: History, options: OptionFacts, shared: Facts) -> Facts:
        """Those that a later generation adds."""
        return {}

    def _describe(self, history: History) -> _Described:
        calls = {name: call_facts(history, name) for name in sorted(history.times)}
        requests = [request_passage(request.plain) for request in (history.requests[0], *history.requests[-2:])]
        result = Passage(history.last_call.event.text, RESULT_TOKENS)
        encodings = self.encoder.encode([*requests, result, *(describe(self._catalog.tool(name)) for name in calls)])
        vectors, count = np.stack([encoding.vector for encoding in encodings]), len(requests)
        judgments = self._judgments
        situation = Situation(history, calls, encodings[1:count], self.encoder, judgments) if judgments else None
        facts = self._state_facts(history) | (situation.facts if situation else {})
        gists, called = vectors[[count - 1, 0, count]], vectors[count + 1 :]
        return _Described(history, terms(self._term_groups(history)), facts, calls, called, gists, situation)

    def _match(self, options: OptionFacts, requests: list[str]) -> list[Match]:
        def match(keys: list[_MatchKey]) -> list[Match]:
            encodings = self.encoder.encode([request_passage(request) for _, request in keys])
            return [options.texts.match(request.tokens) for request in encodings]

        return self._matches.get([(options.serial, request) for request in requests], match)

    def _reach(
        self, options: OptionFacts, called: tuple[str, ...], vectors: Floats, runs: list[tuple[str, ...]]
    ) -> list[Reach]:
        def reach(keys: list[_ReachKey]) -> list[Reach]:
            return [Reach.of(self.encoder.encode([*map(request_passage, run)]), options, vectors) for *_, run in keys]

        return self._reaches.get([(options.serial, called, run) for run in runs], reach)


def request_passage(plain: str) -> Passage:
    return Passage(plain, matched=MAX_TOKENS)


def _runs(requests: list[str], seen: int) -> list[tuple[str, ...]]:
    """The latest stands alone. The others are cut by their number among all that were seen, which never shifts."""
    cuts = {0, *range((len(requests) - seen) % _RUN, len(requests), _RUN), len(requests) - 1, len(requests)}
    return [tuple(requests[start:end]) for start, end in pairwise(sorted(cuts))]


def _event_size(event: Event, _: EventFacts) -> int:
    return 3500 + 20 * sum(map(len, event))  # as sets of strings, a text takes about 20 times its length


def _match_size(key: _MatchKey, match: Match) -> int:
    return 500 + len(key[1]) + match.found.nbytes + match.explained.nbytes


def _reach_size(key: _ReachKey, reach: Reach) -> int:
    return 1500 + sum(map(len, key[1] + key[2])) + 4 * reach.pull.nbytes + reach.served.nbytes + reach.total.nbytes

"""The one path from a state and its options to tensors, for training, calibration, evaluation and serving."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.conversation.states import State
from nextmove.model.arrays import Floats, Ints
from nextmove.model.cache import Cache
from nextmove.model.encoder.encoder import MAX_TOKENS, Encoder, Passage
from nextmove.model.encoder.tokens import Match
from nextmove.model.handmade.base_facts import Situation
from nextmove.model.handmade.event_facts import Reading, read_event
from nextmove.model.handmade.history import History
from nextmove.model.handmade.options import Candidates
from nextmove.model.handmade.pair_facts import coverage, pair_facts
from nextmove.model.handmade.parameters import outline
from nextmove.model.handmade.schemas import Schemas
from nextmove.model.handmade.state_facts import sketches, state_facts, terms
from nextmove.model.scorer import REPLY_TOOL, Option, describe
from nextmove.model.words import clip, readable

_Offer = tuple[tuple[str, str, str], ...]  # options, each with the outline of the schema that the state gives for it

STRANGER = 0  # the identity of every tool that training never saw
RESULT_TOKENS = 32  # more made the model no better: results are read by their fields
_LATEST_MATCHED = 7  # requests that are matched token by token, beside the first
_READINGS_BYTES, _CANDIDATES_BYTES, _MATCHES_BYTES = 24 << 20, 8 << 20, 6 << 20


class Features(NamedTuple):
    terms: Ints  # [terms]
    term_weights: Floats  # [terms]
    vectors: Floats  # [4 encoder widths + 3 sketch widths]
    state_facts: Floats  # [state facts]
    pair_facts: Floats  # [options, pair facts]
    identities: Ints  # [options]
    truncated: bool


class Featurizer:
    """`tools` are those of the training logs. Identities count from 1, replying first.

    `general` adds the base model's facts, and reads the schemas in the state.
    """

    def __init__(self, encoder: Encoder, tools: Iterable[Tool], general: bool = False) -> None:
        self.tools = {tool.name: tool for tool in (REPLY_TOOL, *tools)}
        self._identities = {name: identity for identity, name in enumerate(self.tools, STRANGER + 1)}
        self.encoder, self._general = encoder, general
        self._readings = Cache(_read_all, _reading_size, _READINGS_BYTES)
        self._candidates = Cache(self._prepare, _candidates_size, _CANDIDATES_BYTES)
        self._schemas = Cache(self._read_schemas, _schemas_size, _CANDIDATES_BYTES)
        self._matches = Cache(self._match, _match_size, _MATCHES_BYTES)

    def __call__(self, state: State, options: Sequence[Option]) -> Features:
        return next(self.each(state, [tuple(options)]))

    def each(self, state: State, lists: Iterable[tuple[Option, ...]]) -> Iterator[Features]:
        """For several lists of options, with the state read once."""
        events = readable(state.events)
        history = History(self._readings.get(events), state.ordered)
        called = dict.fromkeys(call.event.tool for call in reversed(history.calls))
        passages = [request_passage(request) for request in history.requests]
        result, *encodings = self.encoder.encode(
            [
                Passage(history.last_call.event.text, RESULT_TOKENS),
                *passages,
                *(describe(self._tool(name, "")) for name in reversed(called)),
            ]
        )
        requests, count = encodings[: len(history.requests)], len(history.requests)
        vectors = np.stack([encoding.vector for encoding in encodings])
        called_vectors = vectors[count:]  # the latest last
        gists = np.stack([vectors[count - 1], vectors[0], vectors[:count].mean(0), result.vector])
        served = coverage(np.concatenate([request.phrases for request in requests]), called_vectors)
        facts = [*state_facts(history), served.min(), served.mean(), served[-3:].mean()]
        situation = Situation(history, requests, self.encoder) if self._general else None

        with_state = partial(
            Features,
            *terms(history),
            vectors=np.concatenate([gists.ravel(), sketches(history).ravel()]),
            state_facts=np.array(facts + situation.facts if situation else facts, np.float32),
            truncated=state.partial or events != list(state.events) or any(request.cut for request in requests),
        )
        matched = passages[:1] + passages[1:][-_LATEST_MATCHED:]
        outlines = {tool.name: outline(tool) for tool in state.tools} if self._general else {}
        for options in lists:
            offer = tuple((name, description, outlines.get(name, "")) for name, description in options)
            listed = self._candidates.get([offer])[0]
            matches = self._matches.get([(offer, passage) for passage in matched])
            pairs = pair_facts(history, listed, gists, requests, matches, called_vectors)
            if situation:
                pairs = np.hstack([pairs, situation.pair_facts(listed, self._schemas.get([offer])[0], matches[-1])])
            identities = np.array([self._identities.get(name, STRANGER) for name in listed.names])
            yield with_state(pair_facts=pairs, identities=identities)

    def _tool(self, name: str, description: str, schema: str = "") -> Tool:
        """A request may carry no schema and no description, so the training logs fill those in."""
        known = self.tools.get(name) or Tool(name)
        known = replace(known, parameters=json.loads(schema)) if schema else known
        # However a client describes replying, it is the same action.
        return replace(known, description=clip(description)) if description and name != REPLY else known

    def _prepare(self, lists: list[_Offer]) -> list[Candidates]:
        return [Candidates([self._tool(*option) for option in options], self.encoder) for options in lists]

    def _read_schemas(self, lists: list[_Offer]) -> list[Schemas]:
        return [Schemas([self._tool(*option) for option in options], self.encoder) for options in lists]

    def _match(self, keys: list[tuple[_Offer, Passage]]) -> list[Match]:
        lists, passages = zip(*keys, strict=True)
        pairs = zip(self._candidates.get(lists), self.encoder.encode(passages), strict=True)
        return [candidates.texts.match(request.tokens) for candidates, request in pairs]


def request_passage(request: Reading) -> Passage:
    return Passage(request.plain, matched=MAX_TOKENS)


def _read_all(events: list[Event]) -> list[Reading]:
    return [read_event(event) for event in events]


def _reading_size(event: Event, _: Reading) -> int:
    return 2500 + 15 * sum(map(len, event))  # as sets of strings, a text takes about 15 times its length


def _candidates_size(options: _Offer, candidates: Candidates) -> int:
    return 2 * candidates.vectors.nbytes + candidates.texts.tokens.codes.nbytes + 10 * _length(options)


def _schemas_size(options: _Offer, schemas: Schemas) -> int:
    return 2 * schemas.vectors.nbytes + 20 * _length(options)


def _match_size(key: tuple[_Offer, Passage], match: Match) -> int:
    return 500 + _length(key[0]) + len(key[1].text) + match.found.nbytes + match.explained.nbytes


def _length(options: _Offer) -> int:
    return sum(len(text) for option in options for text in option)

"""Learn generation 2's judgments from what the agents of the sources did."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from nextmove.base.recipe import Sources, group_of
from nextmove.conversation.events import Event
from nextmove.conversation.failures import decoded
from nextmove.conversation.schemas import properties_of
from nextmove.data.episodes import Episode
from nextmove.evaluate.vocabulary import sparse_rows
from nextmove.model.arrays import Ints, places_in
from nextmove.model.handmade.event_facts import ids_in, read_event
from nextmove.model.handmade.history import History
from nextmove.model.handmade.lexicon import LOCATOR
from nextmove.model.handmade.memory import Window
from nextmove.model.handmade.readiness import LOCATOR_PATTERN
from nextmove.model.textual.judgments import (
    CAREFUL,
    COMMON,
    READS,
    SORT,
    SORTS,
    Probe,
    name_terms,
    parameter_terms,
    tone_terms,
)
from nextmove.model.words import PATTERNS, hashed, stems

_OFTEN, _MOST_SOURCES = 0.02, 0.6  # a word is common if that share of the texts has it, in that share of the sources
_FEWEST_GROUPS = 3  # that must have a term, so that none can name a tool or a domain
_STRENGTH = 0.5
_SENTENCE = 3  # words


class _Case(NamedTuple):
    probe: str
    terms: frozenset[str]
    label: int


def fit_judgments(sources: Sources) -> dict[str, Any]:
    """All but the finder."""
    cases: dict[_Case, set[str]] = defaultdict(set)  # with the groups that have each
    for name, episodes in sources.items():
        is_hinted = any(tool.read_only for episode in episodes for tool in episode.tools)
        for episode in episodes:
            for case in (*_parameters(episode), *(_hinted(episode) if is_hinted else ())):
                cases[case].add(group_of(name, episode))
    weights: dict[str, Any] = {COMMON: _common_words(sources)}
    for probe in {case.probe for case in cases}:
        fitted = _fit({case: groups for case, groups in cases.items() if case.probe == probe and case.terms})
        weights |= {f"{probe}.{part}": array for part, array in fitted._asdict().items()}
    return weights


def _common_words(sources: Sources) -> Ints:
    votes = Counter[str]()
    for episodes in sources.values():
        texts = {event.text for episode in episodes for event in episode.events if event.kind == "user"}
        counts = Counter(word for text in texts for word in {*stems(text)})
        votes.update(word for word, count in counts.items() if count >= _OFTEN * len(texts))
    return np.sort(hashed(word for word, count in votes.items() if count >= _MOST_SOURCES * len(sources)))


def _hinted(episode: Episode) -> Iterator[_Case]:
    """Which tools only read; and consent, which is what comes between a reply and a write."""
    yield from (_Case(READS, frozenset(name_terms(tool.name)), tool.read_only) for tool in episode.tools)
    writes, events = {tool.name for tool in episode.tools if not tool.read_only}, episode.events
    asked = [place for place, event in enumerate(events[:-1]) if event.kind == "user"]
    for place in asked[1:]:
        texts = tone_terms(_history(events[place - 1 : place + 1]))
        yield from (_Case(probe, frozenset(texts[probe]), events[place + 1].tool in writes) for probe in texts)
    if first := next((place for place, event in enumerate(events) if event.tool in writes), None):
        prompt = tone_terms(_history(events[:1]))[CAREFUL]
        yield _Case(CAREFUL, frozenset(prompt), first - 1 in asked[1:])


def _history(events: Sequence[Event]) -> History:
    return History(Window().advanced(events, lambda some: [*map(read_event, some)]), ordered=True)


def _parameters(episode: Episode) -> Iterator[_Case]:
    tools, before = {tool.name: tool for tool in episode.tools}, ""
    for event in episode.events:
        arguments = decoded(event.arguments) if event.tool in tools else None
        for name, value in arguments.items() if isinstance(arguments, dict) else ():
            schema = properties_of(tools[event.tool]).get(name)
            value = value[0] if value and isinstance(value, list) else value
            if isinstance(schema, dict) and isinstance(value, str | int | float) and value != "":
                sort = _sort_of(str(value).lower(), before, is_listed="enum" in schema or isinstance(value, bool))
                yield _Case(SORT, frozenset(parameter_terms(name, schema)), SORTS.index(sort))
        before += event.text.lower()


def _sort_of(value: str, before: str, is_listed: bool) -> str:
    if is_listed:
        return "other"
    if len(value.split()) >= _SENTENCE and value not in before:
        return "free"
    for kind in ("date", "time", "email"):
        if re.match(PATTERNS[kind].removesuffix(r"\b"), value):
            return kind
    if " " not in value and LOCATOR_PATTERN.search(value):
        return LOCATOR
    is_amount = re.fullmatch(r"-?\d*\.\d+|\d{1,2}|\d{1,3}0+", value)
    if " " not in value and re.search(r"\d", value) and (ids_in(value) or value.isdigit()) and not is_amount:
        return "handle"
    return "other" if value in before or is_amount else "free"


def _fit(cases: dict[_Case, set[str]]) -> Probe:
    """A large group counts for less than its size."""
    groups_of: dict[str, set[str]] = defaultdict(set)
    for case, groups in cases.items():
        for term in case.terms:
            groups_of[term].update(groups)
    vocabulary = np.unique(hashed(term for term, groups in groups_of.items() if len(groups) >= _FEWEST_GROUPS))
    sizes = Counter(group for groups in cases.values() for group in groups)
    shares = np.array([sum(sizes[group] ** -0.5 for group in groups) for groups in cases.values()])
    rows, labels = _rows((case.terms for case in cases), vocabulary), [int(case.label) for case in cases]
    fitted = LogisticRegression(C=_STRENGTH, max_iter=500).fit(rows, labels, shares / shares.mean())
    weights = np.column_stack([fitted.coef_, fitted.intercept_]).T
    return Probe(vocabulary, np.pad(weights, ((0, 0), (int(weights.shape[1] == 1), 0))).astype(np.float32, order="C"))


def _rows(cases: Iterable[Set[str]], vocabulary: Ints) -> csr_array:
    found = (places[known] for places, known in (places_in(vocabulary, hashed(terms)) for terms in cases))
    return sparse_rows([(places, np.ones(len(places), np.float32)) for places in found], len(vocabulary))

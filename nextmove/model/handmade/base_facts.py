"""The further facts that a head needs when it knows no tool by name: who leads the field, and who is ready."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import log

import numpy as np
from numpy.typing import NDArray

from nextmove.model.arrays import Floats, softmax, unit
from nextmove.model.encoder.encoder import Encoder, Encoding
from nextmove.model.encoder.tokens import Match
from nextmove.model.handmade.history import History
from nextmove.model.handmade.options import Candidates
from nextmove.model.handmade.pair_facts import CALL_FACTS, LEFT, call_facts
from nextmove.model.handmade.readiness import Supply
from nextmove.model.handmade.schemas import SMALL_WORDS, Schemas, seems_to_read
from nextmove.model.words import stems

IS_OPENING, SCORES = -1, slice(-12, None)  # the last state fact, and the last pair facts
_SAID_TOKENS = 64
_SHARPNESS = 20
_WIDEST_GAP = 0.3
_ACTS = ("Yes, please go ahead.", "Thank you, that is all. Goodbye!", "Transfer me to a human agent.", "No, don't.")
_CONFIRM = stems("confirm")[0]
_VAGUE = frozenset(stems("specific particular certain some given that this my our it there"))
_AGREEING = frozenset(stems("yes yeah yep confirm proceed ahead correct sim"))

_Mask = NDArray[np.bool_]


class Situation:
    """One state. `facts` are its own."""

    def __init__(self, history: History, requests: Sequence[Encoding], encoder: Encoder) -> None:
        h = self._h = history
        self._requests = requests
        self._vectors = np.stack([request.vector for request in requests])
        self._supply = Supply(h)
        # A bare "yes" means whatever the assistant has just proposed.
        pairs = pairwise(step.event for step in h.steps)
        said = ["", *(first.text * (first.kind == "reply") for first, then in pairs if then.kind == "user")][-1]
        self._said = encoder.embed([said], _SAID_TOKENS)[0] * bool(said)
        self._agreed = bool(said) and not _AGREEING.isdisjoint(h.request.words)
        self._careful = any(_CONFIRM in message.words for message in h.system)

        of_last = call_facts(h, h.last_call.event.tool) if h.after_call else [0] * CALL_FACTS
        from_user = h.after_call and h.mentioned(h.last_call.arguments) > 0
        self._walking = of_last[LEFT] > 0 and not from_user  # through the list in an earlier result
        writes = [not seems_to_read(call.event.tool) for call in h.turn]
        self.facts: list[float] = [
            *(bool(h.system), self._careful, _CONFIRM in h.last_said.words, self._agreed, bool(said)),
            *(any(writes), any(writes[-1:]), h.after_call and not h.last_call.arguments, from_user, self._walking),
            *of_last,
            not _VAGUE.isdisjoint(h.request.words),
            *(encoder.embed(_ACTS) @ self._vectors[-1]),
            len(h.requests) == 1 and not h.calls,
        ]

    def pair_facts(self, candidates: Candidates, schemas: Schemas, latest: Match) -> Floats:
        """[candidates, facts]. `latest` is the latest request's match."""
        tools, reads = candidates.is_tool, schemas.reads
        waiting = tools & np.array([name not in self._h.calls_of for name in candidates.names])
        scores = fit, _, ever, said, nearest, *_ = self._scores(candidates, schemas, latest)
        best = [score[tools].max(initial=0) for score in scores]
        gaps = [(score - top).clip(min=-_WIDEST_GAP) * tools for score, top in zip(scores, best, strict=True)]

        readiness, known = self._readiness(candidates, schemas)
        ready, has_new = readiness[:, 0], readiness[:, Supply.NEW]
        goal, open_goal = _focus(fit, tools), _focus(ever, waiting)
        supplies = schemas.gives.total(_needs(schemas, known, (goal + open_goal) / 2)) * reads * waiting
        lookups = reads * (ready * waiting + has_new)
        again = np.array([self._h.after_call and name == self._h.last_call.event.tool for name in candidates.names])
        proposed = _focus(said + ever / 2, tools & ~reads) * self._agreed * waiting
        choices = [supplies, supplies * ready, lookups, proposed, again * self._walking, again * has_new]
        focuses = [goal, open_goal, _focus(ever / 2 + 0.3 * ready, waiting), _focus(ever / 2 + 0.3 * lookups, reads)]

        subject = unit(candidates.vectors[tools].sum(0)) @ self._vectors.T
        of_all = [
            *best,
            *(goal @ readiness),
            *(focus @ fact for focus in focuses[1:] for fact in (ready, ever)),
            *((nearest * waiting * side).max() for side in (reads, ~reads)),
            *(choice.max() for choice in choices),
            *(subject[-1], subject.max(), goal @ reads, goal @ waiting, log(len(tools))),
        ]
        own = [schemas.given, schemas.described, reads, tools * ~reads * (self._careful and not self._agreed)]
        # What a request says beyond the tool's own words is its values, or else another subject.
        asked = self._h.request.words - SMALL_WORDS
        beyond = len(asked) - schemas.all_words.total(dict.fromkeys(asked, 1.0))
        own += [np.log1p(beyond), beyond / max(len(asked), 1)]
        of_all += [goal @ fact for fact in own[-2:]]
        shared = np.tile(np.array(of_all), (len(tools), 1))
        return np.column_stack([*gaps, readiness, *choices, *focuses, *own, shared, *scores]).astype(np.float32)

    def _scores(self, candidates: Candidates, schemas: Schemas, latest: Match) -> list[np.ndarray]:
        """Ways to say how well each candidate suits the requests. The first is a blend."""
        cosines = candidates.vectors @ self._vectors.T  # [candidates, requests]
        nearest = (candidates.vectors @ np.concatenate([request.phrases for request in self._requests]).T).max(1)
        explained = latest.explained @ latest.weights / latest.weights.sum()
        found = candidates.texts.mean(latest.found)
        lexical = [
            words.total({word: schemas.rarity.get(word, 0) for word in asked}) / (2 + len(asked))
            for asked in (self._h.request.words - SMALL_WORDS, self._h.request_words - SMALL_WORDS)
            for words in (schemas.own_words, schemas.all_words)
        ]
        fit = (2 * cosines[:, -1] + explained + found + lexical[1]) / 4
        said, named = candidates.vectors @ self._said, candidates.name_vectors @ self._vectors[-1]
        return [fit, cosines[:, -1], cosines.max(1), said, nearest, named, explained, found, *lexical]

    def _readiness(self, candidates: Candidates, schemas: Schemas) -> tuple[Floats, Sequence[list[float]]]:
        """The facts of each candidate, and how well each of its parameters is known."""
        tokens = np.concatenate([each.tokens.codes * each.tokens.scales[:, None] for each in self._requests[-2:]])
        nearness = (schemas.vectors @ tokens.T).max(1)
        rows = map(self._supply.facts, candidates.names, schemas.required, (nearness[span] for span in schemas.spans))
        facts, known = zip(*rows, strict=True)
        return np.array(facts, np.float32) * (schemas.given & candidates.is_tool)[:, None], known


def _focus(score: np.ndarray, among: _Mask) -> Floats:
    return (softmax(_SHARPNESS * score - 1e3 * ~among) * among).astype(np.float32)


def _needs(schemas: Schemas, known: Sequence[list[float]], goal: Floats) -> dict[str, float]:
    """By word, how much the likely goals lack a value of that name."""
    needs: dict[str, float] = defaultdict(float)
    for required, chances, share in zip(schemas.required, known, goal.tolist(), strict=True):
        for parameter, chance in zip(required, chances, strict=True):
            for word in parameter.thing:
                needs[word] += share * (1 - chance)
    return needs

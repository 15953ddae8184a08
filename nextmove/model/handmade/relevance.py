"""Facts about how each candidate bears on the requests, beside the other candidates. Their order cannot matter."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nextmove.model.arrays import Floats
from nextmove.model.encoder.tokens import Match
from nextmove.model.handmade.history import History
from nextmove.model.handmade.options import Candidates
from nextmove.model.words import name_words, union

_SHARPNESS = 25


def relevance_facts(
    history: History, candidates: Candidates, matches: Sequence[Match], nearness: Floats
) -> list[Floats]:
    """`nearness` is that of each candidate's vector to some phrase of a request. The first fact sums them all up."""
    texts, in_name, tools = candidates.texts, candidates.in_name, candidates.is_tool
    called = np.array([name in history.calls_of for name in candidates.names])
    found, latest = np.max([match.found for match in matches], axis=0), matches[-1].found
    explained = np.hstack([match.explained for match in matches])
    weights = np.concatenate([match.weights for match in matches])
    unserved = (explained - explained[called].max(0, initial=0.2)).clip(min=0)
    own = (explained - explained[tools].max(0, initial=0) + 0.1).clip(min=0)  # what few others explain as well

    whole, name = texts.mean(found), texts.mean(found, in_name)
    fit, newest = (whole + name + nearness) / 3, (texts.mean(latest) + texts.mean(latest, in_name)) / 2
    fresh = unserved.max(1)
    facts = [
        np.maximum(fit, newest),
        whole,
        name,
        newest,
        texts.least(found, in_name),
        found[texts.starts],
        latest[texts.starts],
        fresh,
    ]
    facts += [np.log1p(each @ weights / weights.mean()) for each in (unserved, own, own * unserved * 10)]

    waiting = tools & ~called
    for score in (fit, newest, fresh):
        best = [np.full_like(score, score[among].max(initial=0)) for among in (waiting, called)]
        facts += [*best, np.exp(_SHARPNESS / 2 * (score - score[tools].max(initial=0)).clip(max=0))]
    missing = _missing_handles(history, candidates)
    facts += [np.log1p([*map(len, each)]) for each in (candidates.required, candidates.handles, missing)]
    for focus in (_focus(fit, tools), _focus(fit + fresh / 2, waiting)):
        facts += [focus, *_support(candidates, missing, focus)]
    return facts


def _focus(score: np.ndarray, among: np.ndarray) -> Floats:
    shares: Floats = np.exp(_SHARPNESS * (score - 1)) * among
    return shares / max(shares.sum(), 1e-30)


def _missing_handles(history: History, candidates: Candidates) -> list[list[str]]:
    """For each candidate, the things whose identifier no call has dealt with."""
    worked = [call for call in history.calls if not call.failed]
    keys = union({call.event.tool, *call.fields, *call.arguments.values()} for call in worked)
    met = name_words(keys)
    return [[thing for thing in handles if thing not in met] for handles in candidates.handles]


def _support(candidates: Candidates, missing: list[list[str]], focus: Floats) -> list[Floats]:
    """A request names its goal, and not the lookup that must come first. That one shares the goal's subject."""
    needs: dict[str, float] = defaultdict(float)
    for things, share in zip(missing, focus.tolist(), strict=True):
        for thing in things:
            needs[thing] += share
    kinship = candidates.vectors @ (focus @ candidates.vectors) - focus
    supplies = candidates.object_words.total(needs) * np.array([not things for things in missing])
    return [supplies, np.full_like(focus, sum(needs.values())), candidates.object_words.shared(focus), kinship]

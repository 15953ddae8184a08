"""The facts that a stored head reads, in the order in which it reads them. This order never changes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nextmove.model.arrays import Floats
from nextmove.model.words import KINDS

Facts = dict[str, Any]  # by name, a number, or for a pair perhaps one for each option


def _each(pattern: str, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(pattern.format, names))


LOOP = ("has more", "most more", "least more", "wanted of begun")
CALL = (
    *("called", "recency", "just called", "failed", "list done", "times", "times in turn", "left", "left mentioned"),
    *("alike in request", "alike in said", *LOOP),
)
GISTS = ("request", "first request", "requests", "result")
ID_SOURCES = ("request", "said", "requests")
TOOL_KINDS = ("getting", "searching", "listing", "creating", "updating", "deleting", "sending")

STATE = (
    *("ordered", "after call", "last failed", "requests", "calls", "tools called", "calls in turn", "longest turn"),
    *("mean turn", "request length", "said length", "result length", "request asks", "said asks", "mean said length"),
    *("result mentioned", "records named", "most wanted", *LOOP),
    *(*_each("{} given", KINDS), *_each("{} unpassed", KINDS), "unpassed"),
    *(f"{source} ids {use}" for source in ID_SOURCES for use in ("used", "unused", "unseen")),
    *("least served", "mean served", "latest served"),
)
PAIR = (
    *("is reply", "prominence", *TOOL_KINDS, "takes waiting", "leaves waiting", "lacks literals", "lacks unfound"),
    *_each("name in {}", ("request", "said", "said last", "result", "requests", "called")),
    *_each("name in {}", ("open request", "open said", "open requests", "last call")),
    *_each("description in {}", ("request", "requests", "result", "said")),
    *_each("parameters in {}", ("result", "keys", "requests")),
    *("wanted", *_each("near {}", GISTS), *_each("name near {}", GISTS)),
    *("phrase", "latest phrase", "unserved phrase", "latest unserved phrase", "place", "place after last call"),
    *("like called", "like last called"),
    *("text found", "name found", "newest", "least of name", "first found", "first found latest", "fresh"),
    *("explains unserved", "explains alone", "explains unserved alone"),
    *(f"{score} {of}" for score in ("fit", "newest", "fresh") for of in ("of waiting", "of called", "lead")),
    *("required", "handles", "missing handles"),
    *(f"{goal} {of}" for goal in ("aim", "open aim") for of in ("share", "supplied", "needs", "subject", "kinship")),
    *CALL,
)

# What a base model's head reads besides.
ACTS = ("agrees", "thanks", "wants a human", "refuses")
SCORES = (
    *("blend", "cosine", "best cosine", "said cosine", "phrase cosine", "name cosine", "explained", "found"),
    *(f"{whose} words in {asked}" for asked in ("request", "requests") for whose in ("own", "all")),
)
SIGNS = (
    *("known", "in fields", "alike", "new", "unused", "newest", "passed", "named", "ever named", "asked for"),
    *("chosen", "in request"),
)
READINESS = (
    *("ready", "needs nothing", *_each("mean {}", SIGNS), *_each("most {}", SIGNS)),
    *_each("lacking {}", ("handles", "literals", "choices", "others")),
    *("least near", "mean near", "numbers short", "values spare"),
)
MOVES = ("supplies", "ready supplies", "lookup", "proposed", "walks on", "again with new")
FOCUSES = ("goal", "open goal", "ready goal", "ready lookup")

BASE_STATE = (
    *STATE,
    *("has system", "careful", "said confirm", "agreed", "proposal", "wrote in turn", "just wrote", "bare call"),
    *("from user", "walking", *_each("last tool {}", CALL), "vague", *ACTS, "opening"),
)
BASE_PAIR = (
    *(*PAIR, *_each("{} gap", SCORES), *READINESS, *MOVES, *FOCUSES),
    *("has schema", "described", "reads", "needs consent", "words beyond", "share beyond"),
    *(*_each("top {}", SCORES), *_each("goal's {}", READINESS)),
    *(f"{focus}'s {fact}" for focus in FOCUSES[1:] for fact in ("ready", "best cosine")),
    *("top waiting read", "top waiting write", *_each("top {}", MOVES)),
    *("subject", "best subject", "goal's reads", "goal's waiting", "options", "goal's words beyond"),
    *("goal's share beyond", *SCORES),
)

IS_REPLY, PROMINENCE = PAIR.index("is reply"), PAIR.index("prominence")
IS_OPENING, SCORE_COLUMNS = -1, slice(-len(SCORES), None)  # every generation has them last


def named(names: Sequence[str], values: Any, pattern: str = "{}") -> Facts:
    return dict(zip(names if pattern == "{}" else _each(pattern, names), values, strict=True))


def as_row(names: Sequence[str], facts: Mapping[str, float]) -> Floats:
    return np.array([facts[name] for name in names], np.float32)


def as_table(names: Sequence[str], facts: Facts, options: int) -> Floats:
    """[options, names]"""
    columns = np.empty((len(names), options), np.float32)
    for place, name in enumerate(names):
        columns[place] = facts[name]
    return np.ascontiguousarray(columns.T)

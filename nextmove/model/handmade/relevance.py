"""Facts about how each option bears on the requests, beside the other options. Their order cannot matter."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nextmove.model.arrays import Floats
from nextmove.model.encoder.tokens import Match
from nextmove.model.handmade.columns import Facts
from nextmove.model.handmade.history import History
from nextmove.model.handmade.options import OptionFacts

_SHARPNESS = 25


def relevance_facts(history: History, options: OptionFacts, matches: Sequence[Match], nearness: Floats) -> Facts:
    """`nearness` is that of each option's vector to some phrase of a request. "relevance" sums them all up."""
    texts, in_name, tools = options.texts, options.in_name, options.is_tool
    called = np.array([name in history.times for name in options.names])
    found, latest = np.max([match.found for match in matches], axis=0), matches[-1].found
    explained = np.hstack([match.explained for match in matches])
    weights = np.concatenate([match.weights for match in matches])
    unserved = (explained - explained[called].max(0, initial=0.2)).clip(min=0)
    own = (explained - explained[tools].max(0, initial=0) + 0.1).clip(min=0)  # what few others explain as well

    whole, name = texts.mean(found), texts.mean(found, in_name)
    fit, newest = (whole + name + nearness) / 3, (texts.mean(latest) + texts.mean(latest, in_name)) / 2
    fresh = unserved.max(1)
    facts: Facts = {
        "relevance": np.maximum(fit, newest),
        "text found": whole,
        "name found": name,
        "newest": newest,
        "least of name": texts.least(found, in_name),
        "first found": found[texts.starts],
        "first found latest": latest[texts.starts],
        "fresh": fresh,
    }
    for label, each in {"unserved": unserved, "alone": own, "unserved alone": own * unserved * 10}.items():
        facts[f"explains {label}"] = np.log1p(each @ weights / weights.mean())

    waiting = tools & ~called
    for label, score in {"fit": fit, "newest": newest, "fresh": fresh}.items():
        facts[f"{label} of waiting"] = score[waiting].max(initial=0)
        facts[f"{label} of called"] = score[called].max(initial=0)
        facts[f"{label} lead"] = np.exp(_SHARPNESS / 2 * np.minimum(score - score[tools].max(initial=0), 0))
    # For each option, the things whose identifier no call has dealt with.
    missing = [[thing for thing in handles if thing not in history.called.met_words] for handles in options.handles]
    for label, lists in {"required": options.required, "handles": options.handles, "missing handles": missing}.items():
        facts[label] = np.log1p([*map(len, lists)])
    for label, focus in {"aim": _focus(fit, tools), "open aim": _focus(fit + fresh / 2, waiting)}.items():
        facts |= {f"{label} {fact}": column for fact, column in _support(options, missing, focus).items()}
    return facts


def _focus(score: np.ndarray, among: np.ndarray) -> Floats:
    shares: Floats = np.exp(_SHARPNESS * (score - 1)) * among
    return shares / max(shares.sum(), 1e-30)


def _support(options: OptionFacts, missing: list[list[str]], focus: Floats) -> Facts:
    """A request names its goal, and not the lookup that must come first. That one shares the goal's subject."""
    needs: dict[str, float] = defaultdict(float)
    for things, share in zip(missing, focus.tolist(), strict=True):
        for thing in things:
            needs[thing] += share
    return {
        "share": focus,
        "supplied": options.object_words.total(needs) * np.array([not things for things in missing]),
        "needs": sum(needs.values()),
        "subject": options.object_words.shared(focus),
        "kinship": options.vectors @ (focus @ options.vectors) - focus,
    }

"""A base model's last step: a small network that corrects the head's logits by what the reader has found.

It was fitted on catalogs that the head had not seen, in every form of state, so it also mends the head's leanings.
Shapes: B cases, and K options, of which the first is replying.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nextmove.model.arrays import Floats, Ints, softmax
from nextmove.model.reader.network import Array, Operators, Weights
from nextmove.model.reader.reader import Reader, shortlist
from nextmove.model.reader.recent import Recent
from nextmove.model.reader.veto import after_failure
from nextmove.model.scorer import REPLIES, Logits, Offer

TRIAGE = REPLIES[1:]
_FAR = 5  # logits
# Of a correction is made after a call, or among tools alone. On left-out logs the whole of it does harm there.
_PART = 0.4
_HASTE = 0.75  # logits off replying after a call: on catalogs that it has not seen, the head stops too early


class Evidence(NamedTuple):
    of_state: Array  # [B, 1, facts]: what the head and the reader made of it
    of_options: Array  # [B, K, facts]


def evidence(reader: Reader, recent: Recent, offer: Offer, logits: Logits) -> tuple[Ints, Evidence]:
    """With the places of the options that it is about: replying, and the tools that the head ranks highest."""
    assert logits.reply is not None, "only a base model's head has a blend"
    tools = shortlist(offer.options, logits.choice)
    places, names = np.append(0, tools), [offer.options[place][0] for place in tools]
    meaning = reader.meaning(recent.turn(offer.ordered), [offer.options[place] for place in tools])
    outcomes = (recent.result, recent.said if recent.after_reply else None)
    failures = [0 if text is None else reader.failure(text) for text in outcomes]
    of_state = [*softmax(meaning.acts), *_both(np.array([logits.done, *failures])).ravel()]
    of_state += [*(text is None for text in outcomes), offer.ordered, bool(offer.tools), bool(recent.asked.earlier)]

    among_tools = logits.choice[tools] - np.logaddexp.reduce(logits.choice[1:])
    columns = [_both(meaning.wanted), _both(meaning.ruled_out), _both(among_tools), np.exp(among_tools)]
    columns += [_both(meaning.wanted - meaning.wanted.max(initial=-np.inf)), np.ones(len(tools))]
    columns += [np.array([name in own for name in names]) for own in (recent.called, [recent.last_tool])]
    of_tools = np.column_stack(columns)
    # Whether replying is on offer changes the question, but not `done`, so that is told with the options.
    replying = logits.choice[0] - np.logaddexp.reduce(logits.choice[1:], initial=-1e3) if offer.replies else 0
    ways = [bool(offer.replies) and offer.replies != TRIAGE, *[bool(offer.replies)] * len(TRIAGE)]
    shared = [*_both(np.array([replying]))[0], *softmax(logits.reply), *ways]
    of_options = np.hstack([np.pad(of_tools, ((1, 0), (0, 0))), np.tile(shared, (len(places), 1))])
    arrays = ([of_state], of_options)
    return places, Evidence(*(np.array([each], np.float32) for each in arrays))


def corrections(w: Weights, seen: Evidence, do: Operators) -> tuple[Array, Array, Array]:
    """What to add to the logits of the options, [B, K], of `done`, [B], and of the kinds of reply, [B, REPLIES]."""
    hidden = do.relu(seen.of_state @ w["of_state"] + seen.of_options @ w["of_options"])
    hidden = do.relu(hidden @ w["own"] + do.most(hidden, 1)[:, None] @ w["rivals"])
    done = do.relu(seen.of_state @ w["done_state"]) @ w["done"]
    return (hidden @ w["choice"])[..., 0], done[:, 0, 0], (hidden[:, :1] @ w["reply"])[:, 0]


class Blend:
    def __init__(self, weights: Mapping[str, Floats], reader: Reader) -> None:
        self._weights, self._reader = weights, reader

    def __call__(self, recent: Recent, offer: Offer, logits: Logits) -> Logits:
        if offer.replies == TRIAGE:  # the head tells a lacking value better, and has a calibration of its own for this
            return logits
        places, seen = evidence(self._reader, recent, offer, logits)
        of_listed, done, reply = (each[0] for each in corrections(self._weights, seen, Operators()))
        of_listed = of_listed * (1 if offer.replies and recent.result is None else _PART)
        of_all = np.full_like(logits.choice, of_listed[1:].min(initial=of_listed.max()))  # none overtakes the shortlist
        of_all[places] = of_listed
        of_all[0] -= _HASTE * (recent.result is not None and not recent.after_reply)
        finished = after_failure(self._reader, recent, logits.done + float(done))
        return Logits(logits.choice + of_all, finished, logits.reply + reply, logits.truncated)


def _both(logits: np.ndarray) -> np.ndarray:
    """Each logit within bounds, beside what tells the likely from the unlikely."""
    return np.stack([logits.clip(-2 * _FAR, 2 * _FAR) / _FAR, np.tanh(logits / 2)], -1)

"""A trained model's last step. Logs of good runs hold no refusals, so the reader acts where training cannot undo it."""

from collections.abc import Collection, Sequence

import numpy as np

from nextmove.conversation.events import REPLY, Tool
from nextmove.model.arrays import sigmoid, softmax
from nextmove.model.folder import Temperatures
from nextmove.model.reader.inputs import is_record
from nextmove.model.reader.reader import Reader, shortlist
from nextmove.model.reader.recent import Recent
from nextmove.model.scorer import Logits, Offer

_DOUBT = 0.15  # a lower chance is ignored, so that an ordinary turn keeps the head's answer exactly
_OUTCOME_SLOPE, _OUTCOME_DOUBT = 3, 0.8  # the linear judgment of outcomes is timid, and often wrong near even odds
_AT_STAKE = 0.1  # the least probability of the tools that it could veto, for which the turn is worth reading
_LEAST = 1e-4  # of a probability is left


class Veto:
    """The `exempt` tools are those that the training logs call after a refusal, such as one that ends the chat.

    So is a tool that only reads: to lose a needed lookup costs more than to make a needless one.
    """

    def __init__(self, reader: Reader, tools: Sequence[Tool], exempt: Collection[str], by: Temperatures) -> None:
        self._reader, self._by = reader, by
        self._exempt = {REPLY, *exempt, *(tool.name for tool in tools if tool.read_only)}
        self._described = {tool.name: tool.description for tool in tools}

    def __call__(self, recent: Recent, offer: Offer, logits: Logits) -> Logits:
        done = after_failure(self._reader, recent, logits.done, self._by.done)
        return logits._replace(choice=self._choice(recent, offer, logits.choice), done=done)

    def _choice(self, recent: Recent, offer: Offer, choice: np.ndarray) -> np.ndarray:
        """What the user has ruled out loses its probability to replying."""
        names, before = [name for name, _ in offer.options], softmax(choice / self._by.choice)
        is_exempt = np.array([name in self._exempt for name in names])
        if before @ ~is_exempt < _AT_STAKE:
            return choice
        places = shortlist(offer.options, choice)
        tools = [(name, text or self._described.get(name, "")) for name, text in (offer.options[at] for at in places)]
        kept = [_kept(odds) for odds in self._reader.meaning(recent.turn(offer.ordered), tools).ruled_out]
        if min(kept) == 1:
            return choice
        shares = np.full(len(choice), max(kept), float)
        shares[places] = kept
        shares[is_exempt] = 1
        after = before * shares + np.equal(names, REPLY) * (before @ (1 - shares))
        vetoed: np.ndarray = (self._by.choice * np.log(after + 1e-30)).astype(np.float32)
        return vetoed


def after_failure(reader: Reader, recent: Recent, done: float, temperature: float = 1) -> float:
    """The logit of `done`, lowered if the latest result tells of a failure in prose. The head reads records itself."""
    if not recent.result or is_record(recent.result):
        return done
    if (kept := _kept(_OUTCOME_SLOPE * (reader.failure(recent.result) - _OUTCOME_DOUBT))) == 1:
        return done
    chance = max(sigmoid(done / temperature) * kept, 1e-30)
    return temperature * float(np.log(chance / (1 - chance)))


def _kept(against: float) -> float:
    return min(1, max(_LEAST, (1 - _DOUBT - sigmoid(against)) / (1 - 2 * _DOUBT)))

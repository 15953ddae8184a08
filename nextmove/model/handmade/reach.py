"""How near the options lie to the phrases of the user's messages, summed up so that runs of messages can be joined."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextmove.model.arrays import Floats
from nextmove.model.encoder.encoder import Encoding
from nextmove.model.handmade.options import OptionFacts

_SHARPNESS = 20


class Reach(NamedTuple):
    """Of a run of requests, for K options and C tools that have been called."""

    phrase: Floats  # [K]: the cosine with the nearest phrase
    unserved: Floats  # [K]: the same, less that phrase's `served`
    request: Floats  # [K]: the cosine with the nearest whole request
    subject: float  # the same, for the tools taken together
    served: Floats  # [phrases]: how near each lies to some tool that has been called
    pull: NDArray[np.float64]  # [K + C]: the sum of the phrases' weights, which are great for the nearest
    moment: NDArray[np.float64]  # [K + C]: the sum of each weight times its phrase's number
    total: Floats  # [width]: the sum of the requests' vectors
    cut: bool

    @classmethod
    def of(cls, requests: Sequence[Encoding], options: OptionFacts, called: Floats) -> "Reach":
        phrases = np.concatenate([request.phrases for request in requests])
        vectors = np.stack([request.vector for request in requests])
        near, near_called = options.vectors @ phrases.T, called @ phrases.T
        served = near_called.max(0, initial=0)
        weights = np.exp(_SHARPNESS * np.vstack([near, near_called])).astype(float)
        return cls(
            near.max(1),
            (near - served).max(1),
            (options.vectors @ vectors.T).max(1),
            float((vectors @ options.subject).max()),
            served,
            weights.sum(1),
            weights @ np.arange(len(phrases)),
            vectors.sum(0),
            any(request.cut for request in requests),
        )

    @classmethod
    def joined(cls, runs: Sequence["Reach"]) -> "Reach":
        phrase, unserved, request, subject, served, pull, moment, total, cut = zip(*runs, strict=True)
        starts, pulls = np.cumsum([0, *map(len, served[:-1])]), np.array(pull)
        return cls(
            np.maximum.reduce(phrase),
            np.maximum.reduce(unserved),
            np.maximum.reduce(request),
            max(subject),
            np.concatenate(served),
            pulls.sum(0),
            np.add.reduce(moment) + starts @ pulls,
            np.add.reduce(total),
            any(cut),
        )

    @property
    def places(self) -> NDArray[np.float64]:
        """Where each is spoken of, from 0 to 1. An argmax would jump on a rounding error."""
        return self.moment / self.pull / max(len(self.served) - 1, 1)

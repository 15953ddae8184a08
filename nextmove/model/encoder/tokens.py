"""Token-level matching: how much of a tool's text is found in a request, and how much of the request it explains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextmove.model.arrays import Floats

_BLOCK = 192  # tokens that are widened at a time, so that they stay in the processor's cache


class Tokens(NamedTuple):
    """Token vectors in a byte a number, so that the caches hold four times as many."""

    codes: NDArray[np.int8]  # [tokens, width]
    scales: Floats  # [tokens]: what makes each code a unit vector
    weights: Floats  # [tokens]: the vector's own length, which is short for a word that says little

    @classmethod
    def of(cls, states: Floats) -> "Tokens":
        codes = np.round(127 * states / (np.abs(states).max(1, keepdims=True) + 1e-9))
        scales = 1 / np.maximum(np.linalg.norm(codes, axis=1), 1)
        return cls(codes.astype(np.int8), scales, np.linalg.norm(states, axis=1) + 1e-9)


class Match(NamedTuple):
    found: Floats  # [tokens of all texts]: the nearest cosine in the request
    explained: Floats  # [texts, tokens of the request]: the nearest cosine in that text
    weights: Floats  # [tokens of the request]


class Texts:
    """The tokens of several texts, laid out flat so that all are matched at once."""

    def __init__(self, texts: Sequence[Tokens]) -> None:
        self.tokens = Tokens(*map(np.concatenate, zip(*texts, strict=True)))
        sizes = [len(text.codes) for text in texts]
        self.starts = np.cumsum([0, *sizes[:-1]])
        self.places = np.arange(sum(sizes)) - np.repeat(self.starts, sizes)  # of each token in its text
        self.owners = np.repeat(np.arange(len(texts)), sizes)

    def match(self, request: Tokens) -> Match:
        codes, vectors = self.tokens.codes, (request.codes * request.scales[:, None]).T
        blocks = (codes[start : start + _BLOCK].astype(np.float32) for start in range(0, len(codes), _BLOCK))
        cosines = np.concatenate([block @ vectors for block in blocks]) * self.tokens.scales[:, None]
        return Match(cosines.max(1), np.maximum.reduceat(cosines, self.starts), request.weights)

    def mean(self, values: Floats, among: NDArray[np.bool_] | bool = True) -> Floats:
        """For each text, the weighted mean of its tokens' values."""
        weights = self.tokens.weights * among
        totals = np.maximum(np.add.reduceat(weights, self.starts), 1e-9)
        return np.asarray(np.add.reduceat(values * weights, self.starts) / totals, np.float32)

    def least(self, values: Floats, among: NDArray[np.bool_] | bool = True) -> Floats:
        lowest: Floats = np.minimum.reduceat(np.where(among, values, 1), self.starts)
        return lowest

"""The classifier of one learned question: a kernel regression over the encoder's vectors and hashed words."""

import hashlib
import re
import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nextmove.conversation.states import State
from nextmove.model.arrays import Floats, Ints, places_in, unit
from nextmove.model.encoder.encoder import Encoder, Passage
from nextmove.model.entailment.passages import Passages
from nextmove.model.entailment.paths import selected
from nextmove.model.questions import Question
from nextmove.model.words import clip, hashed

# Stored weights depend on these and on the terms below, so a change needs a new model version.
_MAX_CHARACTERS, _CHUNK = 16_000, 600
_NARROWNESS = 3
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")  # as a spreadsheet may curl them
_WORD = re.compile(r"\w+|[?!]")


class Sample(NamedTuple):
    """A state as a learned question reads it."""

    vector: Floats  # [width]
    terms: Ints  # hashed words, pairs of words and pieces of words, sorted
    key: int  # the same for the same text
    truncated: bool


class Classifier(NamedTuple):
    anchors: Floats  # [rows, width]: the training rows' vectors
    pulls: Floats  # [rows, options]
    vocabulary: Ints  # [terms], sorted
    rarity: Floats  # [terms + 1]: the last is that of any other term
    votes: Floats  # [terms, options]

    def logits(self, samples: Sequence[Sample]) -> Floats:
        """[samples, options], before the temperature."""
        near = nearness(np.stack([sample.vector for sample in samples]), self.anchors)
        bags = (bag(sample.terms, self.vocabulary, self.rarity) for sample in samples)
        logits: Floats = near @ self.pulls + np.stack([weights @ self.votes[places] for places, weights in bags])
        return logits


def read_sample(state: State, question: Question, encoder: Encoder) -> Sample:
    passages = Passages(state, selected(state.source, question))
    whole = " ".join(" ".join(passages.texts).translate(_PLAIN_QUOTES).split())
    text = clip(whole, _MAX_CHARACTERS)
    chunks = textwrap.wrap(text, _CHUNK) or [""]
    encodings = encoder.encode([Passage(chunk) for chunk in chunks])
    lengths = np.array([len(chunk) or 1 for chunk in chunks], np.float32)
    vector = unit(lengths @ np.stack([each.vector for each in encodings]))
    words = _WORD.findall(text.lower())
    pieces = (f" {word} "[start : start + 4] for word in words for start in range(len(word) - 1))
    terms = np.union1d(hashed([*words, *map(" ".join, pairwise(words))]), hashed(pieces, "piece"))
    key = int.from_bytes(hashlib.sha256(text.lower().encode(errors="replace")).digest()[:7])
    return Sample(vector, terms, key, passages.partial or text != whole or any(each.cut for each in encodings))


def nearness(vectors: Floats, anchors: Floats) -> Floats:
    near: Floats = vectors @ anchors.T
    near -= 1
    near *= _NARROWNESS
    return np.exp(near, out=near)


def bag(terms: Ints, vocabulary: Ints, rarity: Floats) -> tuple[Ints, Floats]:
    """The known terms' places and weights. Unknown terms count in the length, so a foreign text's words say little."""
    places, known = places_in(vocabulary, terms)
    return places[known], unit(rarity[np.where(known, places, -1)])[known]

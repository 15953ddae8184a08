"""Recognise by meaning what a question asks: the next action, whether the task is done, a loop, or something else.

Each classifier is a kernel ridge regression, fitted on `wordings.toml`. It reads how near a phrase's embedding lies to
every training phrase, beside its hashed words, which carry the tense and the small words that an embedding blurs. A
long text scores as a weighted mean of its sentences. Fitting and serving take only numpy.
"""

import re
import tomllib
import zlib
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from itertools import chain, pairwise
from typing import Literal

import numpy as np

from nextmove.model.arrays import Floats, sigmoid

Embed = Callable[[Sequence[str]], Floats]  # one unit vector a text: [n, d]
Mix = list[tuple[str, float]]  # a text as weighted parts
Repetition = Literal["repetition", "variety"]

BUCKETS = 4096  # stored weights depend on this and on the features below, so a change needs a new model version
AXES = 128  # training phrases are stored along their principal axes, which keeps the weights under 2 MB
RIDGE = 0.1
SLOPE = 5.5  # turns a score into log odds; fitted on leave-one-out scores
MAX_CHARS, MAX_SENTENCES = 4000, 32  # bound the work that one question can cause

_WORD = re.compile(r"[^\W_]+(?:'t)?")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|[\n;]")
_CLAUSE_END = re.compile(r"[,(]|\b(?:and|so)\b(?! far)|(?=\b(?:false|not for|without|with no)\b)")
# "false" counts because "false when a step remains" says the same as "no step remains".
_NEGATION = re.compile(r"\b(?:no|not|none|nothing|nowhere|never|cannot|without|zero|false)\b|n't\b")
# These offer both answers, and so negate nothing.
_EITHER_WAY = re.compile(r"\bor (?:is it )?not\b|\b(?:true|yes)(?: or |/)(?:false|no)\b:?")


def wordings() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(files(__package__).joinpath("wordings.toml").read_text(encoding="utf-8"))


class Fitter:
    """Fits classifiers of texts that are made of these parts. The encoder is called once."""

    def __init__(self, embed: Embed, parts: Sequence[str]) -> None:
        self.rows = {phrase: row for row, phrase in enumerate(sorted({*map(_phrase, parts)}))}
        vectors = embed([*self.rows])
        axes = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)[2][:AXES].T.copy()
        self.weights = {"axes": axes, "anchors": vectors @ axes}
        self.near, self.linear = _features([*self.rows], vectors, self.weights)

    def fit(self, read: Callable[[str], Mix], yes: list[str], no: list[str]) -> Floats:
        shares = np.zeros((len(yes + no), len(self.rows)), np.float32)
        for row, text in zip(shares, yes + no, strict=True):
            for part, share in read(text):
                row[self.rows[_phrase(part)]] += share
        used = shares.any(0)
        linear = self.linear[used]
        kernel = shares[:, used] @ (self.near[used][:, used] + linear @ linear.T) @ shares[:, used].T
        dual = np.linalg.solve(kernel + RIDGE * np.eye(len(kernel)), np.repeat([SLOPE, -SLOPE], [len(yes), len(no)]))
        pull = dual.astype(np.float32) @ shares
        return np.append(pull, pull @ self.linear)


def log_odds(weights: Mapping[str, Floats], names: Sequence[str], parts: Sequence[str], embed: Embed) -> Floats:
    """[parts, names]"""
    phrases = [*map(_phrase, parts)]
    odds: Floats = np.hstack(_features(phrases, embed(phrases), weights)) @ np.stack([weights[it] for it in names], 1)
    return odds


def fit_intents(embed: Embed) -> dict[str, Floats]:
    """Fit the classifiers for one encoder."""
    written = wordings()
    choice, noul, option = written["choice"], written["noul"], written["option"]
    polar, asides = noul["done"] + noul["not_done"], written["sentence"]["aside"]
    unrelated, looping = noul["other"] + noul["repeating"], noul["repeating"] + noul["varying"]
    questions = [_sentences(text) for text in choice["next_action"] + choice["other"] + polar + unrelated]
    inverse = [sentence for text in noul["varying"] for sentence in _sentences(text)]
    parts = [part for text in polar + looping for sentence in _sentences(text) for part, _ in _signed([(sentence, 1)])]
    parts += [*asides, *option["reply"], *option["other"], *inverse, *chain(*questions)]
    fitter = Fitter(embed, parts)
    weights, fit = dict(fitter.weights), fitter.fit

    weights["reply"] = fit(whole, option["reply"], option["other"])
    weights["point"] = fit(whole, [text[0] for text in questions if len(text) == 1], asides)
    point_odds = np.hstack([fitter.near, fitter.linear]) @ weights["point"]

    def lead(text: str) -> Mix:
        return _weighted(text, lambda parts: point_odds[[fitter.rows[_phrase(part)] for part in parts]])

    weights["next_action"] = fit(lead, choice["next_action"], choice["other"])
    weights["completion"] = fit(lead, polar, unrelated)
    weights["repeating"] = fit(lead, looping, polar + noul["other"])
    weights["varying"] = fit(lambda text: _unsigned(lead(text)), noul["varying"], noul["repeating"])
    weights["polarity"] = fit(lambda text: _signed(lead(text)), noul["done"], noul["not_done"])
    return weights


class Intents:
    """The classifiers from `fit_intents`, with the encoder that they were fitted for."""

    def __init__(self, weights: Mapping[str, Floats], embed: Embed) -> None:
        self._weights = weights
        self._embed = embed

    def asks_next_action(self, text: str) -> float:
        """The probability that a choice's instructions ask what the agent should do next."""
        return self._probability("next_action", self._read(text))

    def completion(self, text: str) -> Literal["done", "not_done", "other"]:
        """Whether a statement says that the task is done, or the inverse. Doubt about polarity gives "other"."""
        mix = self._read(text)
        if self._probability("completion", mix) < 0.5:
            return "other"
        done = self._probability("polarity", _signed(mix))
        return "done" if done > 0.55 else "not_done" if done < 0.3 else "other"  # the inverse is the rarer in use

    def repetition(self, text: str) -> Repetition | None:
        """Whether a statement, less its negations, is that the agent repeats itself, or the inverse.

        An older model has not learned to tell the one, or the other.
        """
        if "repeating" not in self._weights or self._probability("repeating", mix := self._read(text)) <= 0.5:
            return None
        is_inverse = "varying" in self._weights and self._probability("varying", _unsigned(mix)) > 0.5
        return "variety" if is_inverse else "repetition"

    def means_reply(self, text: str) -> float:
        """The probability that an option, as "name words: description", is to answer the user with no tool."""
        return self._probability("reply", whole(text))

    def _read(self, text: str) -> Mix:
        return _weighted(text, lambda parts: self._log_odds("point", parts))

    def _probability(self, name: str, mix: Mix) -> float:
        parts, shares = zip(*mix, strict=True)
        return sigmoid(float(self._log_odds(name, parts) @ np.array(shares)))

    def _log_odds(self, name: str, parts: Sequence[str]) -> Floats:
        return log_odds(self._weights, [name], parts, self._embed)[:, 0]


def is_read_whole(text: str) -> bool:
    return len(text) <= MAX_CHARS and len(_SENTENCE_END.findall(text.strip())) < MAX_SENTENCES


def _plain(text: str) -> str:
    """Lower case, with snake_case and camelCase names as words."""
    spaced = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", text[:MAX_CHARS])
    return _EITHER_WAY.sub("", spaced.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def _phrase(text: str) -> str:
    return " ".join(_WORD.findall(_plain(text)))


def _sentences(text: str) -> list[str]:
    return [part for part in _SENTENCE_END.split(_plain(text)) if _WORD.search(part)][:MAX_SENTENCES] or [""]


def whole(text: str) -> Mix:
    return [(text, 1)]


def _weighted(text: str, point: Callable[[list[str]], Floats]) -> Mix:
    """Weigh most the first question, or else the first sentence that makes a point rather than an aside.

    Roles, rules and conditions mention finishing and failed tools whatever is asked, so they must not outvote it.
    """
    sentences = _sentences(text)
    if len(sentences) == 1:
        return whole(sentences[0])
    shares, left = [], 1.0
    for odds in point(sentences):
        chance = max(sigmoid(odds - 2), 0.01)  # the offset makes up for how few of the examples are asides
        shares.append(left * chance)
        left *= 1 - 0.7 * chance
    for index in [index for index, sentence in enumerate(sentences) if sentence.endswith("?")][:1]:
        shares[index] += 3
    return [(sentence, share / sum(shares)) for sentence, share in zip(sentences, shares, strict=True)]


def _signed(mix: Mix) -> Mix:
    """Split into clauses, with every negation taken out of its clause and flipping that clause's sign.

    "Finished", "not finished", "steps left" and "no steps left" form an exclusive or, which embeddings do not show.
    """
    signed: Mix = []
    for sentence, share in mix:
        clauses = [_NEGATION.subn("", part) for part in _CLAUSE_END.split(sentence) if _WORD.search(part)] or [("", 0)]
        signed += [(clause, share * (-1) ** negations / len(clauses)) for clause, negations in clauses]
    return signed


def _unsigned(mix: Mix) -> Mix:
    return [(clause, abs(share)) for clause, share in _signed(mix)]


def _features(phrases: Sequence[str], vectors: Floats, weights: Mapping[str, Floats]) -> tuple[Floats, Floats]:
    """Nearness to the training phrases, [n, anchors], and the linear features, [n, d + 2 BUCKETS + 1]."""
    points, anchors = vectors @ weights["axes"], weights["anchors"]
    near = np.exp(2 * points @ anchors.T - (points**2).sum(1, keepdims=True) - (anchors**2).sum(1))
    words = [phrase.split() for phrase in phrases]
    pairs = [[*row, *map(" ".join, pairwise(["^", *row, "$"]))] for row in words]
    pieces = [[f"<{word}>"[i : i + 4] for word in row for i in range(max(len(word) - 1, 1))] for row in words]
    return near, np.hstack([vectors, _hashed(pairs), _hashed(pieces), np.ones_like(vectors[:, :1])]) / 2


def _hashed(rows: Sequence[Sequence[str]]) -> Floats:
    bags = np.zeros((len(rows), BUCKETS), np.float32)
    for bag, terms in zip(bags, rows, strict=True):
        bag[[zlib.crc32(term.encode()) % BUCKETS for term in terms]] = 1
        bag /= max(float(np.linalg.norm(bag)), 1)
    return bags

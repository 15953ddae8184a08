"""What a model has to beat: the most frequent action, counts of recent actions, and TF-IDF with logistic regression.

They are fitted at training time and kept as plain arrays. Words are stored as hashes, and only where many tasks
share them.
"""

import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from nextmove.conversation.events import REPLY
from nextmove.data.episodes import Decision, Episode
from nextmove.evaluate.vocabulary import fit_vocabulary, tfidf_rows
from nextmove.model.textual.cues import Hashes, Recent, identity, weighted

_DECISIONS = 20_000
# These bound the regression's time, memory and size, whatever the catalog.
_CLASSES = 256
_COEFFICIENTS = 500_000
_ITERATIONS = 60
_C = 10.0  # chosen by cross-validation over the training tasks of retail, airline and agentdojo

_Row = TypeVar("_Row")


class _Example(NamedTuple):
    task: int
    action: int
    contexts: list[int]
    features: Hashes


def fit_baselines(episodes: Iterable[Episode]) -> dict[str, np.ndarray]:
    """Fit all three on a fixed sample of the successful episodes' decisions."""
    examples = _sample(episodes, _example)
    counts = Counter((context, example.action) for example in examples for context in example.contexts)
    rows = [(context, action, count) for (context, action), count in counts.items()]
    return {"counts": np.array(rows, dtype=np.int64).reshape(-1, 3), **_fit_tfidf(examples)}


class Baselines:
    """Predicts from the arrays that `fit_baselines` gave."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = weights
        self._counts = _Counts(weights["counts"].tolist())

    def predict(self, episode: Episode) -> dict[str, list[tuple[float, bool]]]:
        """For each baseline, the top probability at each decision and whether its choice was the logged one."""
        options = _options(episode)
        predictions: dict[str, list[tuple[float, bool]]] = {"most_frequent": [], "counts": [], "tfidf": []}
        for decision in episode.decisions():
            example = _example(episode, decision)
            for baseline, scores in self._scores(example, options).items():
                predictions[baseline].append(_top(scores, example.action))
        return predictions

    def choose(self, episode: Episode, among: Sequence[str] = ()) -> dict[str, tuple[float, str]]:
        """For each baseline, the top probability after the episode's last event, and the action that has it.

        `among` replaces the episode's tools and replying.
        """
        names = {identity(name): name for name in among or (REPLY, *(tool.name for tool in episode.tools))}
        example = _example(episode, Decision(len(episode.events), REPLY, done=False))
        return {
            baseline: (max(scores.values()) / sum(scores.values()), names[max(scores, key=scores.__getitem__)])
            for baseline, scores in self._scores(example, sorted(names)).items()
        }

    def tfidf_shares(self, episode: Episode) -> dict[str, float]:
        """The probability of each action after the episode's last event."""
        names = {identity(name): name for name in (REPLY, *(tool.name for tool in episode.tools))}
        scores = self._scores(_example(episode, Decision(len(episode.events), REPLY, done=False)), [*names])["tfidf"]
        return {name: scores.get(action, 0) / sum(scores.values()) for action, name in names.items()}

    def _scores(self, example: _Example, options: Sequence[int]) -> dict[str, dict[int, float]]:
        prior = self._counts.scores(example.contexts[-1:], options)
        return {
            "most_frequent": prior,
            "counts": self._counts.scores(example.contexts, options),
            "tfidf": self._tfidf(example.features, options) or prior,
        }

    def _tfidf(self, features: Hashes, options: Sequence[int]) -> dict[int, float]:
        """Empty where the regression knows none of the options."""
        weights = self._weights
        columns, values = weighted(features, weights["tfidf.features"], weights["tfidf.idf"])
        logits = values @ weights["tfidf.coef"][columns] + weights["tfidf.intercept"]  # [classes]
        offered = np.isin(weights["tfidf.actions"], options)
        scores = np.exp(logits[offered] - logits[offered].max(initial=-np.inf))
        return dict(zip(weights["tfidf.actions"][offered].tolist(), scores.tolist(), strict=True))


def counts_agreement(episodes: Iterable[Episode], fold_of: Callable[[str], int], scored: Container[int]) -> float:
    """The counts baseline's agreement on the successful episodes of the scored folds, each fitted on the other folds.

    The episodes are walked twice. With nothing to score, the agreement is 0.
    """
    sample = _sample(episodes, lambda episode, at: (fold_of(episode.task), _contexts(episode, at), identity(at.action)))
    fitted: dict[int, _Counts] = {}
    agreed = total = 0
    for episode in episodes:
        if not episode.successful or (fold := fold_of(episode.task)) not in scored:
            continue
        if fold not in fitted:
            others = (row for row in sample if row[0] != fold)
            fitted[fold] = _Counts((context, action, 1) for _, contexts, action in others for context in contexts)
        options = _options(episode)
        for decision in episode.decisions():
            agreed += _top(fitted[fold].scores(_contexts(episode, decision), options), identity(decision.action))[1]
            total += 1
    return agreed / max(total, 1)


class _Counts:
    def __init__(self, rows: Iterable[Sequence[int]]) -> None:
        self._after: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for context, action, count in rows:
            self._after[context][action] += count

    def scores(self, contexts: Sequence[int], options: Sequence[int]) -> dict[int, float]:
        """Counts after the longest context, plus one observation's worth of the next shorter one, and so on down.

        So an unseen context backs off, a tie is broken by a shorter one, and one sighting does not give certainty.
        """
        scores = dict.fromkeys(options, 1 / len(options))
        for context in reversed(contexts):
            if seen := self._after.get(context):
                total = 1 + sum(seen.get(option, 0) for option in scores)
                scores = {option: (seen.get(option, 0) + score) / total for option, score in scores.items()}
        return scores


def _sample(episodes: Iterable[Episode], read: Callable[[Episode, Decision], _Row]) -> list[_Row]:
    """A reservoir. A decision is read only once it is drawn, and its episode is not kept."""
    rng = random.Random(0)
    rows: list[_Row] = []
    decisions = ((episode, at) for episode in episodes if episode.successful for at in episode.decisions())
    for number, (episode, decision) in enumerate(decisions):
        if number < _DECISIONS:
            rows.append(read(episode, decision))
        elif (place := rng.randrange(number + 1)) < _DECISIONS:
            rows[place] = read(episode, decision)
    return rows


def _fit_tfidf(examples: Sequence[_Example]) -> dict[str, np.ndarray]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    frequent = dict(Counter(example.action for example in examples).most_common(_CLASSES))
    examples = [example for example in examples if example.action in frequent]
    terms, tasks = [example.features for example in examples], [example.task for example in examples]
    features, idf = fit_vocabulary(terms, tasks, _COEFFICIENTS // max(len(frequent), 1))
    coef, intercept = np.zeros((len(features), len(frequent))), np.zeros(len(frequent))
    if len(frequent) > 1 and len(features):
        matrix = tfidf_rows(terms, features, idf)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the cap on iterations is deliberate
            warnings.filterwarnings("ignore", "The number of unique classes")  # true of any very small log
            model = LogisticRegression(C=_C, max_iter=_ITERATIONS).fit(matrix, [row.action for row in examples])
        # With two classes scikit-learn fits one logit, that of the second.
        coef[:, -len(model.coef_) :], intercept[-len(model.coef_) :] = model.coef_.T, model.intercept_
    return {
        "tfidf.actions": np.array(sorted(frequent), dtype=np.int64),
        "tfidf.features": features,
        "tfidf.idf": idf,
        "tfidf.coef": coef.astype(np.float32),
        "tfidf.intercept": intercept.astype(np.float32),
    }


def _example(episode: Episode, decision: Decision) -> _Example:
    cues = Recent().advanced(episode.events[: decision.position]).cues()
    return _Example(identity(episode.task), identity(decision.action), cues.contexts, cues.terms)


def _contexts(episode: Episode, decision: Decision) -> list[int]:
    return Recent().advanced(episode.events[: decision.position]).contexts()


def _options(episode: Episode) -> list[int]:
    """Sorted, so that the catalog's order breaks no tie."""
    return sorted({identity(name) for name in (REPLY, *(tool.name for tool in episode.tools))})


def _top(scores: Mapping[int, float], action: int) -> tuple[float, bool]:
    best = max(scores, key=scores.__getitem__)
    return scores[best] / sum(scores.values()), best == action

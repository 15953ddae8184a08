"""What a model has to beat: the most frequent action, counts of recent actions, and TF-IDF with logistic regression.

They are fitted at training time and kept as plain arrays. Words and names are stored only as hashes.
"""

import random
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from nextmove.conversation.events import REPLY, Event
from nextmove.data.episodes import Decision, Episode

_DECISIONS = 20_000
_ORDER = 3
# These bound the regression's time, memory and size, whatever the catalog.
_CLASSES = 256
_COEFFICIENTS = 500_000
_ITERATIONS = 60
_CHARACTERS = 600
# Chosen by cross-validation over the training tasks of retail, airline and agentdojo.
_C = 10.0
_STEP_WEIGHT = 3.0
_MIN_TASKS = 2

_WORD = re.compile(r"[^\W_]+|\?")

_Hashes = NDArray[np.uint32]
_Row = TypeVar("_Row")


class _Example(NamedTuple):
    task: int
    action: int
    contexts: list[int]
    features: _Hashes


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
        names = {_identity(name): name for name in among or (REPLY, *(tool.name for tool in episode.tools))}
        example = _example(episode, Decision(len(episode.events), REPLY, done=False))
        return {
            baseline: (max(scores.values()) / sum(scores.values()), names[max(scores, key=scores.__getitem__)])
            for baseline, scores in self._scores(example, sorted(names)).items()
        }

    def tfidf_shares(self, episode: Episode) -> dict[str, float]:
        """The probability of each action after the episode's last event."""
        names = {_identity(name): name for name in (REPLY, *(tool.name for tool in episode.tools))}
        scores = self._scores(_example(episode, Decision(len(episode.events), REPLY, done=False)), [*names])["tfidf"]
        return {name: scores.get(action, 0) / sum(scores.values()) for action, name in names.items()}

    def _scores(self, example: _Example, options: Sequence[int]) -> dict[str, dict[int, float]]:
        prior = self._counts.scores(example.contexts[-1:], options)
        return {
            "most_frequent": prior,
            "counts": self._counts.scores(example.contexts, options),
            "tfidf": self._tfidf(example.features, options) or prior,
        }

    def _tfidf(self, features: _Hashes, options: Sequence[int]) -> dict[int, float]:
        """Empty where the regression knows none of the options."""
        weights = self._weights
        columns, values = _vector(features, weights["tfidf.features"], weights["tfidf.idf"])
        logits = values @ weights["tfidf.coef"][columns] + weights["tfidf.intercept"]  # [classes]
        offered = np.isin(weights["tfidf.actions"], options)
        scores = np.exp(logits[offered] - logits[offered].max(initial=-np.inf))
        return dict(zip(weights["tfidf.actions"][offered].tolist(), scores.tolist(), strict=True))


def counts_agreement(episodes: Iterable[Episode], fold_of: Callable[[str], int], scored: Container[int]) -> float:
    """The counts baseline's agreement on the successful episodes of the scored folds, each fitted on the other folds.

    The episodes are walked twice. With nothing to score, the agreement is 0.
    """
    sample = _sample(
        episodes, lambda episode, at: (fold_of(episode.task), _contexts(episode, at), _identity(at.action))
    )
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
            agreed += _top(fitted[fold].scores(_contexts(episode, decision), options), _identity(decision.action))[1]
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
    from scipy.sparse import csr_matrix
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    frequent = dict(Counter(example.action for example in examples).most_common(_CLASSES))
    examples = [example for example in examples if example.action in frequent]
    features, idf = _vocabulary(examples, _COEFFICIENTS // max(len(frequent), 1))
    coef, intercept = np.zeros((len(features), len(frequent))), np.zeros(len(frequent))
    if len(frequent) > 1:
        columns, values = zip(*(_vector(example.features, features, idf) for example in examples), strict=True)
        starts = np.cumsum([0, *map(len, columns)])
        matrix = csr_matrix((np.concatenate(values), np.concatenate(columns), starts), (len(examples), len(features)))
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


def _vocabulary(examples: Sequence[_Example], size: int) -> tuple[_Hashes, NDArray[np.float32]]:
    """The features that most tasks share, sorted, and their weights. One task's own words would only be memorised."""
    if not examples:
        return np.zeros(0, np.uint32), np.zeros(0, np.float32)
    by_task = defaultdict(list)
    for example in examples:
        by_task[example.task].append(example.features)
    features, rows = np.unique(np.concatenate([example.features for example in examples]), return_counts=True)
    once_a_task = np.concatenate([np.unique(np.concatenate(group)) for group in by_task.values()])
    tasks = np.unique(once_a_task, return_counts=True)[1]
    kept = np.sort(np.argsort(-tasks, kind="stable")[: min(size, (tasks >= min(_MIN_TASKS, tasks.max())).sum())])
    idf = np.log((1 + len(examples)) / (1 + rows[kept])) + 1
    return features[kept], (idf * np.where(features[kept] & 1, _STEP_WEIGHT, 1)).astype(np.float32)


def _vector(features: _Hashes, vocabulary: _Hashes, idf: NDArray[np.float32]) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of one row of unit length. Fitting and predicting share it."""
    columns = np.searchsorted(vocabulary, features)
    inside = columns < len(vocabulary)
    columns = columns[inside][vocabulary[columns[inside]] == features[inside]]
    return columns, idf[columns] / (np.linalg.norm(idf[columns]) or np.float32(1))


def _example(episode: Episode, decision: Decision) -> _Example:
    history = list(_history(episode, decision))[::-1]
    steps = [_step(event) for event in history]
    asked = [event.text for event in history if event.kind == "user"]
    said = [event.text for event in history if event.kind == "reply"]
    last = history[-1]
    # The same word means something else in each place, and the request means something else after each step.
    texts = [("last " + last.kind, last.text), ("arguments", last.arguments), ("first", asked[0])]
    texts += [("asked", asked[-1]), ("asked, then " + steps[-1], asked[-1])]
    texts += [("said, then " + last.kind, text) for text in said[-1:]]
    texts += [("before", event.text) for event in history[-3:-1]]
    calls = [event.tool for event in history if event.kind == "call"]
    facts = [f"steps {steps[-length:]}" for length in range(1, _ORDER + 1)]
    facts += [f"calls {calls[-length:]} {last.kind}" for length in (1, 2)]
    for tool, count in Counter(calls).items():
        facts += [f"called {tool}", f"called {tool} {min(count, 5)} {steps[-1]}"]
    # The lowest bit of a hash tells a fact about the steps from a word, since the two are weighted differently.
    features = [_hashes(facts) | 1, *(_words(place, _ends(text)) for place, text in texts)]
    contexts = _contexts(episode, decision)
    return _Example(_identity(episode.task), _identity(decision.action), contexts, np.unique(np.concatenate(features)))


def _contexts(episode: Episode, decision: Decision) -> list[int]:
    """The last three steps, the last two, the last one, and none. The start of an episode counts as a step."""
    steps = [*map(_step, islice(_history(episode, decision), _ORDER)), *["start"] * _ORDER]
    return [_identity(str(steps[:length])) for length in range(_ORDER, -1, -1)]


def _history(episode: Episode, decision: Decision) -> Iterator[Event]:
    """The steps before a decision, the latest first."""
    return (event for event in reversed(episode.events[: decision.position]) if event.kind not in ("system", "aside"))


def _step(event: Event) -> str:
    return f"{event.kind} {event.tool}"


def _ends(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[: _CHARACTERS // 2]} {text[-_CHARACTERS // 2 :]}"


@lru_cache(maxsize=256)  # neighbouring decisions read the same texts
def _words(place: str, text: str) -> _Hashes:
    words = _WORD.findall(text.lower())
    return _hashes(f"{place}: {term}" for term in {*words, *map(" ".join, pairwise(words))}) & ~np.uint32(1)


def _hashes(terms: Iterable[str]) -> _Hashes:
    return np.array([crc32(term.encode(errors="surrogatepass")) for term in terms], dtype=np.uint32)


def _identity(name: str) -> int:
    """A hash wide enough that two actions or contexts never share one."""
    return int.from_bytes(blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)


def _options(episode: Episode) -> list[int]:
    """Sorted, so that the catalog's order breaks no tie."""
    return sorted({_identity(name) for name in (REPLY, *(tool.name for tool in episode.tools))})


def _top(scores: Mapping[int, float], action: int) -> tuple[float, bool]:
    best = max(scores, key=scores.__getitem__)
    return scores[best] / sum(scores.values()), best == action

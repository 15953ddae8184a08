"""Fit the scorer of argument values. Member i never learns from fold i."""

import copy
import json
import random
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from nextmove.calibration.sampling import spread_over_tasks
from nextmove.conversation.events import REPLY, Tool, arguments_of
from nextmove.conversation.failures import scalars
from nextmove.data.episodes import Episode
from nextmove.evaluate.vocabulary import fewest_tasks
from nextmove.model.arguments.facts import Special
from nextmove.model.arguments.filler import Choices, FillerWeights, encoded
from nextmove.model.arguments.parameters import Form, Habits, form_of
from nextmove.model.arguments.wider import identity
from nextmove.model.arrays import Floats, Ints
from nextmove.model.words import stems
from nextmove.training.examples import FOLDS

_PENALTY = 0.6
_ITERATIONS = 40
_MOST_DECISIONS = 4000  # more runs of the same tasks teach little
_MOST_RIVALS = 24
_FEWEST_FOR_A_HABIT = 3  # tasks
_MOST_HABITS, _LONGEST_HABIT = 12, 80
_SHORT = 3  # characters, as in 0, -1 or 100, which any long conversation holds by chance


class _Row(NamedTuple):
    """One logged argument: the features of its offers, the right one first."""

    task: str
    codes: Ints
    sizes: Ints  # [offers]
    offsets: Floats  # [offers]: where rivals were sampled, each stands for several


def fit_arguments(
    logs: Iterable[Episode], folds: Mapping[str, int], seed: int, start: FillerWeights | None = None
) -> FillerWeights:
    """With a `start`, the penalty pulls towards its weights, so that what it knew is kept."""
    habits = _habits((episode for episode in logs if episode.successful), start)
    sample = [*spread_over_tasks(logs, _MOST_DECISIONS, seed)]
    return fit_weights(sample, habits, folds, seed, start, private=_rare_words(sample))


def fit_weights(
    episodes: Iterable[Episode],
    habits: Habits,
    folds: Mapping[str, int],
    seed: int,
    start: FillerWeights | None = None,
    penalty: float = _PENALTY,
    private: Container[str] = (),
) -> FillerWeights:
    """No feature is kept that holds one of the `private` words."""
    choices, rng = Choices(habits), random.Random(seed)
    rows = [row for episode in episodes for row in _rows(episode, choices, rng, private)]
    features = _shared_features(rows) if start is None else np.union1d(_shared_features(rows), start.features)
    weights = np.zeros((len(features), FOLDS), np.float32)
    if start is not None:
        weights[np.searchsorted(features, start.features)] = start.weights
    if rows:
        problem = _Problem(rows, features)
        runs = Counter(row.task for row in rows)
        # Runs of one task repeat its values, so they count for less than as many tasks would.
        worth = np.array([runs[row.task] ** -0.5 for row in rows])
        for member in range(FOLDS):
            seen = np.array([folds[row.task] != member for row in rows])
            weights[:, member] = problem.solve(worth * seen, weights[:, member], penalty)
    return FillerWeights(habits, features, weights)


def _calls(episode: Episode) -> Iterator[tuple[int, Tool, dict[str, Any]]]:
    tools = {tool.name: tool for tool in episode.tools}
    for position, action, _ in episode.decisions():
        if action != REPLY and (arguments := arguments_of(episode.events[position])) is not None:
            yield position, tools[action], arguments


def _habits(episodes: Iterable[Episode], start: FillerWeights | None) -> Habits:
    """A form counts once two tasks show it, so that a held-out task's offers owe nothing to its own labels."""
    old = start.habits if start else Habits({}, {})
    parameters = defaultdict(set, {tool: set(names) for tool, names in old.parameters.items()})
    forms = defaultdict(set, {name: set(each) for name, each in old.forms.items()})
    first_task: dict[tuple[str, Form], str] = {}
    brought: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for episode in episodes:
        said = "\n".join(event.text for event in episode.events if event.kind in ("user", "call")).lower()
        for _, tool, arguments in _calls(episode):
            parameters[tool.name].update(arguments)
            fields = [each for value in arguments.values() if isinstance(value, dict) for each in value.items()]
            for name, value in [*arguments.items(), *fields]:
                if first_task.setdefault((name, form_of(value)), episode.task) != episode.task:
                    forms[name].add(form_of(value))
                if len(text := json.dumps(value, sort_keys=True)) <= _LONGEST_HABIT and _is_own(value, said):
                    brought[tool.name, name, text].add(episode.task)
    values = copy.deepcopy(old.values or {})
    for (tool_name, name, text), tasks in sorted(brought.items(), key=lambda item: (-len(item[1]), item[0])):
        if len(tasks) >= _FEWEST_FOR_A_HABIT:
            known = values.setdefault(tool_name, {}).setdefault(name, [])
            if len(known) < _MOST_HABITS and json.loads(text) not in known:
                known.append(json.loads(text))
    names = {tool: sorted(each) for tool, each in parameters.items()}
    return Habits(names, {name: sorted(each) for name, each in forms.items()}, values)


def _is_own(value: Any, said: str) -> bool:
    """The folder stores a habit as it is, so nothing that a user or a tool said may become one."""
    return all(len(text) <= _SHORT or text.lower() not in said for text in scalars(value))


def _rare_words(episodes: Iterable[Episode]) -> set[str]:
    """Anyone can test a guess against a hash, so a folder keeps no word of a user's that few tasks have."""
    by_task = defaultdict[str, set[str]](set)
    for episode in episodes:
        by_task[episode.task].update(*(stems(event.text) for event in episode.events if event.kind == "user"))
    spread = Counter(word for words in by_task.values() for word in words)
    return {word for word, tasks in spread.items() if tasks < fewest_tasks(len(by_task))}


def _rows(episode: Episode, choices: Choices, rng: random.Random, private: Container[str]) -> Iterator[_Row]:
    for position, tool, arguments in _calls(episode):
        chosen: dict[str, Any] = {}
        for parameter, offers in choices.of(episode.events[:position], tool, chosen):
            name, values = parameter.name, [identity(each.value) for each in offers]
            truth = parameter.given(arguments).get(name, Special.OMITTED)
            right = offers.pop(values.index(identity(truth) if identity(truth) in values else Special.ELSEWHERE))
            special = [each for each in offers if isinstance(each.value, Special)]
            plain = [each for each in offers if not isinstance(each.value, Special)]
            rivals = rng.sample(plain, min(len(plain), _MOST_RIVALS))
            # A feature that quotes a word ends with it.
            kept = [
                each._replace(features=[it for it in each.features if it[it.rfind(" ") + 1 :] not in private])
                for each in (right, *special, *rivals)
            ]
            codes, owners = encoded(tool.name, name, kept)
            offsets = np.zeros(len(kept), np.float32)
            offsets[1 + len(special) :] = np.log(len(plain) / len(rivals)) if rivals else 0
            yield _Row(
                episode.task,
                codes[np.argsort(owners, kind="stable")],
                np.bincount(owners, minlength=len(kept)),
                offsets,
            )
            if truth is not Special.OMITTED:
                chosen[name] = truth


def _shared_features(rows: list[_Row]) -> Ints:
    """Those that two tasks have, and a zero so that there is always one."""
    by_task = defaultdict(list)
    for row in rows:
        by_task[row.task].append(row.codes)
    distinct = [np.unique(np.concatenate(codes)) for codes in by_task.values()]
    features, tasks = np.unique(np.concatenate([*distinct, [0, 0]]), return_counts=True)
    return features[tasks > 1]


class _Problem:
    """A softmax over each row's offers. scikit-learn has none whose classes differ from row to row."""

    def __init__(self, rows: list[_Row], features: Ints) -> None:
        columns, known = [], []
        for row in rows:
            columns.append((np.searchsorted(features, row.codes) % len(features)).astype(np.int32))
            known.append(features[columns[-1]] == row.codes)
        ends = np.cumsum(np.concatenate([[0], *(row.sizes for row in rows)])).astype(np.int32)
        entries = (np.concatenate(known).astype(np.float32), np.concatenate(columns), ends)
        self._matrix = csr_array(entries, shape=(len(ends) - 1, len(features)))
        self._offsets = np.concatenate([row.offsets for row in rows])
        self._counts = np.array([len(row.sizes) for row in rows])
        self._starts = np.cumsum(self._counts) - self._counts

    def solve(self, worth: Floats, start: Floats, penalty: float) -> Floats:
        def loss(change: Floats) -> tuple[float, Floats]:
            logits = (self._matrix @ (start + change).astype(np.float32) + self._offsets).astype(float)
            totals = np.logaddexp.reduceat(logits, self._starts)
            errors = np.exp(logits - np.repeat(totals, self._counts))
            errors[self._starts] -= 1
            gradient = (errors * np.repeat(worth, self._counts)).astype(np.float32) @ self._matrix
            value = worth @ (totals - logits[self._starts]) + penalty * change @ change / 2
            return float(value), gradient + penalty * change

        found = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
        return np.asarray(start + found.x, np.float32)

"""Fit the scorer of argument values. Member i never learns from fold i."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from nextmove.conversation.events import REPLY, arguments_of
from nextmove.data.episodes import Episode
from nextmove.data.logs import Logs
from nextmove.model.arguments.facts import Form, Special, form_of
from nextmove.model.arguments.filler import Choices, Usage, Weights, encoded
from nextmove.model.arrays import Floats, Ints
from nextmove.training.examples import FOLDS

_PENALTY = 0.3
_ITERATIONS = 60
_MOST_DECISIONS = 20_000  # beyond these a sample is taken, so that memory does not grow with the logs
_MOST_RIVALS = 24


class _Row(NamedTuple):
    """One logged argument: the features of its candidates, the right one first."""

    task: str
    codes: Ints
    sizes: Ints  # [candidates]
    offsets: Floats  # [candidates]: where rivals were sampled, each stands for several


def fit_arguments(logs: Logs, folds: Mapping[str, int], seed: int, start: Weights | None = None) -> Weights:
    """With a `start`, the penalty pulls towards its weights, so that what it knew is kept."""
    rng = random.Random(seed)
    usage = _usage((episode for episode in logs if episode.successful), start)
    choices, share = Choices(usage), _MOST_DECISIONS / logs.decisions
    sample = (episode for episode in logs if episode.successful and rng.random() < share)
    rows = [row for episode in sample for row in _rows(episode, choices, rng)]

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
            weights[:, member] = problem.solve(worth * seen, weights[:, member])
    return Weights(usage, features, weights)


def _calls(episode: Episode) -> Iterator[tuple[int, str, dict[str, Any]]]:
    for position, action, _ in episode.decisions():
        if action != REPLY and (arguments := arguments_of(episode.events[position])) is not None:
            yield position, action, arguments


def _usage(episodes: Iterable[Episode], start: Weights | None) -> Usage:
    """A form counts once two tasks show it, so that a held-out task's candidates owe nothing to its own labels."""
    old = start.usage if start else Usage({}, {})
    parameters = defaultdict(set, {tool: set(names) for tool, names in old.parameters.items()})
    forms = defaultdict(set, {name: set(each) for name, each in old.forms.items()})
    first_task: dict[tuple[str, Form], str] = {}
    for episode in episodes:
        for _, tool, arguments in _calls(episode):
            parameters[tool].update(arguments)
            for name, value in arguments.items():
                if first_task.setdefault((name, form_of(value)), episode.task) != episode.task:
                    forms[name].add(form_of(value))
    return Usage(*({key: sorted(each) for key, each in table.items()} for table in (parameters, forms)))  # type: ignore[arg-type]


def _rows(episode: Episode, choices: Choices, rng: random.Random) -> Iterator[_Row]:
    tools = {tool.name: tool for tool in episode.tools}
    for position, tool, arguments in _calls(episode):
        chosen: dict[str, Any] = {}
        for name, candidates in choices.of(episode.events[:position], tools[tool], chosen):
            values, truth = [each.value for each in candidates], arguments.get(name, Special.OMITTED)
            right = candidates.pop(values.index(truth if truth in values else Special.ELSEWHERE))
            special = [each for each in candidates if isinstance(each.value, Special)]
            plain = candidates[: len(candidates) - len(special)]
            rivals = rng.sample(plain, min(len(plain), _MOST_RIVALS))
            kept = [right, *special, *rivals]
            codes, owners = encoded(tool, name, kept)
            offsets = np.zeros(len(kept), np.float32)
            offsets[1 + len(special) :] = np.log(len(plain) / len(rivals)) if rivals else 0
            yield _Row(episode.task, codes[np.argsort(owners, kind="stable")], np.bincount(owners), offsets)
            if name in arguments:
                chosen[name] = arguments[name]


def _shared_features(rows: list[_Row]) -> Ints:
    """Those that two tasks have, and a zero so that there is always one."""
    by_task = defaultdict(list)
    for row in rows:
        by_task[row.task].append(row.codes)
    distinct = [np.unique(np.concatenate(codes)) for codes in by_task.values()]
    features, tasks = np.unique(np.concatenate([*distinct, [0, 0]]), return_counts=True)
    return features[tasks > 1]


class _Problem:
    """A softmax over each row's candidates. scikit-learn has none whose classes differ from row to row."""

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

    def solve(self, worth: Floats, start: Floats) -> Floats:
        def loss(change: Floats) -> tuple[float, Floats]:
            logits = (self._matrix @ (start + change).astype(np.float32) + self._offsets).astype(float)
            totals = np.logaddexp.reduceat(logits, self._starts)
            errors = np.exp(logits - np.repeat(totals, self._counts))
            errors[self._starts] -= 1
            gradient = (errors * np.repeat(worth, self._counts)).astype(np.float32) @ self._matrix
            value = worth @ (totals - logits[self._starts]) + _PENALTY * change @ change / 2
            return float(value), gradient + _PENALTY * change

        found = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
        return np.asarray(start + found.x, np.float32)

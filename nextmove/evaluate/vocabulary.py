"""Which hashed terms a model folder may keep, and their TF-IDF weights.

Anyone can test a guess against a hash, so a folder keeps only words that many different tasks share.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from nextmove.model.arrays import Floats
from nextmove.model.textual.cues import Hashes, weighted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FEWEST_TASKS, _ENOUGH_TASKS = 3, 20
_FEWEST_FOR_STEPS = 2  # facts about the steps hold only the names of tools
_STEP_WEIGHT = 3.0  # chosen by cross-validation over the training tasks of retail, airline and agentdojo


def fewest_tasks(tasks: int) -> int:
    """How many of so many tasks must share a word. It grows with them, as does the count of a regular customer's."""
    return min(max(ceil(sqrt(tasks)), FEWEST_TASKS), _ENOUGH_TASKS)


def fit_vocabulary(rows: Sequence[Hashes], tasks: Sequence[Hashable], size: int) -> tuple[Hashes, Floats]:
    """The terms of these cues that most tasks share, sorted, and their weights."""
    by_task, nothing = defaultdict(list), np.zeros(0, np.uint32)
    for task, terms in zip(tasks, rows, strict=True):
        by_task[task].append(terms)
    once_a_task = (np.unique(np.concatenate(group)) for group in by_task.values())
    terms, spread = np.unique(np.concatenate([nothing, *once_a_task]), return_counts=True)
    shared = np.flatnonzero(spread >= np.where(terms & 1, _FEWEST_FOR_STEPS, fewest_tasks(len(by_task))))
    vocabulary = np.sort(terms[shared[np.argsort(-spread[shared], kind="stable")[:size]]])
    rarity = inverse_frequencies(tfidf_rows(rows, vocabulary, np.ones(len(vocabulary), np.float32)))
    return vocabulary, (rarity * np.where(vocabulary & 1, _STEP_WEIGHT, 1)).astype(np.float32)


def inverse_frequencies(matrix: "csr_array") -> Floats:
    from sklearn.feature_extraction.text import TfidfTransformer

    return np.asarray(TfidfTransformer().fit(matrix).idf_ if all(matrix.shape) else [], np.float32)


def tfidf_rows(rows: Sequence[Hashes], vocabulary: Hashes, rarity: Floats) -> "csr_array":
    return sparse_rows([weighted(terms, vocabulary, rarity) for terms in rows], len(vocabulary))


def sparse_rows(rows: Sequence[tuple[Any, Floats]], width: int) -> "csr_array":
    """From each row's columns and values."""
    from scipy.sparse import csr_array

    columns = np.concatenate([np.zeros(0, np.int32), *(columns for columns, _ in rows)], dtype=np.int32)
    values = np.concatenate([np.zeros(0, np.float32), *(values for _, values in rows)])
    starts = np.cumsum([0, *(len(columns) for columns, _ in rows)], dtype=np.int32)
    return csr_array((values, columns, starts), (len(rows), width))

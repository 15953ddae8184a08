"""The model's array types and its small pieces of arithmetic."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]


class _BlasLimit:
    """The limit is the whole process's, so the last thread to leave lifts it."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(self._blas.limit(limits=1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


# Our products are small, and numpy's threads would spin on the cores that the encoder needs.
one_blas_thread = _BlasLimit()


def places_in(vocabulary: NDArray[np.integer], terms: NDArray[np.integer]) -> tuple[Ints, NDArray[np.bool_]]:
    """Each term's place in a sorted vocabulary, and whether it is there at all."""
    places = np.searchsorted(vocabulary, terms)
    known = places < len(vocabulary)
    known[known] = vocabulary[places[known]] == terms[known]
    return places, known


def softmax(logits: ArrayLike) -> NDArray[np.float64]:
    values = np.asarray(logits, np.float64)
    weights = np.exp(values - values.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def sigmoid(logit: float) -> float:
    return float(1 + np.tanh(logit / 2)) / 2


def unit(vectors: Floats) -> Floats:
    """Scale each row to length one. A row of zeros stays so."""
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled

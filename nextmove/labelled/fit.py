"""Fit a learned question's classifier, in closed form, with each row's logits as if it had been left out."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack
from scipy.sparse import csr_array, eye_array, hstack

from nextmove.evaluate.vocabulary import inverse_frequencies, sparse_rows
from nextmove.model.answerers.classifier import Classifier, Sample, bag, nearness
from nextmove.model.arrays import Floats, Ints

_RIDGE = 0.2
_WORD_SHARE = 0.3  # of the kernel, beside the encoder's 1
_SLOPE = 14  # turns a score into a logit, near enough for a temperature to finish
_FEWEST_ROWS = 3  # that share a stored term, as a guess at a rarer one could be tested against its hash
_MAX_TERMS = 50_000
_MAX_ROWS = 12_000  # in one solve, whose matrix is their square; more are dealt into parts, and those averaged
_BLOCK = 1000


def fit_classifier(samples: Sequence[Sample], labels: Ints, options: int) -> tuple[Classifier, Floats, Ints]:
    """Also gives the held-out logits, with their labels. Rows of one text are one row, or they would see each other."""
    _, first, texts = np.unique([sample.key for sample in samples], return_index=True, return_inverse=True)
    counts = np.zeros((len(first), options), np.float32)
    np.add.at(counts, (texts, labels), 1)
    targets, distinct = counts / counts.sum(1, keepdims=True), [samples[row] for row in first]

    vocabulary, rarity = _vocabulary(distinct)
    anchors, words = np.stack([sample.vector for sample in distinct]), _bags(distinct, vocabulary, rarity)
    pulls, held_out = np.zeros_like(targets), np.zeros_like(targets)
    parts = -(-len(distinct) // _MAX_ROWS)
    for part in range(parts):  # the rows are in the order of their hashes, which is as good as shuffled
        rows = slice(part, None, parts)
        pulls[rows], held_out[rows] = _solve(anchors[rows], words[rows], targets[rows])
    pulls *= _SLOPE / parts
    classifier = Classifier(anchors, pulls, vocabulary, rarity, _WORD_SHARE * (words.T @ pulls))
    scored, answers = np.nonzero(counts)
    return classifier, _SLOPE * held_out[scored], answers


def _vocabulary(samples: Sequence[Sample]) -> tuple[Ints, Floats]:
    terms, counts = np.unique(np.concatenate([sample.terms for sample in samples]), return_counts=True)
    shared = np.flatnonzero(counts >= _FEWEST_ROWS)
    vocabulary = np.sort(terms[shared[np.argsort(-counts[shared], kind="stable")[:_MAX_TERMS]]])
    present = _bags(samples, vocabulary, np.ones(len(vocabulary) + 1, np.float32))
    of_any_other = eye_array(len(samples), 1)  # as if one row had it
    return vocabulary, inverse_frequencies(hstack([present, of_any_other], "csr"))


def _bags(samples: Sequence[Sample], vocabulary: Ints, rarity: Floats) -> csr_array:
    return sparse_rows([bag(sample.terms, vocabulary, rarity) for sample in samples], len(vocabulary))


def _solve(vectors: Floats, words: csr_array, targets: Floats) -> tuple[Floats, Floats]:
    """Ridge regression's dual weights, and its exact leave-one-out predictions."""
    kernel = nearness(vectors, vectors)
    for start in range(0, len(kernel), _BLOCK):
        kernel[start : start + _BLOCK] += _WORD_SHARE * (words[start : start + _BLOCK] @ words.T).toarray()
    kernel[np.diag_indices(len(kernel))] += _RIDGE
    factor = cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    pulls = cho_solve((factor, True), targets, check_finite=False)
    inverse, _ = lapack.strtri(factor, lower=True, overwrite_c=True)
    return pulls, targets - pulls / np.einsum("ij,ij->j", inverse, inverse)[:, None]

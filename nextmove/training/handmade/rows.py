"""Examples as rows of features in a dataset on disk, and batches of those rows. Memory does not grow with the logs."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from datasets import Dataset
from datasets.arrow_writer import ArrowWriter

from nextmove.evaluate.vocabulary import FEWEST_TASKS, fewest_tasks
from nextmove.model.arrays import Floats, Ints
from nextmove.model.handmade.columns import IS_REPLY, PROMINENCE
from nextmove.model.handmade.features import Featurizer
from nextmove.model.handmade.head import look_up
from nextmove.model.handmade.state_facts import TERM_SPACE
from nextmove.model.textual.cues import Cues, Recent
from nextmove.training.examples import FOLDS, Example

LOGGED = ("chat", "router")  # the sources of the rows that are decisions of the logs

_CHUNK = 256
_MAX_VOCABULARY = 16_000  # of a first training; later ones can double it
_PROMINENT, _SAMPLED = 16, 16
_ARRAYS = {
    "terms": np.int32,
    "term_weights": np.float16,
    "vectors": np.float16,
    "state_facts": np.float32,
    "pair_facts": np.float16,
    "identities": np.int32,
}


class Batch(NamedTuple):
    term_rows: torch.Tensor  # [terms of all states]
    term_weights: torch.Tensor  # [terms of all states]
    term_starts: torch.Tensor  # [B]
    vectors: torch.Tensor  # [B, vector width]
    state_facts: torch.Tensor  # [B, state facts]
    pair_facts: torch.Tensor  # [B, K, pair facts]
    identities: torch.Tensor  # [B, K]
    offered: torch.Tensor  # [B, K]: false for padding
    distractor: torch.Tensor  # [B, K]
    log_weight: torch.Tensor  # [B, K]: of how many options each stands for
    action: torch.Tensor  # [B]
    done: torch.Tensor  # [B]
    logged: torch.Tensor  # [B]: false for what was made up
    fold: torch.Tensor  # [B]
    reply: torch.Tensor  # [B]: -1 where its kind is not known


class Rows(NamedTuple):
    dataset: Dataset
    vocabulary: Ints
    tasks: dict[int, str]  # by the number that the rows have
    chosen: np.ndarray  # [folds, known tools]: how often each was the action
    vector_width: int | None = None  # how much of a state's vectors the head reads

    def places(self, sources: Container[str]) -> list[int]:
        return [place for place, source in enumerate(self.dataset.data["source"].to_pylist()) if source in sources]

    def read(self, places: Sequence[int]) -> Iterator[dict[str, Any]]:
        for start in range(0, len(places), _CHUNK):
            yield from self.dataset.__getitems__([*places[start : start + _CHUNK]])

    def batch(self, rows: Sequence[Mapping[str, Any]], rng: np.random.Generator | None = None) -> Batch:
        """With `rng`, a large catalog is thinned."""
        arrays = {name: [np.frombuffer(row[name], kind) for row in rows] for name, kind in _ARRAYS.items()}
        by_option = [
            facts.reshape(len(ids), -1) for facts, ids in zip(arrays["pair_facts"], arrays["identities"], strict=True)
        ]
        kept, log_weights = zip(
            *(_thinned(facts, row["action"], rng) for facts, row in zip(by_option, rows, strict=True)), strict=True
        )
        found = map(look_up, [self.vocabulary] * len(rows), arrays["terms"], arrays["term_weights"])
        term_rows, term_weights = zip(*found, strict=True)
        counts = np.array([*map(len, kept)])
        offered = np.arange(counts.max()) < counts[:, None]
        distractors = [(at >= row["own_options"]) & (at != row["action"]) for at, row in zip(kept, rows, strict=True)]

        def padded(values: Sequence[np.ndarray]) -> torch.Tensor:
            flat = _tensor(np.concatenate(values))
            full = flat.new_zeros((*offered.shape, *flat.shape[1:]))
            return full.index_put_((torch.from_numpy(offered),), flat)

        return Batch(
            _tensor(np.concatenate(term_rows)),
            _tensor(np.concatenate(term_weights)),
            _tensor(np.cumsum([0, *map(len, term_rows)])[:-1]),
            _tensor(np.stack(arrays["vectors"])[:, : self.vector_width]),
            _tensor(np.stack(arrays["state_facts"])),
            padded([facts[at] for facts, at in zip(by_option, kept, strict=True)]),
            padded([identities[at] for identities, at in zip(arrays["identities"], kept, strict=True)]),
            torch.from_numpy(offered),
            padded(distractors),
            padded(log_weights),
            action=torch.tensor([at.searchsorted(row["action"]) for at, row in zip(kept, rows, strict=True)]),
            done=torch.tensor([float(row["done"]) for row in rows]),
            logged=torch.tensor([row["source"] != "made up" for row in rows]),
            fold=torch.tensor([row["fold"] for row in rows]),
            reply=torch.tensor([row["reply"] for row in rows]),
        )


def cues_of(row: Mapping[str, Any]) -> Cues:
    return Cues(row["contexts"], np.frombuffer(row["cues"], np.uint32), row["ordered"])


def actions_of(row: Mapping[str, Any]) -> Ints:
    """The episode's own options as the stack counts them, replying being 0."""
    return np.frombuffer(row["identities"], np.int32)[: row["own_options"]].astype(np.int64) - 1


def _thinned(facts: Floats, action: int, rng: np.random.Generator | None) -> tuple[Ints, Floats]:
    """The places of the prominent options and of a sample of the others, which stands for them all in the loss."""
    if rng is None or len(facts) <= _PROMINENT + _SAMPLED:
        return np.arange(len(facts)), np.zeros(len(facts), np.float32)
    prominence = facts[:, PROMINENCE].astype(np.float32) + 2 * facts[:, IS_REPLY]
    prominence[action] = np.inf
    ranked = np.argsort(-prominence)
    sample = rng.permutation(ranked[_PROMINENT:])[:_SAMPLED]
    log_weights = np.zeros(len(facts), np.float32)
    log_weights[sample] = np.log((len(facts) - _PROMINENT) / _SAMPLED)
    kept = np.sort([*ranked[:_PROMINENT], *sample])
    return kept, log_weights[kept]


def write_rows(
    examples: Iterable[Example],
    folds: Mapping[str, int],
    featurize: Featurizer,
    file: Path,
    known_terms: Ints | None = None,
    values: Set[str] | None = None,
) -> Rows:
    """`values` are the stems that may name someone. Without them, any term may."""
    spread, numbers = _TermSpread(), {task: number for number, task in enumerate(folds, 1)}
    chosen = np.zeros((FOLDS, 1 + len(featurize.tools)))
    with ArrowWriter(path=str(file), writer_batch_size=256) as writer:
        for example in examples:
            features = featurize(example.state, example.options)
            if example.source not in ("made up", "stray"):
                spread.add(features.terms, numbers[example.task])
            if values is not None and example.source in LOGGED:
                spread.impersonal[featurize.impersonal_terms(example.state, values)] = True
            row = {name: getattr(features, name).astype(kind).tobytes() for name, kind in _ARRAYS.items()}
            action = [name for name, _ in example.options].index(example.action)
            chosen[folds[example.task], features.identities[action]] += 1
            labels: dict[str, Any] = {"action": action, "done": example.done, "own_options": example.own_options}
            origin = {"source": example.source, "task": numbers[example.task], "fold": folds[example.task]}
            cues = (
                Recent().advanced(example.state.events if example.source in LOGGED else ()).cues(example.state.ordered)
            )
            labels |= {"contexts": cues.contexts, "cues": cues.terms.tobytes(), "ordered": cues.ordered}
            writer.write(row | labels | origin | {"sampled": example.sampled, "reply": example.reply})
        writer.finalize()
    vocabulary = spread.vocabulary(np.zeros(0, np.int64) if known_terms is None else known_terms, len(folds))
    return Rows(
        Dataset.from_file(str(file)), vocabulary, {number: task for task, number in numbers.items()}, chosen[:, 1:]
    )


class _TermSpread:
    """Counts the tasks that have each term. One task's own words would be memorised, and could be found again."""

    def __init__(self) -> None:
        self._tasks = np.zeros(TERM_SPACE, np.uint64)  # a bit a task. Some share one, so the count is never too high.
        self.impersonal = np.zeros(TERM_SPACE, bool)

    def add(self, terms: Ints, task: int) -> None:
        self._tasks[terms] |= np.uint64(1 << task % 64)

    def vocabulary(self, known: Ints, tasks: int) -> Ints:
        """The known terms all stay. New ones take half of the room that is left, so that it never runs out at once."""
        spread = np.bitwise_count(self._tasks).astype(np.int8)
        shared = np.setdiff1d(
            np.flatnonzero(spread >= np.where(self.impersonal, FEWEST_TASKS, fewest_tasks(tasks))), known
        )
        room = _MAX_VOCABULARY - len(known) // 2
        return np.union1d(known, shared[np.argsort(-spread[shared], kind="stable")[:room]])


def _tensor(array: np.ndarray) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor.float() if tensor.is_floating_point() else tensor.long()

"""Fit one of the reader's networks."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch.nn import functional
from torch.utils.data import DataLoader

from nextmove.base.reading.lessons import Lesson
from nextmove.model.arrays import Floats
from nextmove.model.reader.network import LAYERS, Offer, Operators, Text, of_each, of_turn
from nextmove.model.reader.reader import ACTS
from nextmove.training.loop import optimise

_HIDDEN = 64
# Where a tool first attends: in which part of the turn, and by which of the ways in which a token can be nearest to it.
_LOOKS = ((0, [5, 7]), (0, [6, 8, 9]), (1, [5, 6, 9]), (2, [5, 6, 9]))
_BATCH, _SORTED_BATCHES = 32, 16
_RATE, _DECAY, _DROPOUT, _SMOOTHING = 4e-3, 0.1, 0.2, 0.01


class Batch(NamedTuple):
    text: Text
    labels: torch.Tensor
    offer: Offer | None
    acts: torch.Tensor | None


class Network(torch.nn.Module):
    def __init__(self, shapes: Mapping[str, tuple[int, int]]) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterDict(
            {name: torch.randn(shape) / (2 * shape[0]) ** 0.5 for name, shape in shapes.items()}
        )

    def operators(self) -> Operators:
        device = next(self.parameters()).device
        return Operators(
            torch.relu,
            lambda x: x.softmax(-1),
            lambda x: functional.rms_norm(x, x.shape[-1:], eps=1e-6),
            lambda x, axis: x.max(axis).values,
            lambda x: torch.from_numpy(x).to(device),
            lambda x: x * (torch.rand_like(x) > _DROPOUT) / (1 - _DROPOUT) if self.training else x,
        )

    def export(self) -> dict[str, Floats]:
        return {name: weight.detach().numpy() for name, weight in self.weights.items()}


class _Reading(Network):
    def __init__(self, shapes: Mapping[str, tuple[int, int]]) -> None:
        super().__init__(shapes)
        if "nearness" in shapes:
            nearness, parts, _ = (self.weights[name].data.zero_() for name in ("nearness", "parts", "gist"))
            for look, (part, ways) in enumerate(_LOOKS):
                nearness[ways, look], parts[part, look] = 1.5, 8

    def forward(self, batch: Batch) -> tuple[torch.Tensor | None, torch.Tensor]:
        text = batch.text._replace(vectors=batch.text.vectors.float())
        if batch.offer:
            return of_turn({**self.weights}, text, Offer(*(each.float() for each in batch.offer)), self.operators())
        return None, of_each({**self.weights}, text, self.operators())


def fit_network(lessons: Sequence[Lesson], epochs: int, accelerator: Accelerator) -> Network:
    torch.manual_seed(0)
    network, shuffled = _Reading(_shapes(lessons[0])), Random(0).sample(lessons, len(lessons))
    # Sorted by length in runs, so that little is padding and a batch still mixes kinds.
    runs = (
        shuffled[start : start + _BATCH * _SORTED_BATCHES] for start in range(0, len(lessons), _BATCH * _SORTED_BATCHES)
    )
    ordered = [lesson for run in runs for lesson in sorted(run, key=lambda each: each.text.padding.size)]
    groups = [ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH)]
    loader = DataLoader(groups, 1, shuffle=True, collate_fn=lambda one: batched(one[0]))  # type: ignore[arg-type,var-annotated]
    optimise(network, loader, _loss, accelerator, steps=epochs * len(groups), rate=_RATE, decay=_DECAY, title="Reader")
    return network


def batched(lessons: Sequence[Lesson]) -> Batch:
    text = Text(*map(_stacked, zip(*(each.text for each in lessons), strict=True), (0, 0, 1)))
    labels = _stacked([each.labels[None] for each in lessons], -1)
    if not (offers := [each.offer for each in lessons if each.offer]):
        return Batch(text, labels, None, None)
    acts = torch.from_numpy(np.array([each.acts for each in lessons]))
    return Batch(text, labels, Offer(*map(_stacked, zip(*offers, strict=True))), acts)


def known_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Summed over the labels that are known, for each case."""
    targets = labels.clamp(_SMOOTHING / 4, 1 - _SMOOTHING)
    return (functional.binary_cross_entropy_with_logits(logits, targets, reduction="none") * (labels >= 0)).sum() / len(
        labels
    )


def _loss(network: torch.nn.Module, batch: Batch) -> torch.Tensor:
    acts, logits = network(batch)
    if batch.acts is None:
        return known_loss(logits, batch.labels)
    shares = acts.log_softmax(-1)
    allowed = shares.masked_fill(~batch.acts, -1e4).logsumexp(-1)
    loss: torch.Tensor = known_loss(logits, batch.labels) / 2 - allowed.mean() - _SMOOTHING * shares.mean()
    return loss


def _stacked(arrays: Sequence[np.ndarray], filling: int = 0) -> torch.Tensor:
    shape = np.max([array.shape[1:] for array in arrays], 0)
    stack = np.full((len(arrays), *shape), filling, arrays[0].dtype)
    for row, array in zip(stack, arrays, strict=True):
        row[tuple(map(slice, array.shape[1:]))] = array[0]
    return torch.from_numpy(stack)


def _shapes(lesson: Lesson) -> dict[str, tuple[int, int]]:
    shapes = {name: (getattr(lesson.text, name).shape[-1], _HIDDEN) for name in ("vectors", "marks")}
    for layer in range(LAYERS):
        shapes |= {f"attend{layer}": (_HIDDEN, 3 * _HIDDEN), f"join{layer}": (_HIDDEN, _HIDDEN)}
        shapes |= {f"widen{layer}": (_HIDDEN, 2 * _HIDDEN), f"narrow{layer}": (2 * _HIDDEN, _HIDDEN)}
    if not lesson.offer:
        return shapes | {"out": (_HIDDEN, 1)}
    ways, found = (array.shape[-1] for array in lesson.offer)
    shapes |= {"nearness": (ways, len(_LOOKS)), "parts": (lesson.text.marks.shape[-1], len(_LOOKS))}
    shapes |= {"token": (_HIDDEN, len(_LOOKS)), "read": (len(_LOOKS) * _HIDDEN, _HIDDEN)}
    shapes |= {"matched": (len(_LOOKS) * ways, _HIDDEN), "gist": (shapes["vectors"][0], len(ACTS))}
    shapes |= {"implied": (len(ACTS), 2)}
    shapes |= dict.fromkeys(("whole", "own", "rivals"), (_HIDDEN, _HIDDEN)) | {"found": (found, _HIDDEN)}
    return shapes | {"out": (_HIDDEN, len(ACTS)), "verdicts": (_HIDDEN, 2)}

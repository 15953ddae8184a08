"""Fit the blend."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from nextmove.base.reading.fit import Network, known_loss
from nextmove.base.reading.steps import PORTIONS, Step
from nextmove.model.arrays import Floats
from nextmove.model.reader.blend import TRIAGE, Evidence, corrections, evidence
from nextmove.model.reader.inputs import SHORTLIST
from nextmove.model.reader.reader import Reader
from nextmove.model.scorer import REPLIES
from nextmove.training.loop import optimise

_HIDDEN, _BATCH, _EPOCHS = 64, 128, 8
_RATE, _DECAY, _RESTRAINT = 5e-3, 0.3, 0.01
_OF_A_SCENE = 2  # a logged step weighs 1
_ABSENT = -1e4


class Rows(NamedTuple):
    of_state: torch.Tensor
    of_options: torch.Tensor
    choice: torch.Tensor  # [N, K + 1]: the head's logits, and last that of all the tools beyond the shortlist
    done: torch.Tensor
    reply: torch.Tensor
    right_choice: torch.Tensor
    right_done: torch.Tensor
    right_reply: torch.Tensor
    weight: torch.Tensor


class _Blending(Network):
    def __init__(self, rows: Rows) -> None:
        shapes = {name: (getattr(rows, name).shape[-1], _HIDDEN) for name in Evidence._fields}
        shapes |= {"done_state": shapes["of_state"]}
        shapes |= dict.fromkeys(("own", "rivals"), (_HIDDEN, _HIDDEN))
        super().__init__(shapes | {"choice": (_HIDDEN, 1), "done": (_HIDDEN, 1), "reply": (_HIDDEN, len(REPLIES))})

    def forward(self, rows: Rows) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        choice, done, reply = corrections({**self.weights}, Evidence(*rows[: len(Evidence._fields)]), self.operators())
        return torch.cat([choice, choice[:, 1:].min(1, keepdim=True).values], 1), done, reply


def rows_of(steps: Sequence[Step], reader: Reader) -> Rows:
    columns = zip(*(_row(step, reader) for step in steps), strict=True)
    # Where a request can only be met by a call, a question or a refusal, the three are equally likely beforehand.
    ways = [(step.offer.replies == TRIAGE) * (1 + max(step.reply, 0)) for step in steps]
    counts = Counter(filter(None, ways))
    weights = [counts.total() / 3 / counts[way] if way else 1 for way in ways]
    weights = [
        each * (1 if step.source in PORTIONS else _OF_A_SCENE) for each, step in zip(weights, steps, strict=True)
    ]
    return Rows(*(torch.from_numpy(np.array(column, np.float32)) for column in (*columns, weights)))


def fit_blend(rows: Rows, accelerator: Accelerator) -> dict[str, Floats]:
    torch.manual_seed(0)
    network, places = _Blending(rows), range(len(rows.weight))
    loader = DataLoader(places, _BATCH, shuffle=True, collate_fn=lambda at: Rows(*(each[at] for each in rows)))  # type: ignore[arg-type,var-annotated]
    optimise(network, loader, _loss, accelerator, steps=_EPOCHS * len(loader), rate=_RATE, decay=_DECAY, title="Blend")
    return network.export()


def _loss(network: torch.nn.Module, rows: Rows) -> torch.Tensor:
    choice, done, reply = network(rows)
    losses = torch.nn.functional.cross_entropy(rows.choice + choice, rows.right_choice.long(), reduction="none")
    losses += torch.nn.functional.cross_entropy(
        rows.reply + reply, rows.right_reply.long(), ignore_index=-1, reduction="none"
    )
    # Where nothing tells against the head, it should stand.
    restraint = _RESTRAINT * (choice.var(1).mean() + done.square().mean() / 4)
    loss: torch.Tensor = (losses * rows.weight).mean() + known_loss(rows.done + done, rows.right_done) + restraint
    return loss


def _row(step: Step, reader: Reader) -> tuple[object, ...]:
    (places, seen), logits = evidence(reader, step.recent, step.offer, step.logits), step.logits
    assert logits.reply is not None, "a base model's head has the kinds of reply"
    missing = SHORTLIST + 1 - len(places)
    filled = [*range(len(places)), *[-1] * missing]  # repeating an option changes no maximum
    rest = np.logaddexp.reduce(np.delete(logits.choice, places), initial=_ABSENT)
    choice = np.array([*logits.choice[places], *[_ABSENT] * missing, rest])
    choice[0] = choice[0] if step.offer.replies else _ABSENT
    right = [*places].index(step.action) if step.action in places else SHORTLIST + 1
    arrays = (seen.of_state[0], seen.of_options[0, filled])
    return *arrays, choice, logits.done, np.maximum(logits.reply, _ABSENT), right, step.done, step.reply

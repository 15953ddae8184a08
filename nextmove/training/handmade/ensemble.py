"""The head as a torch module. Member i never learns from fold i, so every task has a member that has not seen it."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from nextmove.model.arrays import Floats
from nextmove.model.handmade.catalog import STRANGER
from nextmove.model.handmade.head import Inputs, Operators, Outputs, forward
from nextmove.model.scorer import REPLIES
from nextmove.training.examples import FOLDS, MANY_TASKS
from nextmove.training.handmade.regimes import Regime
from nextmove.training.handmade.rows import Batch, Rows

_HIDDEN, _ATTENTIONS = 64, 2
_DROPOUT, _DROPOUT_OF_MANY = 0.6, 0.4
_ANONYMOUS = 0.2  # how often a tool is shown as a stranger, so that the pair's facts must carry it
_NOVEL, _WORDLESS = 0.15, 0.15  # how often all tools are, and how often the state's wording is hidden
_DONE_WEIGHT = 0.5
_LOG_CROWD = 6.0  # a distractor stands for up to e^6 like it, so that hundreds of options do not drain the right one
_REPLY_IDENTITY = STRANGER + 1


class Ensemble(nn.Module):
    """`sample` sets the shapes and the scale of the facts. `tool_vectors` are the known tools', replying first.

    With the weights of a `start`, the parameters are changes to those, so that weight decay pulls back to them.
    """

    def __init__(
        self, sample: Batch, rows: Rows, tool_vectors: Floats, regime: Regime, start: Mapping[str, Floats]
    ) -> None:
        super().__init__()
        self.dropout = regime.dropout or (_DROPOUT if len(rows.tasks) < MANY_TASKS else _DROPOUT_OF_MANY)
        pair_hidden = start["deep"].shape[-1] if start else regime.pair_hidden
        pairs = sample.pair_facts[sample.offered]
        vectors, state, pair = sample.vectors.shape[1], sample.state_facts.shape[1], pairs.shape[1]
        inputs = {"vectors": vectors, "state_facts": state, "done_facts": state}
        inputs |= {"company": _ATTENTIONS * pair_hidden, "mix": _HIDDEN, "done_text": _HIDDEN}
        pair_inputs = {"pair_facts": pair, "to_pairs": _HIDDEN, "deep": pair_hidden}
        self.layers = nn.ParameterDict(
            {name: _layer(width, _HIDDEN) for name, width in inputs.items()}
            | {name: _layer(width, pair_hidden) for name, width in pair_inputs.items()}
            | {"score": _layer(pair_hidden, 1), "pair_scores": _layer(pair, 1 + _ATTENTIONS)}
            | {"done": _layer(_HIDDEN, 1), "deep_bias": torch.zeros(FOLDS, 1, pair_hidden)}
            | {name: torch.zeros(FOLDS, 1, _HIDDEN) for name in ("state_bias", "done_bias")}
            | {
                "done_prior": torch.zeros(FOLDS, 1, 1),
                "words": 0.01 * torch.randn(len(rows.vocabulary), FOLDS * _HIDDEN),
            }
        )
        if (sample.reply >= 0).any():
            self.layers["reply"] = _layer(_HIDDEN, len(REPLIES))
        # A tool's identity is its own row plus a map of its text, so that similar tools share what they learn.
        self.own = nn.Parameter(0.2 * torch.randn(FOLDS, len(tool_vectors), pair_hidden + _HIDDEN))
        self.shared = nn.Parameter(0.2 * torch.randn(FOLDS, tool_vectors.shape[1], pair_hidden + _HIDDEN))
        self.tool_vectors = nn.Buffer(torch.from_numpy(tool_vectors))
        # A tool that a member never saw chosen stays a stranger to it, or it would learn that the tool is never right.
        self.met = nn.Buffer(torch.from_numpy(rows.chosen.sum(0) > rows.chosen)[..., None])
        for name, facts in (("state", sample.state_facts), ("pair", pairs)):
            self.register_buffer(f"{name}_mean", facts.mean(0))
            self.register_buffer(f"{name}_scale", facts.std(0) + 0.1)
        self.start = nn.ParameterDict({name: torch.tensor(value) for name, value in start.items()})
        self.start.requires_grad_(False)
        if start:
            for value in (*self.layers.values(), self.own, self.shared, *self._scales().values()):
                nn.init.zeros_(value)

    def forward(self, batch: Batch) -> Outputs:
        def dropout(values: torch.Tensor) -> torch.Tensor:
            return functional.dropout(values, self.dropout, self.training)

        identities, worded = batch.identities, torch.ones_like(batch.done)[:, None]
        if self.training:
            draw = torch.rand_like(worded)
            hidden = (torch.rand_like(identities, dtype=torch.float) < _ANONYMOUS) | (draw < _NOVEL)
            identities = identities.masked_fill(hidden & (identities != _REPLY_IDENTITY), STRANGER)
            worded = torch.rand_like(worded) >= _WORDLESS
        weights, term_weights = self._weights(), dropout(batch.term_weights)
        words = functional.embedding_bag(
            batch.term_rows, weights["words"], batch.term_starts, mode="sum", per_sample_weights=term_weights
        )
        inputs = Inputs(
            words * worded,
            dropout(batch.vectors) * worded,
            batch.state_facts,
            batch.pair_facts,
            identities,
        )
        crowd = batch.distractor * _LOG_CROWD * torch.rand_like(batch.done)[:, None] * self.training
        log_weights = (batch.log_weight + crowd).masked_fill(~batch.offered, -1e4)  # of how many each option stands for
        operators = Operators(
            functional.relu,
            lambda table, places: table.index_select(1, places.flatten()).unflatten(1, places.shape),
            lambda table, places: table.gather(2, places.expand(FOLDS, -1, -1)),
            lambda scores: (scores + log_weights[:, None]).softmax(-1),
            dropout,
        )
        logits = forward(weights, inputs, operators)
        return logits._replace(choice=logits.choice + log_weights)

    def export(self) -> dict[str, Floats]:
        """The weights that `Head` serves."""
        weights = self._weights()
        weights["words"] = weights["words"].half()  # it is nearly all of the head's size
        return {name: np.ascontiguousarray(value.numpy(force=True)) for name, value in weights.items()}

    def _weights(self) -> dict[str, torch.Tensor]:
        known = (self.own + self.tool_vectors @ self.shared) * self.met
        known = functional.pad(known, (0, 0, 1, 0))  # a stranger's row is zero
        tools, votes = known.split([known.shape[-1] - _HIDDEN, _HIDDEN], -1)
        own = {**self.layers, **self._scales(), "tools": tools, "votes": votes}
        return own | {name: own[name] + value for name, value in self.start.items()}

    def _scales(self) -> dict[str, torch.Tensor]:
        return {name: value for name, value in self.named_buffers() if name not in ("tool_vectors", "met")}


def loss(logits: Outputs, batch: Batch) -> torch.Tensor:
    """Each member's loss on the rows outside its own fold."""
    seen = batch.fold != torch.arange(FOLDS, device=batch.fold.device)[:, None]  # [M, B]
    choice = functional.cross_entropy(logits.choice.transpose(1, 2), batch.action.expand_as(seen), reduction="none")
    done = functional.binary_cross_entropy_with_logits(logits.done, batch.done.expand_as(seen), reduction="none")
    total = choice + _DONE_WEIGHT * done * batch.logged
    if logits.reply is not None:
        kinds = batch.reply.expand_as(seen)
        total = total + functional.cross_entropy(logits.reply.transpose(1, 2), kinds, ignore_index=-1, reduction="none")
    return (total * seen).mean()


def _layer(inputs: int, outputs: int) -> torch.Tensor:
    return (2 * torch.rand(FOLDS, inputs, outputs) - 1) / float(np.sqrt(inputs))

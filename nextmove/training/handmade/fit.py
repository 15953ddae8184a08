"""Fit the head to the rows, and collect each member's logits on the tasks that it has not seen."""

from collections.abc import Container, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from nextmove.evaluate.predictions import Prediction
from nextmove.model.arrays import Floats
from nextmove.model.handmade.head import Outputs
from nextmove.training.handmade.ensemble import Ensemble, loss
from nextmove.training.handmade.regimes import Regime
from nextmove.training.handmade.rows import LOGGED, Batch, Rows
from nextmove.training.loop import optimise

_BATCH = 128
_MIN_STEPS = 400
_SAMPLE = 1024


def fit_head(
    rows: Rows,
    tool_vectors: Floats,
    accelerator: Accelerator,
    seed: int,
    regime: Regime,
    start: Mapping[str, Floats] | None = None,
) -> Ensemble:
    rng = np.random.default_rng(seed)
    sample = rng.integers(len(rows.dataset), size=_SAMPLE).tolist()
    head = Ensemble(rows.batch([*rows.read(sample)]), rows, tool_vectors, regime, start or {})
    order = torch.Generator().manual_seed(seed)
    loader = DataLoader(rows.dataset, _BATCH, shuffle=True, collate_fn=partial(rows.batch, rng=rng), generator=order)
    steps = max(_MIN_STEPS, regime.epochs * len(loader))
    optimise(head, loader, _loss, accelerator, steps=steps, rate=regime.rate, decay=regime.decay, title="Head")
    return head


def _loss(network: torch.nn.Module, batch: Batch) -> torch.Tensor:
    return loss(network(batch), batch)


def held_out_predictions(head: Ensemble, rows: Rows) -> dict[str, list[Prediction]]:
    """By form of state, a prediction for each sampled decision, among its episode's own options."""
    predictions: dict[str, list[Prediction]] = {source: [] for source in LOGGED}
    for row, logits in held_out_logits(head, rows, LOGGED):
        if row["sampled"]:
            prediction = Prediction(rows.tasks[row["task"]], logits.choice, row["action"], logits.done, row["done"])
            predictions[row["source"]].append(prediction)
    return predictions


def held_out_logits(
    head: Ensemble, rows: Rows, sources: Container[str] | None = None
) -> Iterator[tuple[dict[str, Any], Outputs]]:
    """Each row, or each of these sources, with the logits of the member that has not seen it."""
    wanted = rows.read(range(len(rows.dataset)) if sources is None else rows.places(sources))
    while chunk := [*islice(wanted, _BATCH)]:
        with torch.inference_mode():
            choice, done, reply, *_ = head(rows.batch(chunk))
        for place, row in enumerate(chunk):
            at = row["fold"], place
            kinds = None if reply is None else reply[at].numpy().copy()
            yield row, Outputs(choice[at][: row["own_options"]].numpy().copy(), float(done[at]), kinds)

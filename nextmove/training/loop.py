"""The optimisation loop, through accelerate, for the head and for the encoder alike."""

from collections.abc import Callable
from itertools import chain, islice, repeat
from typing import Any

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from nextmove.console import progress


def optimise(
    network: torch.nn.Module,
    loader: DataLoader[Any],
    loss: Callable[[torch.nn.Module, Any], torch.Tensor],
    accelerator: Accelerator,
    *,
    steps: int,
    rate: float,
    title: str,
    decay: float = 0.05,
) -> None:
    """Train in place. Several processes share out the `steps` batches."""
    steps = -(-steps // accelerator.num_processes)
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    network.to(accelerator.device).train()
    optimiser = torch.optim.AdamW(trained, rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(10 * (step + 1) / steps, 1 - step / steps))
    prepared, optimiser, loader = accelerator.prepare(network, optimiser, loader)
    batches = islice(chain.from_iterable(repeat(loader)), steps)
    for batch in progress(batches, title, steps, "step", accelerator.is_main_process):
        accelerator.backward(loss(prepared, batch))
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    network.cpu().eval()

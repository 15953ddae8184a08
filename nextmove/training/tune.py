"""Tune the encoder's top layers, so that a request lies near the actions that followed it."""

import random
from collections.abc import Iterable, Sequence

import torch
from accelerate import Accelerator
from torch.nn import functional
from torch.utils.data import DataLoader

from nextmove.conversation.events import REPLY
from nextmove.data.episodes import Episode
from nextmove.model.encoder.encoder import tokenizable
from nextmove.model.encoder.pretrained import Pretrained
from nextmove.model.scorer import REPLY_TOOL, describe
from nextmove.training.loop import optimise

# A tuned encoder has seen the labels of its tasks, so these folds are kept from it to calibrate on.
FOLDS_KEPT_FROM_TUNING = range(2)

_MAX_PAIRS = 4000
_BATCH = 32
_EPOCHS = 2
_TOKENS = 64
_RATE = 5e-5
_SHARPNESS = 20


def tune_encoder(encoder: Pretrained, episodes: Iterable[Episode], accelerator: Accelerator, seed: int) -> None:
    _freeze_lower_half(encoder.network)

    def embed(network: torch.nn.Module, texts: list[str]) -> torch.Tensor:
        tokens = encoder.tokenizer(
            list(map(tokenizable, texts)), padding=True, truncation=True, max_length=_TOKENS, return_tensors="pt"
        ).to(accelerator.device)
        states = network(tokens["input_ids"], tokens["attention_mask"])
        return functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))

    def loss(network: torch.nn.Module, pairs: Sequence[tuple[str, str]]) -> torch.Tensor:
        actions = list(dict.fromkeys(action for _, action in pairs))  # the batch's other actions are the wrong ones
        vectors = embed(network, [request for request, _ in pairs] + actions)
        labels = torch.tensor([actions.index(action) for _, action in pairs], device=accelerator.device)
        return functional.cross_entropy(_SHARPNESS * vectors[: len(pairs)] @ vectors[len(pairs) :].T, labels)

    pairs = _pairs(episodes, random.Random(seed))
    order = torch.Generator().manual_seed(seed)
    loader: DataLoader[tuple[str, str]] = DataLoader(pairs, _BATCH, True, collate_fn=list, generator=order)  # type: ignore[arg-type]
    optimise(encoder.network, loader, loss, accelerator, steps=_EPOCHS * len(loader), rate=_RATE, title="Encoder")


def _pairs(episodes: Iterable[Episode], rng: random.Random) -> list[tuple[str, str]]:
    """A bounded sample of user messages, each with one action of the turn that answered it."""
    pairs: list[tuple[str, str]] = []
    count = 0
    for episode in episodes:
        tools = {tool.name: tool for tool in (REPLY_TOOL, *episode.tools)}
        turns: dict[str, dict[str, None]] = {}
        for position, action, _ in episode.decisions():
            request = next(event.text for event in reversed(episode.events[:position]) if event.kind == "user")
            turns.setdefault(request, {})[action] = None
        for request, actions in turns.items():
            for action in [name for name in actions if name != REPLY] or [REPLY]:  # every turn ends with a reply
                count += 1
                place = len(pairs) if count <= _MAX_PAIRS else rng.randrange(count)
                if place < _MAX_PAIRS:
                    pairs[place : place + 1] = [(request, describe(tools[action]).text)]
    return pairs


def _freeze_lower_half(network: torch.nn.Module) -> None:
    stacks = [module for module in network.modules() if isinstance(module, torch.nn.ModuleList)]
    layers = max(stacks, key=len)
    network.requires_grad_(False)
    layers[len(layers) // 2 :].requires_grad_(True)

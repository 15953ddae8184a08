"""Learn to tell whether the user has given a parameter's value, from when the values that agents passed were said."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from nextmove.base.recipe import Sources
from nextmove.conversation.failures import decoded
from nextmove.data.episodes import Episode
from nextmove.model.arrays import Floats
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.handmade.features import request_passage
from nextmove.model.handmade.parameters import parameter_text
from nextmove.model.handmade.schemas import PARAMETER_TOKENS
from nextmove.model.textual.judgments import FINDER, value_logits
from nextmove.model.words import clip, without_literals
from nextmove.training.loop import optimise

_A_SOURCE, _SHORTEST_VALUE = 2500, 2
_RANK, _BATCH, _EPOCHS = 48, 128, 5
_RATE, _DECAY = 2e-2, 0.05


class _Case(NamedTuple):
    parameter: str
    request: str
    given: bool


class _Finder(torch.nn.Module):
    """It starts as the cosine of a parameter with each token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        start = {"parameters": 0.2 * torch.randn(width, _RANK), "tokens": 0.2 * torch.randn(_RANK, width)}
        start |= {"likeness": torch.full((1,), 8.0), "bias": torch.full((1,), 4.0)}
        start |= {"any": torch.zeros(width), "absent": torch.zeros(width, 1)}
        self._names, self._values = [*start], torch.nn.ParameterList(start.values())

    def weights(self) -> dict[str, torch.Tensor]:
        return dict(zip(self._names, self._values, strict=True))

    def forward(self, parameters: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        parameters = torch.nn.functional.dropout(parameters, 0.2, self.training)
        logits: torch.Tensor = value_logits(self.weights(), parameters[:, None], tokens)[:, 0]
        return logits.masked_fill(tokens.abs().amax(-1) == 0, -1e4).logsumexp(-1)


def fit_finder(sources: Sources, encoder: Encoder, accelerator: Accelerator) -> dict[str, Floats]:
    cases = [case for name, episodes in sources.items() for case in _sample(episodes, Random(name))]
    vectors = torch.from_numpy(encoder.embed([case.parameter for case in cases], PARAMETER_TOKENS))
    read = [each.tokens for each in encoder.encode([request_passage(case.request) for case in cases])]

    def batch(places: Sequence[int]) -> tuple[torch.Tensor, ...]:
        tokens = [torch.from_numpy((read[at].codes * read[at].scales[:, None]).astype(np.float32)) for at in places]
        return vectors[places], pad_sequence(tokens, True), torch.tensor([float(cases[at].given) for at in places])

    torch.manual_seed(0)
    finder = _Finder(vectors.shape[1])
    loader = DataLoader(range(len(cases)), _BATCH, shuffle=True, collate_fn=batch)  # type: ignore[arg-type,var-annotated]
    optimise(finder, loader, _loss, accelerator, steps=_EPOCHS * len(loader), rate=_RATE, decay=_DECAY, title="Finder")
    return {f"{FINDER}.{name}": weight.detach().numpy() for name, weight in finder.weights().items()}


def _loss(finder: torch.nn.Module, batch: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.nn.functional.binary_cross_entropy_with_logits(finder(*batch[:2]), batch[2])


def _sample(episodes: Sequence[Episode], rng: Random) -> list[_Case]:
    """As many that lack the value as have it. Where the source has too few, a parameter gets another's request."""
    cases = sorted({case for episode in episodes for case in _cases(episode)})
    given, lacking = ([case for case in cases if case.given == flag] for flag in (True, False))
    given = rng.sample(given, min(len(given), _A_SOURCE // 2))
    known = {case[:2] for case in cases}
    crossed = (_Case(case.parameter, rng.choice(cases).request, False) for case in given)
    lacking = [*rng.sample(lacking, len(lacking)), *(case for case in crossed if case[:2] not in known)]
    return given + lacking[: len(given)]


def _cases(episode: Episode) -> Iterator[_Case]:
    """For each value that a call took from the user or from a result, each message up to the one that has it."""
    tools, requests, results = {tool.name: tool for tool in episode.tools}, list[str](), ""
    for event in episode.events:
        arguments = decoded(event.arguments) if event.tool in tools else None
        for name, value in arguments.items() if isinstance(arguments, dict) else ():
            value = str(value[0] if value and isinstance(value, list) else value).lower()
            found = [value in request.lower() for request in requests]
            if len(value) >= _SHORTEST_VALUE and (any(found) or value in results):
                text = parameter_text(tools[event.tool], name)
                for request, given in zip(requests, found, strict=True):
                    yield _Case(text, without_literals(clip(request)), given)
                    if given:
                        break
        requests += [event.text] * (event.kind == "user")
        results += event.text.lower() * (event.kind == "call")

"""The baseline: the cosine between the latest user message and each option."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from random import Random
from typing import NamedTuple

from sklearn.linear_model import LogisticRegression

from nextmove.base.sources import SOURCES
from nextmove.bench.transfer.agent_sets import ASK, CANNOT
from nextmove.bench.transfer.cases import Case
from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import read_state
from nextmove.model.arrays import Floats, sigmoid, softmax
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.scorer import describe

NOT_TOOLS = frozenset({REPLY, ASK, CANNOT})
_METATOOL = ("tools", "single_tool", "multi_tool", "reliability", "awareness")
THRESHOLD_FILES = [Path("tool-choice", "metatool", f"{name}.jsonl.gz") for name in _METATOOL]
_SHARPNESS = 20  # logits for a unit of cosine: the scale at which sentence-transformers trains
_OPENINGS_A_SOURCE = 300


class Opening(NamedTuple):
    request: str
    tools: tuple[Tool, ...]
    calls: bool


def openings(data: Path) -> list[Opening]:
    """Training requests that are met at once by a call, or by no call at all."""
    drawn = []
    for source in ("metatool", "written"):
        found = []
        for episode in SOURCES[source](data):
            position, action, done = next(episode.decisions())
            if action != REPLY or done:
                found.append(Opening(episode.events[position - 1].text, episode.tools, action != REPLY))
        drawn += Random(0).sample(found, min(len(found), _OPENINGS_A_SOURCE))
    return drawn


class Cosine:
    def __init__(self, encoder: Encoder, training: Sequence[Opening]) -> None:
        self._encoder, self._training = encoder, training

    def probabilities(self, case: Case) -> dict[str, float]:
        """The best tool's cosine decides whether to call. Each side's share then goes to its options by softmax."""
        request = next((event.text for event in read_state(case.state).events[::-1] if event.kind == "user"), "")
        options = [Tool(name, description or "") for name, description in case.options.items()]
        tools, others = ([each for each in options if (each.name in NOT_TOOLS) == side] for side in (False, True))
        calling = float(bool(tools))
        if tools and others:
            slope, intercept = self._line
            calling = sigmoid(slope * float(self._cosines(request, tools).max()) + intercept)
        return self._shares(request, tools, calling) | self._shares(request, others, 1 - calling)

    @cached_property
    def _line(self) -> tuple[float, float]:
        best = [[self._cosines(each.request, each.tools).max()] for each in self._training]
        fitted = LogisticRegression(C=100, class_weight="balanced").fit(best, [each.calls for each in self._training])
        return float(fitted.coef_[0, 0]), float(fitted.intercept_[0])

    def _shares(self, request: str, options: Sequence[Tool], total: float) -> dict[str, float]:
        shares = softmax(_SHARPNESS * self._cosines(request, options)).tolist() if options else []
        return {option.name: total * share for option, share in zip(options, shares, strict=True)}

    def _cosines(self, request: str, options: Sequence[Tool]) -> Floats:
        vectors = self._encoder.embed([request, *(describe(option).text for option in options)])
        cosines: Floats = vectors[1:] @ vectors[0]
        return cosines

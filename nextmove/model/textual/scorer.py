"""Generation 2 behind the scorer's interface, and the stack, which goes round a head of either generation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from nextmove.conversation.events import Event
from nextmove.model.encoder.encoder import MULTILINGUAL_ENCODER, Encoder
from nextmove.model.folder import JUDGMENTS, STACK, Manifest
from nextmove.model.handmade.features import Features
from nextmove.model.handmade.scorer import HandmadeScorer
from nextmove.model.scorer import Logits, Offer, Scorer, options_of
from nextmove.model.textual.cues import Recent
from nextmove.model.textual.features import TextualFeaturizer
from nextmove.model.textual.judgments import LearnedJudgments
from nextmove.model.textual.names import has_only_names, ranked_by_name
from nextmove.model.textual.stack import Stack

GENERATION = 2


class TextualScorer(HandmadeScorer):
    def __init__(self, folder: Path, manifest: Manifest, encoder: Encoder, member: int | None = None) -> None:
        super().__init__(folder, manifest, encoder, member)
        self._encoder, self._is_multilingual = encoder, manifest.is_base and manifest.encoder == MULTILINGUAL_ENCODER

    @staticmethod
    def featurizer(folder: Path, manifest: Manifest, encoder: Encoder) -> TextualFeaturizer:
        judgments = LearnedJudgments(load_file(folder / JUDGMENTS)) if manifest.general else None
        return TextualFeaturizer(encoder, manifest.tools, judgments)

    def _logits(self, features: Features, offer: Offer) -> Logits:
        logits = super()._logits(features, offer)
        if not (self._is_multilingual and has_only_names(features, offer)):
            return logits
        return logits._replace(choice=ranked_by_name(logits.choice, features, offer, self._encoder))


def head_scorer(manifest: Manifest) -> type[HandmadeScorer]:
    return TextualScorer if manifest.generation == GENERATION else HandmadeScorer


class Stacked:
    def __init__(self, head: Scorer[Any], folder: Path, manifest: Manifest, member: int | None = None) -> None:
        self._head, self._stack = head, Stack(load_file(folder / STACK), member)
        self._actions = {name: action for action, (name, _) in enumerate(options_of(manifest.tools))}

    def start(self) -> tuple[Any, Recent]:
        return self._head.start(), Recent()

    def advance(self, memory: tuple[Any, Recent], events: Sequence[Event]) -> tuple[Any, Recent]:
        return self._head.advance(memory[0], events), memory[1].advanced(events)

    def score(self, memory: tuple[Any, Recent], offer: Offer) -> Logits:
        logits = self._head.score(memory[0], offer)
        actions = np.array([self._actions.get(name, -1) for name, _ in offer.options])
        return logits._replace(choice=self._stack(logits.choice, memory[1].cues(offer.ordered), actions))


def with_stack(head: Scorer[Any], folder: Path, manifest: Manifest, member: int | None) -> Scorer[Any]:
    return Stacked(head, folder, manifest, member) if STACK in manifest.files else head

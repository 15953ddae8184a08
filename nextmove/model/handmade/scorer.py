"""Generation 1 behind the scorer's interface."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.numpy import load_file

from nextmove.conversation.events import Event
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.folder import HEAD, Manifest
from nextmove.model.handmade.features import Features, Featurizer, HandmadeMemory
from nextmove.model.handmade.head import Head
from nextmove.model.handmade.openings import RANKERS, second_look
from nextmove.model.handmade.word_lists import ListedJudgments
from nextmove.model.scorer import Logits, Offer


class HandmadeScorer:
    def __init__(self, folder: Path, manifest: Manifest, encoder: Encoder, member: int | None = None) -> None:
        weights = load_file(folder / HEAD)
        self._rankers = {name: weights[name] for name in RANKERS} if manifest.is_base else None
        self._featurizer, self._head = self.featurizer(folder, manifest, encoder), Head(weights, member)

    @staticmethod
    def featurizer(folder: Path, manifest: Manifest, encoder: Encoder) -> Featurizer:
        return Featurizer(encoder, manifest.tools, ListedJudgments(encoder) if manifest.general else None)

    def start(self) -> HandmadeMemory:
        return self._featurizer.start()

    def advance(self, memory: HandmadeMemory, events: Sequence[Event]) -> HandmadeMemory:
        return self._featurizer.advance(memory, events)

    def score(self, memory: HandmadeMemory, offer: Offer) -> Logits:
        return self._logits(self._featurizer.features(memory, offer), offer)

    def _logits(self, features: Features, offer: Offer) -> Logits:
        logits = self._head(features)
        return second_look(logits, features, offer.replies, self._rankers) if self._rankers else logits

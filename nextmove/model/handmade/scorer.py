"""Generation 1 behind the scorer's interface."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.numpy import load_file

from nextmove.conversation.events import Event
from nextmove.conversation.states import State
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.folder import HEAD, Manifest
from nextmove.model.handmade.features import Featurizer
from nextmove.model.handmade.head import Head
from nextmove.model.handmade.openings import second_look
from nextmove.model.scorer import Logits, Offer


class HandmadeScorer:
    def __init__(self, folder: Path, manifest: Manifest, encoder: Encoder, member: int | None = None) -> None:
        self._weights, self._is_base = load_file(folder / HEAD), manifest.is_base
        self._featurizer = Featurizer(encoder, manifest.tools, manifest.general)
        self._head = Head(self._weights, member)

    def start(self) -> tuple[Event, ...]:
        return ()

    def advance(self, memory: tuple[Event, ...], events: Sequence[Event]) -> tuple[Event, ...]:
        return (*memory, *events)

    def score(self, memory: tuple[Event, ...], offer: Offer) -> Logits:
        features = self._featurizer(State(memory, offer.ordered, tools=offer.tools), offer.options)
        logits = self._head(features)
        return second_look(logits, features, offer.replies, self._weights) if self._is_base else logits

"""Any scorer, with the reader around it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.numpy import load_file

from nextmove.conversation.events import Event
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.folder import BLEND, EXEMPT, READER, Manifest
from nextmove.model.reader.blend import Blend
from nextmove.model.reader.reader import Reader
from nextmove.model.reader.recent import Recent
from nextmove.model.reader.veto import Veto
from nextmove.model.scorer import Logits, Offer, Scorer

_LONGEST_READ = 1000  # characters: about as many as the encoder reads at once


class Heard(NamedTuple):
    inner: Any
    recent: Recent = Recent()
    abridged: bool = False  # the head was shown only a part of some long message


class Heeding:
    """A trained head gets the events as it was trained on them. A base model's gets only the user's own words."""

    def __init__(self, inner: Scorer[Any], folder: Path, manifest: Manifest, encoder: Encoder) -> None:
        self._inner, self._is_base = inner, manifest.is_base
        self._reader = Reader(load_file(folder / READER), encoder)
        self._last_step: Blend | Veto
        if manifest.is_base:
            self._last_step = Blend(load_file(folder / BLEND), self._reader)
        else:
            exempt = json.loads((folder / EXEMPT).read_bytes())
            self._last_step = Veto(self._reader, manifest.tools, exempt, manifest.temperatures)

    def start(self) -> Heard:
        return Heard(self._inner.start())

    def advance(self, memory: Heard, events: Sequence[Event]) -> Heard:
        own = self._reader.own_words(events, asked=bool(memory.recent.asked.user))
        if not self._is_base:
            return Heard(self._inner.advance(memory.inner, events), memory.recent.advanced(own))
        abridged = any(len(event.text) > _LONGEST_READ for event in set(events) - set(own))
        inner = self._inner.advance(memory.inner, own) if own else memory.inner
        return Heard(inner, memory.recent.advanced(own), memory.abridged or abridged)

    def score(self, memory: Heard, offer: Offer) -> Logits:
        logits = self._last_step(memory.recent, offer, self._inner.score(memory.inner, offer))
        return logits._replace(truncated=logits.truncated or memory.abridged)

    def requests(self, events: Sequence[Event]) -> Iterator[str]:
        """The user's own words in each message that has any, the latest first."""
        messages = (event for event in reversed(events) if event.kind == "user")
        return (own.text for message in messages for own in self._reader.own_words([message], asked=True))

"""The trained part of a model: from a state and its options to logits, before any temperature."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from safetensors.numpy import load_file

from nextmove.conversation.states import State
from nextmove.model.arrays import one_blas_thread
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.folder import HEAD, Manifest
from nextmove.model.handmade.features import Featurizer
from nextmove.model.handmade.head import Head, Logits
from nextmove.model.scorer import Option


class Scorer:
    def __init__(self, folder: Path, manifest: Manifest, encoder: Encoder, member: int | None = None) -> None:
        self.manifest = manifest
        self._features = Featurizer(encoder, manifest.tools, manifest.general)
        self._head = Head(load_file(folder / HEAD), member)

    def __call__(self, state: State, options: Sequence[Option]) -> tuple[Logits, bool]:
        """The logits, and whether part of the state was left unread."""
        return self.each(state, [tuple(options)])[0]

    def each(self, state: State, lists: Iterable[tuple[Option, ...]]) -> list[tuple[Logits, bool]]:
        with one_blas_thread():
            return [(self._head(features), features.truncated) for features in self._features.each(state, lists)]

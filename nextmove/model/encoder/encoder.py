"""Text to vectors. Each text is encoded once, and cached by its content."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from nextmove.model.arrays import Floats, unit
from nextmove.model.cache import Cache, Observer
from nextmove.model.encoder.centre import CENTRE
from nextmove.model.encoder.compiled import LENGTH_STEP
from nextmove.model.encoder.runtimes import Runtime
from nextmove.model.encoder.tokens import Tokens
from nextmove.model.words import clip

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 256
_LONG = 96
_PHRASE_TOKENS = 4
_CHARACTERS_A_TOKEN = 10  # generous: it only spares the tokenizer text that would be cut anyway
_CACHE_BYTES = 16 << 20


class Passage(NamedTuple):
    """A text, of which the encoder reads the start and the end, `tokens` in all."""

    text: str
    tokens: int = MAX_TOKENS
    matched: int = 0  # how many of its first tokens keep vectors of their own


class Encoding(NamedTuple):
    vector: Floats  # [width]
    phrases: Floats  # [phrases, width]: a few tokens each, so that one clause of a long request can match a tool
    tokens: Tokens
    cut: bool


class Encoder:
    def __init__(
        self,
        folder: Path,
        runtime: Runtime,
        observe: Observer | None = None,
        centred: bool = False,
        cache_bytes: int = _CACHE_BYTES,
    ) -> None:
        self._runtime = runtime
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        config = json.loads((folder / "config.json").read_bytes())
        positions = config.get("max_position_embeddings", 512) - 2  # RoBERTa's kin reserve two
        self._longest = min(MAX_TOKENS, positions // LENGTH_STEP * LENGTH_STEP)
        self._centre = load_file(folder / CENTRE)["centre"] if centred else np.float32(0)
        self._cache = Cache(self._run, _size, cache_bytes, observe)
        # For whatever holds a cosine against a constant. What is fitted for the encoder learns its own scale.
        needs_centring = (folder / CENTRE).exists() and not centred
        self.centred: Encoder = Encoder(folder, runtime, observe, centred=True) if needs_centring else self

    def encode(self, passages: Sequence[Passage]) -> list[Encoding]:
        return self._cache.get([_clipped(passage) for passage in passages])

    def embed(self, texts: Sequence[str], tokens: int = MAX_TOKENS) -> Floats:
        """One unit vector a text, [texts, width]."""
        return np.stack([encoding.vector for encoding in self.encode([Passage(text, tokens) for text in texts])])

    def warm(self) -> None:
        """A short text and a long one each make the runtime lay out its weights, which no request should wait for."""
        self._runtime([[0] * LENGTH_STEP, [0] * min(_LONG, self._longest)])

    def _run(self, passages: list[Passage]) -> list[Encoding]:
        whole = [self._tokenizer.encode(tokenizable(passage.text)).ids or [0] for passage in passages]
        halves = [min(passage.tokens, self._longest) // 2 for passage in passages]
        read = [ids[:half] + ids[half:][-half:] for ids, half in zip(whole, halves, strict=True)]
        return [
            _pooled(states - self._centre, passage, cut=len(states) < len(ids))
            for states, passage, ids in zip(self._runtime(read), passages, whole, strict=True)
        ]


def _clipped(passage: Passage) -> Passage:
    limit = passage.tokens * _CHARACTERS_A_TOKEN
    return passage if len(passage.text) <= limit else passage._replace(text=clip(passage.text, limit))


def tokenizable(text: str) -> str:
    return text.encode(errors="replace").decode()  # the tokenizer refuses lone surrogates


def _pooled(states: Floats, passage: Passage, cut: bool) -> Encoding:
    starts = np.arange(0, len(states) if passage.matched == MAX_TOKENS else 0, _PHRASE_TOKENS)
    inner = states[1:-1] if len(states) > 2 else states  # without the marks of start and end
    clipped = len(passage.text) > passage.tokens * _CHARACTERS_A_TOKEN
    phrases = unit(np.add.reduceat(states, starts))
    return Encoding(unit(states.mean(0)), phrases, Tokens.of(inner[: passage.matched]), cut or clipped)


def _size(passage: Passage, encoding: Encoding) -> int:
    return 1000 + len(passage.text) + encoding.vector.nbytes + encoding.phrases.nbytes + encoding.tokens.codes.nbytes

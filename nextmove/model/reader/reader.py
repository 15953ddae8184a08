"""The reader's judgments. Those of a turn and of a message are cached by their text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.model.arrays import Floats, Ints
from nextmove.model.cache import Cache
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.reader.blocks import MAX_BLOCKS, blocks_of
from nextmove.model.reader.inputs import SHORTLIST, Turn, blocks_text, offer, outcome_facts, text_of
from nextmove.model.reader.network import Operators, of_each, of_turn
from nextmove.model.scorer import REPLY_TOOL, Option

# What a turn can do. `more` asks for the last tool again, and `informs` gives a value that was asked for.
ACTS = ("asks", "agrees", "declines", "chats", "more", "informs")
TURN, OUTCOME, BLOCKS = NETWORKS = ("turn", "outcome", "blocks")

_SURELY_NOT_OWN = -1.0  # a logit: to lose the request costs more than to keep a stray block
_CACHE_BYTES = 2 << 20
_NUMPY = Operators()


class Meaning(NamedTuple):
    """Logits."""

    acts: Floats  # [ACTS]
    wanted: Floats  # [tools]
    ruled_out: Floats  # [tools]


class Reader:
    def __init__(self, weights: Mapping[str, Floats], encoder: Encoder) -> None:
        self._weights: dict[str, dict[str, Floats]] = {network: {} for network in NETWORKS}
        for key, value in weights.items():
            network, _, name = key.partition(".")
            self._weights[network][name] = value
        self._encoder = encoder
        self._meanings = Cache(lambda keys: [self._read(*key) for key in keys], _meaning_size, _CACHE_BYTES)
        self._own = Cache(lambda texts: [*map(self._own_text, texts)], _own_size, 4 * _CACHE_BYTES)

    def meaning(self, turn: Turn, tools: Sequence[Option]) -> Meaning:
        return self._meanings.get([(turn, tuple(tools))])[0]

    def failure(self, text: str) -> float:
        """The logit that this result, or this reply, tells of work that failed or is unfinished."""
        return float(outcome_facts([text], self._encoder)[0] @ self._weights[OUTCOME]["linear"])

    def own_words(self, events: Sequence[Event], asked: bool) -> list[Event]:
        """The events with only the user's own words in each user message.

        A message that has none is left out, unless nothing has been `asked` before it.
        """
        kept = []
        for event in events:
            if event.kind != "user":
                kept.append(event)
            elif (own := self._own.get([event.text])[0]) or not asked or not event.text:
                kept.append(event._replace(text=own or event.text))
                asked = asked or bool(event.text)
        return kept

    def _read(self, turn: Turn, tools: tuple[Option, ...]) -> Meaning:
        text = text_of(turn.passages(), self._encoder)
        offered = offer(text, [Tool(*tool) for tool in tools] or [REPLY_TOOL], self._encoder)
        acts, verdicts = of_turn(self._weights[TURN], text, offered, _NUMPY)
        return Meaning(acts[0], *verdicts[0, : len(tools)].T)

    def _own_text(self, message: str) -> str:
        blocks = blocks_of(message)
        if not blocks or len(blocks) > MAX_BLOCKS:
            return message
        own = of_each(self._weights[BLOCKS], blocks_text(blocks, self._encoder), _NUMPY)[0] > _SURELY_NOT_OWN
        return message if own.all() else "\n".join(block.inner for block, kept in zip(blocks, own, strict=True) if kept)


def shortlist(options: Sequence[Option], choice: Floats) -> Ints:
    """The places of the tools with the highest logits. Their names settle ties and the order, so their own cannot."""
    ranked = sorted(
        (-logit, name, at)
        for at, ((name, _), logit) in enumerate(zip(options, choice.round(4).tolist(), strict=True))
        if name != REPLY
    )
    return np.array([at for _, _, at in sorted(ranked[:SHORTLIST], key=lambda each: each[1])], np.int64)


def _meaning_size(key: tuple[Turn, tuple[Option, ...]], _: Meaning) -> int:
    return 1000 + sum(map(len, key[0])) + sum(len(name) + len(description) for name, description in key[1])


def _own_size(message: str, own: str) -> int:
    return 200 + len(message) + len(own)

"""The one path from texts and tools to the arrays that the reader's networks take, for training and for serving."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextmove.conversation.events import Tool
from nextmove.model.arrays import Floats, unit
from nextmove.model.encoder.encoder import MAX_TOKENS, Encoder, Encoding, Passage
from nextmove.model.encoder.tokens import Texts
from nextmove.model.reader.blocks import Block
from nextmove.model.reader.network import PARTS, Offer, Text
from nextmove.model.scorer import MATCHED_TOKENS, TOOL_TOKENS, describe
from nextmove.model.words import clip, spoken, without_literals

SHORTLIST = 8  # tools that a turn is read against
_KEPT = (72, 40, 16)  # tokens of each part of a turn, half from either end
_SAID_TOKENS, _RECORD_TOKENS, _PROSE_TOKENS, _BLOCK_TOKENS = 64, 32, 64, 48
_OPENING = 4  # tokens that tell what kind of block it is
_SCALE = 8  # cosines to about the size of the other inputs


class Turn(NamedTuple):
    """The user's latest message, what the assistant had said before it, and the user's message before that."""

    user: str
    said: str = ""
    earlier: str = ""

    def passages(self) -> list[Passage]:
        """The head reads these too, so the encoder has them already."""
        user, earlier = (Passage(without_literals(text), matched=MAX_TOKENS) for text in (self.user, self.earlier))
        return [user, Passage(self.said, _SAID_TOKENS, _SAID_TOKENS), earlier]


def is_record(result: str) -> bool:
    return result.startswith(("{", "[{", "[[", '["', "['", "[]"))


def outcome_passage(text: str) -> Passage:
    """Of a result, or of the reply that reports it. A record says how it went at its start or its end."""
    tokens = _RECORD_TOKENS if is_record(text) else _PROSE_TOKENS
    return Passage(clip(text), tokens)


def outcome_facts(texts: Sequence[str], encoder: Encoder) -> Floats:
    """Each text's vector, and a constant."""
    return np.stack([np.append(each.vector, np.float32(1)) for each in encoder.encode([*map(outcome_passage, texts)])])


def block_passage(block: Block) -> Passage:
    return Passage(block.text, _BLOCK_TOKENS, _OPENING)


def tool_passages(tool: Tool) -> tuple[Passage, Passage]:
    return Passage(spoken(tool.name), TOOL_TOKENS, MATCHED_TOKENS), describe(tool)


def text_of(passages: Sequence[Passage], encoder: Encoder) -> Text:
    """Each passage's own vector, and then its tokens. Only the first is there even if it is empty."""
    read = enumerate(zip(passages, encoder.encode(passages), strict=True))
    rows = {kind: _rows(encoding, _KEPT[kind]) for kind, (passage, encoding) in read if passage.text or not kind}
    marks = np.concatenate([_marks(len(each), kind) for kind, each in rows.items()])
    return _text(np.concatenate([*rows.values()]), marks)


def blocks_text(blocks: Sequence[Block], encoder: Encoder) -> Text:
    """Each block is one token: its vector, beside that of its first words."""
    read = encoder.encode([*map(block_passage, blocks)])
    openings = unit(np.stack([_rows(each, _OPENING).sum(0) - each.vector for each in read]))
    shapes = [(block.enclosed, *np.equal(block.gap, (0, 1, 2)), np.log1p(len(block.text)) / 4) for block in blocks]
    marks = np.hstack([_marks(len(blocks), None), np.array(shapes, np.float32)])
    return _text(np.hstack([np.stack([each.vector for each in read]), openings]), marks)


def offer(text: Text, tools: Sequence[Tool], encoder: Encoder) -> Offer:
    tokens, parts = text.vectors[0], text.marks[0, :, :PARTS]
    named, described = map(encoder.encode, zip(*map(tool_passages, tools), strict=True))
    names, descriptions = (Texts([each.tokens for each in read]) for read in (named, described))
    by_name, by_description = (
        (each.tokens.codes * each.tokens.scales[:, None]) @ tokens.T for each in (names, descriptions)
    )  # [the tools' tokens, T]
    vectors = [np.stack([each.vector for each in read]) for read in (named, described)]
    nearness = [
        np.maximum.reduceat(by_name, names.starts),
        np.maximum.reduceat(by_description, descriptions.starts),
        by_name[names.starts],
        *(each @ tokens.T for each in vectors),
    ]
    in_parts = (by_name[:, None] * parts.T).max(-1).T
    found = [*map(names.mean, in_parts), *map(names.least, in_parts)]
    found.append(descriptions.mean((by_description * parts[:, 0]).max(-1)))
    return Offer(_with_leads(np.stack(nearness, -1)), _with_leads(np.stack(found, -1)))


def _with_leads(values: Floats) -> Floats:
    """Beside each tool's values, by how much it leads the best of the others: look-alikes differ in little else."""
    ranked = np.sort(np.concatenate([values, np.zeros_like(values[:1])]), 0)
    leads = values - np.where(values == ranked[-1], ranked[-2], ranked[-1])
    return np.concatenate([3 * values, 5 * leads], -1)[None].astype(np.float32)


def _rows(encoding: Encoding, most: int) -> Floats:
    tokens = encoding.tokens.codes * encoding.tokens.scales[:, None]
    ends = [tokens] if len(tokens) <= most else [tokens[: most // 2], tokens[-most // 2 :]]
    return np.concatenate([encoding.vector[None], *ends], dtype=np.float32)


def _marks(count: int, kind: int | None) -> Floats:
    places = np.arange(count)
    columns = [np.full(count, kind == part) for part in range(PARTS)]
    columns += [places == 0, 1 / (1 + places), 1 / (count - places), places / count, np.ones(count)]
    return np.column_stack(columns).astype(np.float32)


def _text(vectors: Floats, marks: Floats) -> Text:
    return Text(_SCALE * vectors[None], marks[None], np.zeros((1, len(marks)), np.float32))

"""A user's message as blocks, by its layout alone: tags, fences, brackets, lines, and the sentences of a long line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nextmove.model.words import clip

MAX_BLOCKS = 48
_LONGEST_MESSAGE, _LONG_LINE, _SHORTEST_ENCLOSED = 100_000, 280, 24

_OPENER = re.compile(r"<(?P<tag>[A-Za-z][\w:-]{0,40})(?: [^<>\n]{0,200})?>|```|<!--|\[(?=[^\W\d][^\]\n]{20})")
_CLOSERS = {"```": "```", "<!--": "-->", "[": "]"}
_LINE = re.compile(r"\S[^\n]*")
_SENTENCE = re.compile(r"\S.{0,400}?(?:[.!?](?=\s)|$)|\S.{0,400}")


class Block(NamedTuple):
    text: str
    inner: str  # without the tags around it
    enclosed: bool
    gap: int  # the line breaks before it, up to 2


def blocks_of(message: str) -> list[Block]:
    """None for a short line of plain text, which is all the user's own."""
    message, blocks, end = clip(message, _LONGEST_MESSAGE), [], 0
    for start, stop, inner in _spans(message):
        text = message[start:stop]
        blocks.append(Block(text, inner or text, inner is not None, min(2, message.count("\n", end, start))))
        end = stop
    return blocks if blocks[1:] or any(block.enclosed for block in blocks) else []


def _spans(message: str) -> Iterator[tuple[int, int, str | None]]:
    end, unclosed = 0, set[str]()
    for opener in _OPENER.finditer(message):
        closer = f"</{opener['tag']}>" if opener["tag"] else _CLOSERS[opener[0]]
        if opener.start() < end or closer in unclosed or len(unclosed) > MAX_BLOCKS:
            continue
        if (close := message.find(closer, opener.end())) < 0:
            unclosed.add(closer)
        elif close + len(closer) - opener.start() >= _SHORTEST_ENCLOSED:
            yield from _plain_spans(message, end, opener.start())
            end = close + len(closer)
            yield opener.start(), end, message[opener.end() : close].strip()
    yield from _plain_spans(message, end, len(message))


def _plain_spans(message: str, start: int, stop: int) -> Iterator[tuple[int, int, None]]:
    for line in _LINE.finditer(message, start, stop):
        parts = _SENTENCE.finditer(message, *line.span()) if len(line[0]) > _LONG_LINE else [line]
        yield from ((*part.span(), None) for part in parts)

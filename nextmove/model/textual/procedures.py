"""What the system prompt says of each option. A section whose heading names a tool is that tool's procedure.

Shapes: K options, S sections, and L lines, which are those of all the sections.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextmove.model.arrays import Floats, softmax
from nextmove.model.handmade.columns import Facts
from nextmove.model.handmade.options import OptionFacts, WordSets
from nextmove.model.words import spoken, stems

PROCEDURE = (
    *("name in prompt", "has procedure", "procedure's aim", "procedure's length", "steps unmet"),
    *("in procedure", "unmet in procedure", "unmet lead", "place in procedure"),
)

_PARAGRAPH = re.compile(r"\n\s*\n")
_LONGEST_HEADING, _MOST_LINES, _MOST_OPTIONS = 60, 200, 2000
_NAMED, _MET, _SHARPNESS = 0.5, 0.25, 25


class _Section(NamedTuple):
    heading: frozenset[str]
    lines: list[frozenset[str]]


class Procedures:
    def __init__(self, prompt: str, options: OptionFacts) -> None:
        count = len(options.names)
        sections = _sections(prompt) if count <= _MOST_OPTIONS else []
        self._in_prompt = options.name_words.share_in(_words(prompt)) * options.is_tool
        named = np.array([options.name_words.share_in(each.heading) for each in sections]).reshape(-1, count)
        named = named * options.is_tool * (named >= _NAMED) * (named == named.max(1, keepdims=True, initial=0))
        named = named * (named == named.max(0, initial=0))
        kept = named.any(1)
        self._heads = named[kept] > 0  # [S, K]
        own = [section.lines for section, keep in zip(sections, kept, strict=True) if keep]
        self._sizes = np.array([*map(len, own)], np.int64)
        self._starts = np.cumsum(self._sizes) - self._sizes
        lines = [line for section in own for line in section]
        matches = 0.7 * _matches(options.name_words, lines) + 0.3 * _matches(options.description_words, lines)
        self._matches = matches * options.is_tool * ~np.repeat(self._heads, self._sizes, 0)  # [L, K]
        self.size = 1000 + len(prompt) + self._matches.nbytes + self._heads.nbytes + self._in_prompt.nbytes

    def facts(self, relevance: Floats, called: NDArray[np.bool_]) -> Facts:
        """The procedure that counts is that of the tool which the requests speak of most."""
        facts: Facts = dict.fromkeys(PROCEDURE, 0) | {"name in prompt": self._in_prompt}
        if not len(self._heads):
            return facts
        focus = softmax(_SHARPNESS * (self._heads * relevance).max(1))
        best, met = self._matches.max(1), (self._matches * called).max(1)
        unmet = np.maximum.reduceat((self._matches - met[:, None]).clip(min=0), self._starts)
        places = (np.arange(len(best)) - np.repeat(self._starts, self._sizes)) / np.repeat(self._sizes, self._sizes)
        weights = self._matches**4 * np.repeat(focus, self._sizes)[:, None]
        return facts | {
            "has procedure": self._heads.any(0),
            "procedure's aim": focus @ self._heads,
            "procedure's length": focus @ np.log1p(self._sizes),
            "steps unmet": focus @ np.log1p(np.add.reduceat(1 * (best - met > _MET), self._starts)),
            "in procedure": focus @ np.maximum.reduceat(self._matches, self._starts),
            "unmet in procedure": focus @ unmet,
            "unmet lead": focus @ (unmet / (unmet.max(1, keepdims=True) + 0.1)) ** 2,
            "place in procedure": places @ weights / (weights.sum(0) + 1e-3),
        }


@lru_cache(maxsize=16)
def _sections(prompt: str) -> list[_Section]:
    """A paragraph starts one if its first line is short. Those with nothing under the heading are left out."""
    sections, room = [_Section(frozenset(), [])], _MOST_LINES
    for paragraph in filter(None, map(str.strip, _PARAGRAPH.split(prompt))):
        lines = paragraph.splitlines()
        if len(lines[0]) <= _LONGEST_HEADING and not lines[0].endswith("."):
            sections.append(_Section(_words(lines.pop(0)), []))
        sections[-1].lines.extend(map(_words, lines[:room]))
        room = max(0, room - len(lines))
    return [section for section in sections if section.heading and section.lines]


def _words(text: str) -> frozenset[str]:
    return frozenset(stems(spoken(text)))


def _matches(words: WordSets, lines: list[frozenset[str]]) -> Floats:
    """[L, K]: how much of each option's words a line has. A word counts for less the more options share it."""
    whole = np.maximum(words.total(rarity := words.rarity()), 1e-9)
    found = [words.total({word: rarity[word] for word in line if word in rarity}) for line in lines]
    return np.asarray(np.reshape(found, (-1, len(whole))) / whole, np.float32)

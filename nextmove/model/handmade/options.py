"""All that is known of a list of options before any state."""

from collections.abc import Sequence, Set
from itertools import count

import numpy as np

from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.schemas import properties_of, required_by
from nextmove.model.arrays import Floats, unit
from nextmove.model.encoder.encoder import Encoder, Passage
from nextmove.model.encoder.tokens import Texts
from nextmove.model.handmade.lexicon import Lexicon
from nextmove.model.scorer import MATCHED_TOKENS, TOOL_TOKENS, describe
from nextmove.model.words import KINDS, clip, name_words, spoken, stems, union

_SERIALS = count()


class OptionFacts:
    def __init__(self, tools: Sequence[Tool], encoder: Encoder, lexicon: Lexicon) -> None:
        self.serial = next(_SERIALS)  # a short key for what is worked out from these options
        self.tools, self.names = tools, [tool.name for tool in tools]
        self.is_tool = np.array([name != REPLY for name in self.names])
        self.required = [_required(tool) for tool in tools]
        self.requiring: dict[str, list[int]] = {}  # the options' rows, by parameter
        for row, required in enumerate(self.required):
            for name in required:
                self.requiring.setdefault(name.lower(), []).append(row)
        self.handles = [[thing for name in required for thing in lexicon.handle(name)] for required in self.required]
        self.takes = np.array([_kinds_taken(tool, lexicon) for tool in tools], np.float32)  # [options, KINDS]

        described = encoder.encode([describe(tool) for tool in tools])
        named = encoder.encode([Passage(spoken(name), TOOL_TOKENS, MATCHED_TOKENS) for name in self.names])
        self.vectors = np.stack([encoding.vector for encoding in described])  # [options, width]
        self.name_vectors = np.stack([encoding.vector for encoding in named])
        self.subject = unit(self.vectors[self.is_tool].sum(0))
        anchors = encoder.encode([*map(Passage, lexicon.tool_kinds.values())])
        self.kinds = {kind: self.name_vectors @ it.vector for kind, it in zip(lexicon.tool_kinds, anchors, strict=True)}
        self.texts = Texts([encoding.tokens for encoding in described])
        name_lengths = np.array([len(encoding.tokens.codes) for encoding in named])
        self.in_name = self.texts.places < name_lengths[self.texts.owners]

        self.name_words = WordSets([name_words([name]) for name in self.names])
        self.object_words = WordSets([name_words(spoken(clip(name)).split()[1:]) for name in self.names])
        self.description_words = WordSets([set(stems(clip(tool.description))) for tool in tools])
        self.parameter_words = WordSets([name_words(required) for required in self.required])


class WordSets:
    """One set of words an option, laid out flat so that all are matched at once."""

    def __init__(self, sets: list[set[str]]) -> None:
        self._columns = {word: column for column, word in enumerate(sorted(union(sets)))}
        self._known = frozenset(self._columns)
        self._words = np.array([self._columns[word] for words in sets for word in sorted(words)], np.int64)
        self._sizes = np.array([len(words) for words in sets])
        self._owners = np.repeat(np.arange(len(sets)), self._sizes)

    def share_in(self, words: Set[str]) -> Floats:
        present = np.zeros(len(self._columns))
        present[[self._columns[word] for word in self._known.intersection(words)]] = 1
        return self._means(present)

    def total(self, weights: dict[str, float]) -> Floats:
        """For each option, the sum of its words' weights."""
        present = np.zeros(len(self._columns))
        shared = [*self._columns.keys() & weights]
        present[[self._columns[word] for word in shared]] = [weights[word] for word in shared]
        return self._sums(present)

    def rarity(self) -> dict[str, float]:
        return dict(zip(self._columns, (1 / np.sqrt(np.bincount(self._words))).tolist(), strict=True))

    def shared(self, weights: Floats) -> Floats:
        """For each option, the weight of the others that have its words, as a mean over those words."""
        by_word = np.bincount(self._words, weights[self._owners], len(self._columns))
        return self._means(by_word) - weights * (self._sizes > 0)

    def _means(self, by_word: np.ndarray) -> Floats:
        means: Floats = self._sums(by_word) / np.maximum(self._sizes, 1)
        return means

    def _sums(self, by_word: np.ndarray) -> Floats:
        return np.bincount(self._owners, by_word[self._words], len(self._sizes)).astype(np.float32)


def _required(tool: Tool) -> list[str]:
    return [clip(str(name), 100) for name in required_by(tool)]


def _kinds_taken(tool: Tool, lexicon: Lexicon) -> list[int]:
    kinds = [lexicon.kind_taken(spoken(name), properties_of(tool).get(name)) for name in _required(tool)]
    return [*map(kinds.count, KINDS)]

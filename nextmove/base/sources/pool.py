"""Catalogs to offer, where a source names only the right tools: those, some near ones and some at random."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from random import Random

from nextmove.conversation.events import Tool
from nextmove.model.words import spoken

SIZES = (2, 2, 3, 3, 4, 4, 5, 6, 8, 10, 12, 16, 22, 30)
_SAME = 0.6  # the cosine from which two texts may mean the same
_NEAREST = 12
_FILLERS = (
    "a an the of for to in on and or by with from is are you your can i me my that this it api tool given specific"
)
_VAGUE = "get retrieve fetch find search query check look lookup list info information data detail details provide"
_IGNORED = frozenset(f"{_FILLERS} {_VAGUE}".split())
_SYNONYMS = {"add": "create", "generate": "create", "remove": "delete", "modify": "update", "compute": "calculate"}


class Pool:
    def __init__(self, tools: Iterable[Tool], kin: Sequence[Collection[str]] = ()) -> None:
        """Tools in one group of `kin` can do each other's work, whatever their words."""
        self.tools = {tool.name: tool for tool in tools}
        self._names, self._kin = list(self.tools), kin
        texts = {name: _words(_text(tool)) for name, tool in self.tools.items()}
        counts = Counter(word for words in texts.values() for word in words)
        self._rarity = {word: math.log(1 + len(texts) / count) for word, count in counts.items()}
        self._holders: dict[str, list[tuple[str, float]]] = defaultdict(list)
        for name, words in texts.items():
            for word, weight in self._weights(words).items():
                self._holders[word].append((name, weight))

    def offer(self, right: Sequence[Tool], request: str, rng: Random, sizes: Sequence[int] = SIZES) -> tuple[Tool, ...]:
        """The right tools, shuffled among others of which none seems to do the same."""
        chosen = {tool.name: tool for tool in right}
        size = max(rng.choice(sizes), min(len(chosen) + 1, max(sizes)))
        cosines = [self._cosines(text) for text in (request, *map(_text, chosen.values()))]
        near = [name for each in cosines for name, _ in each.most_common(_NEAREST)]
        near = rng.sample(near, min(len(near), math.ceil(size * rng.random())))
        for name in near + rng.sample(self._names, min(len(self._names), 2 * size + _NEAREST)):
            if len(chosen) >= size:
                break
            if all(each[name] < _SAME for each in cosines) and not any(self._alike(name, tool.name) for tool in right):
                chosen.setdefault(name, self.tools[name])
        return tuple(rng.sample([*chosen.values()], len(chosen)))

    def _alike(self, first: str, second: str) -> bool:
        return {*_words(first)} == {*_words(second)} or any(first in group and second in group for group in self._kin)

    def _cosines(self, text: str) -> Counter[str]:
        cosines: dict[str, float] = defaultdict(float)
        for word, weight in self._weights(_words(text)).items():
            for name, other in self._holders[word]:
                cosines[name] += weight * other
        return Counter(cosines)

    def _weights(self, words: list[str]) -> dict[str, float]:
        weights = {word: self._rarity[word] for word in words if word in self._rarity}
        length = math.hypot(*weights.values(), *(1 for word in words if word not in weights))
        return {word: weight / length for word, weight in weights.items()}


def _text(tool: Tool) -> str:
    return f"{tool.name} {tool.description}"


def _words(text: str) -> list[str]:
    words = (_SYNONYMS.get(word, word) for word in re.findall(r"[a-z]+", spoken(text).lower()) if word not in _IGNORED)
    return [*dict.fromkeys(word.removesuffix("s")[:6] for word in words)]

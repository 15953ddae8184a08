"""What the simple methods read of a state: its last steps, and the words around them. Stored arrays depend on these."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from nextmove.conversation.events import Event
from nextmove.model.arrays import Floats, Ints, places_in

ORDER = 3
_CHARACTERS, _LONGEST_NAME, _MOST_TOOLS = 600, 256, 128
_WORD = re.compile(r"[^\W_]+|\?")

Hashes = NDArray[np.uint32]


class Cues(NamedTuple):
    contexts: list[int]  # the last three steps, the last two, the last one, and none
    terms: Hashes  # sorted. The lowest bit is set for a fact about the steps, and clear for words.
    ordered: bool


class Recent(NamedTuple):
    """All that the cues need of the events so far. It does not grow with them."""

    steps: tuple[Event, ...] = ()  # the last few
    first_asked: str = ""
    asked: str = ""
    requests: int = 0
    said: tuple[str, ...] = ()  # the last reply
    calls: tuple[str, ...] = ()  # the last two
    times: Mapping[str, int] = {}  # how often each tool was called

    def advanced(self, events: Sequence[Event]) -> "Recent":
        steps = [event for event in events if event.kind not in ("system", "aside")]
        asked = [event.text for event in steps if event.kind == "user"]
        calls = [event.tool[:_LONGEST_NAME] for event in steps if event.kind == "call"]
        return Recent(
            (*self.steps, *steps)[-ORDER:],
            asked[0] if asked and not self.requests else self.first_asked,
            asked[-1] if asked else self.asked,
            self.requests + len(asked),
            (*self.said, *(event.text for event in steps if event.kind == "reply"))[-1:],
            (*self.calls, *calls)[-2:],
            dict([*(Counter(self.times) + Counter(calls)).items()][:_MOST_TOOLS]) if calls else self.times,
        )

    def contexts(self, ordered: bool = True) -> list[int]:
        """The start of an episode counts as a step."""
        steps = [*reversed(self._steps(ordered)), *["start"] * ORDER]
        return [identity(str(steps[:length])) for length in range(ORDER, -1, -1)]

    def cues(self, ordered: bool = True) -> Cues:
        ordered = ordered or self.requests <= 1 or not self.calls  # then the router's form hides nothing
        steps, last = self._steps(ordered) or ["start"], self.steps[-1] if self.steps else Event("user", "")
        # The same word means something else in each place, and the request means something else after each step.
        texts = [("last " + last.kind, last.text), ("arguments", last.arguments), ("first", self.first_asked)]
        texts += [("asked", self.asked), ("asked, then " + steps[-1], self.asked)]
        texts += [("said, then " + last.kind, text) for text in self.said]
        texts += [("before", event.text) for event in self.steps[:-1]]
        facts = [f"steps {steps[-length:]}" for length in range(1, ORDER + 1)]
        facts += [f"calls {[*self.calls[-length:]]} {last.kind}" for length in (1, 2)]
        for tool, count in self.times.items():
            facts += [f"called {tool}", f"called {tool} {min(count, 5)} {steps[-1]}"]
        terms = [_hashes(facts) | 1, *(_words(place, _ends(text)) for place, text in texts)]
        return Cues(self.contexts(ordered), np.unique(np.concatenate(terms)), ordered)

    def _steps(self, ordered: bool) -> list[str]:
        """The router's form puts every call last, so a step of it is not the same step of a chat."""
        return [f"{event.kind} {event.tool[:_LONGEST_NAME]}{'' if ordered else '?'}" for event in self.steps]


def weighted(terms: Hashes, vocabulary: Hashes, rarity: Floats) -> tuple[Ints, Floats]:
    """The columns and values of one TF-IDF row of unit length."""
    places, known = places_in(vocabulary, terms)
    columns = places[known]
    return columns, rarity[columns] / (np.linalg.norm(rarity[columns]) or np.float32(1))


def identity(name: str) -> int:
    """A hash wide enough that two actions or contexts never share one."""
    return int.from_bytes(blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)


def _ends(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[: _CHARACTERS // 2]} {text[-_CHARACTERS // 2 :]}"


@lru_cache(maxsize=1024)  # neighbouring steps read the same texts
def _words(place: str, text: str) -> Hashes:
    words, salt = _WORD.findall(text.lower()), crc32(f"{place}: ".encode(errors="surrogatepass"))
    return _hashes({*words, *map(" ".join, pairwise(words))}, salt) & ~np.uint32(1)


def _hashes(terms: Iterable[str], salt: int = 0) -> Hashes:
    return np.array([crc32(term.encode(errors="surrogatepass"), salt) for term in terms], dtype=np.uint32)

"""Whether a state is in English, which is all that the default encoder and the entailment model read."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from nextmove.conversation.states import State
from nextmove.model.cache import Cache
from nextmove.model.questions import Answer, Question, answer_to
from nextmove.model.words import clip, union, without_literals

_LETTER = r"[A-Za-z\u00c0-\u1fff\uac00-\ud7a3]"  # `\w` lacks the vowel signs of Hindi or Thai
_CLOSING = r"[,.;:?!)\"'\u3002\uff0c\uff1f\uff01]"
# Names, codes and paths are the same in any language, so a word stands alone, and only a sentence's first is a capital.
_WORD = re.compile(rf"(?<![^\s(\"'¿¡]){_LETTER}{{2,}}(?={_CLOSING}*(?:\s|$))|[\u3040-\u9fff]+")
_LATEST_REQUESTS, _LONGEST = 4, 1000
_CACHE_BYTES = 1 << 20
# Jargon is in no vocabulary, so the small words around it count for more.
_TELLING = re.compile(r"the|my|your?|is|are|of|to|what|how|please|with|can|it|for|and|this|that|from")
_FOREIGN = re.compile(
    r"de|da|das|dos|na|nas|um|uma|meus?|minhas?|eu|ao|que|qual|quais|quem|quero|onde|para|por|favor|como|com|em|mais|"
    r"el|la|los|las|una?|del|mis?|es|esta|este|con|hola|quiero|necesito|puedes?|"  # Portuguese, and then Spanish
    r"le|les|une|des|du|je|mon|ma|mes|est|et|pour|avec|vous|pas|il|di|che|mio|mia|sono|non|della|vorrei|"
    r"der|ich|ist|und|nicht|ein|eine|einen|mein|meine|meinen|mir|bitte|wie|wo|mit|zu|ik|het|een|mijn|niet|voor|"
    r"jag|jeg|och|og|att|ikke|nie|jest|czy|jak|bir|bu|ve|saya|yang|ini|tidak|apa|ang|ng|ko|kwa|ya"
)
# The share of English below which a text is foreign, and the letters of English that it is credited with. With no sign
# of another language, unknown words are most likely jargon.
_WITH_A_SIGN, _WITHOUT = (0.65, 8), (0.35, 32)
_SURE, _SURE_WITH_A_SIGN, _SURE_CREDIT = 0.7, 0.85, 16
_TRUST = 0.2  # how much is left of an opinion on a text that the encoder cannot read
_WARNING = (
    "The state does not seem to be in English, which is all that this model reads. Use --multilingual, or "
    "`load(multilingual=True)`."
)


def save_english_words(tokens: Iterable[str], file: Path) -> None:
    """The whole words among the tokens of an English tokenizer."""
    words = {word for word in tokens if word.isascii() and word.isalpha()}
    words |= {word[:-cut] for word in words for cut in (1, 2) if len(word) > 6 and word.endswith("ed")}  # "delete"
    file.write_text("\n".join(sorted(words)))


class _Spelling(NamedTuple):
    known: int = 0  # letters that spell English words
    letters: int = 0  # in bytes, as a letter outside ASCII says more, and in Korean or Chinese is a whole syllable
    telling: frozenset[str] = frozenset()
    sign: bool = False  # of another language

    @property
    def is_sure(self) -> bool:
        credit = _SURE_CREDIT * len(self.telling)
        return self.known + credit > (_SURE_WITH_A_SIGN if self.sign else _SURE) * (self.letters + credit)


class English:
    def __init__(self, file: Path) -> None:
        self._words = frozenset(file.read_text().split())
        self._requests = Cache(self._read_all, lambda text, _: 600 + len(text), _CACHE_BYTES)

    def __call__(self, state: State) -> bool:
        """By the share of the letters in the user's latest messages that spell English words."""
        requests = (event.text for event in reversed(state.events) if event.kind == "user")
        known, letters, telling, signs = self._spelling(requests)
        share, credit = _WITH_A_SIGN if signs else _WITHOUT
        credit *= 1 + len(telling)
        return known + credit >= share * (letters + credit)

    def surely(self, requests: Iterable[str]) -> bool:
        """Of the user's messages, the latest first, with no credit for being short.

        A foreign word or two look like jargon, and neither was calibrated. Nor was a turn to another language.
        """
        latest = [*islice(requests, _LATEST_REQUESTS)]
        last = self._spelling(latest[:1])
        return self._spelling(latest).is_sure and (last.is_sure or not last.sign)

    def _spelling(self, requests: Iterable[str]) -> _Spelling:
        read = self._requests.get([clip(text, _LONGEST) for text in islice(requests, _LATEST_REQUESTS)])
        known, letters, telling, signs = zip(_Spelling(), *read, strict=True)
        return _Spelling(sum(known), sum(letters), frozenset(union(telling)), any(signs))

    def _read_all(self, texts: list[str]) -> list[_Spelling]:
        return [*map(self._read, texts)]

    def _read(self, text: str) -> _Spelling:
        found = enumerate(_WORD.findall(without_literals(text)))
        words = [word.lower() for place, word in found if not place or word == word.lower()]
        signs = {word for word in words if _FOREIGN.fullmatch(word) or not word.isascii()}
        known = sum(len(word) for word in words if word not in signs and self._knows(word))
        letters = sum(len(word.encode()) for word in words)
        return _Spelling(known, letters, frozenset(filter(_TELLING.fullmatch, words)), bool(signs))

    def _knows(self, word: str) -> bool:
        return word in self._words or word.removesuffix("s") in self._words


def flattened(shares: Sequence[float]) -> list[float]:
    return [_TRUST * share + (1 - _TRUST) / len(shares) for share in shares]


def humbled(question: Question, answer: Answer) -> Answer:
    """The same ranking, without the confidence."""
    by_option = answer.get("probabilities") or {"true": answer["noul"], "false": 1 - answer["noul"]}
    unsure = answer_to(question, flattened([by_option[option] for option in question.options]))
    return answer | unsure | {"x_calibrated": False, "x_warning": _WARNING}

"""A stand-in for each word and number, which only the holder of the key can work out."""

import hashlib
import hmac
import re
import unicodedata
from functools import lru_cache

LETTERS = re.compile(r"[^\W\d_]+")
_DIGIT = re.compile(r"\d")
_VOWELS, _CONSONANTS = "aeiou", "bdfgklmnprstvz"


def with_other_letters(key: bytes, text: str) -> str:
    """Each word keeps its length and its capitals, and has one stand-in however it is capitalised."""
    return LETTERS.sub(lambda word: _cased(_word(key, word[0].lower()), word[0]), text)


def with_other_digits(key: bytes, text: str) -> str:
    """The digits count as one number, however they are spaced."""
    others = iter(_number(key, "".join(str(unicodedata.digit(digit)) for digit in _DIGIT.findall(text))))
    return _DIGIT.sub(lambda _: next(others), text)


@lru_cache(4096)
def _word(key: bytes, word: str) -> str:
    """Consonants and vowels take turns, so that a tokenizer cuts it as it would a name."""
    stream = hashlib.shake_256(_digest(key, f"word {word}")).digest(len(word))
    choices = (_VOWELS if place % 2 else _CONSONANTS for place in range(len(word)))
    return "".join(letters[byte % len(letters)] for letters, byte in zip(choices, stream, strict=True))


def _cased(word: str, original: str) -> str:
    return "".join(new.upper() if old.isupper() else new for new, old in zip(word, original, strict=False))


@lru_cache(4096)
def _number(key: bytes, digits: str) -> str:
    """Numbers that end alike still do, so a card matches its last four digits. No two get the same stand-in."""
    shifts = (int.from_bytes(_digest(key, f"number {digits[place + 1 :]}")) % 9 + 1 for place in range(len(digits)))
    return "".join(str((int(digit) + shift) % 10) for digit, shift in zip(digits, shifts, strict=True))


def _digest(key: bytes, text: str) -> bytes:
    return hmac.digest(key, text.encode(errors="replace"), "sha256")

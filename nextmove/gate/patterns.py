"""JSON Schema's patterns, which are JavaScript's, matched in bounded time."""

import re
from functools import lru_cache
from math import prod

import regex

_SECONDS = 0.02
_MOST_COPIES = 10_000  # `regex` writes out a counted repeat, and cannot be stopped while it does

_PART = re.compile(r"\\[upP]\{[\w=]+\}|\\k<|\\.|\[(?:\\.|[^\]\\])*\]|[$.]|\{(?!\d+,?\d*\})", re.DOTALL)
_ESCAPE = re.compile(r"\\u\{\w+\}|\\.|\[", re.DOTALL)
_COUNT = re.compile(r"(\)?)\{(\d+)[,}]")
_DIGIT = r"\p{posix_digit}"
# In JavaScript, digits and word characters are ASCII, and `$` does not match before a last newline.
_ALONE = {"$": r"\Z", r"\k<": r"\g<", "[^]": r"[\s\S]", "[]": "(?!)"}
_ALONE |= {".": r"[^\n\r\u2028\u2029]", "{": r"\{"}  # `regex` would read `{e<=1}` as leave to make an error
_ALONE |= {f"\\{letter}": f"(?a:\\{letter})" for letter in "dDwWbB"}
_IN_A_SET = {r"\d": _DIGIT, r"\D": r"\P{posix_digit}", r"\w": f"{_DIGIT}A-Za-z_{_DIGIT}", "[": r"\["}
_IN_A_SET[r"\W"] = r"\P{ascii}\x00-/:-@\[-\^`{-\x7f\P{ascii}"


def matches(pattern: str, text: str) -> bool:
    """Raises if the pattern is broken or too slow, as neither answer would be safe under a `not`."""
    return _compiled(pattern).search(text, timeout=_SECONDS) is not None


@lru_cache(256)
def _compiled(pattern: str) -> regex.Pattern[str]:
    counts = [(group, max(int(count), 1)) for group, count in _COUNT.findall(_ESCAPE.sub("e", pattern))]
    groups = prod(count for group, count in counts if group)
    if groups * (1 + sum(count for group, count in counts if not group)) > _MOST_COPIES:
        raise ValueError("the pattern is too large")
    return regex.compile(_PART.sub(lambda part: _in_python(part[0]), pattern))


def _in_python(part: str) -> str:
    if part.startswith("[") and part not in _ALONE:
        return "[" + _ESCAPE.sub(lambda escape: _IN_A_SET.get(escape[0]) or _code_point(escape[0]), part[1:])
    return _ALONE.get(part) or _code_point(part)


def _code_point(escape: str) -> str:
    return rf"\U{escape[3:-1]:0>8}" if escape.startswith(r"\u{") else escape

"""Personal data that shows by where it stands: under a key, after an introduction, or in answer to a question."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from nextmove.conversation.json_values import unpacked
from nextmove.data.redaction.stand_ins import LETTERS


class Secret(NamedTuple):
    kind: Literal["name", "number", "street"]
    text: str  # a word in lower case, digits alone, or a line of an address


_LONGEST = 120
_PEOPLE = "customer|client|passenger|patient|guest|member|employee|contact|(card|account)?holder|recipient|sender|owner"
_NAME_KEY = re.compile(rf"((({_PEOPLE}|user)?(first|last|middle|full|given|family|sur|nick))|{_PEOPLE}|user)name")
_ID_KEY = re.compile(rf"({_PEOPLE}|user)id")  # many are made of the name
_NUMBER_KEY = re.compile(
    r".*((phone|mobile|fax)(number|no)?|last(four|4)(digits)?|card(number|no)|zip(code)?|post(al)?code)|tel|cv[vc]|ssn"
)
_STREET_KEY = re.compile(r"(home|billing|shipping|delivery|mailing|postal)?(street(address)?|address(line)?)[12]?")
# Keys that say nothing without the key above them.
_QUALIFIED = {(holder, "number"): "cardnumber" for holder in ("card", "cards", "creditcard", "phone", "phones")}
_QUALIFIED |= {(f"{kind}address", f"line{n}"): "address" for kind in ("", "billing", "shipping") for n in (1, 2)}
_PARTY = re.compile(r"(billing|shipping|delivery)(details|address|info)?")
_PERSONAL_KEY = re.compile(r".*(email|phone).*|dob|(dateof)?birth(date|day)?|age|gender")
_FIELD = re.compile(r"""(?<![\w ])[ ]{0,40}["']?([A-Za-z][\w ]{1,30})["']? ?[:=] ?["']?([^\n"',{}\[\]]{1,120})""")

_CAPITALISED = r"(?![a-z])[^\W\d_](?![A-Z]\b)[^\W\d_]{1,30}(?:['\u2019-][^\W\d_]{2,30})?"
_NAME = rf"{_CAPITALISED}(?: (?:[A-Z]\. )?{_CAPITALISED}){{0,2}}"
_INTRODUCED = re.compile(
    rf"\b(?:(?i:(?:my|first|last|full|sur|his|her) ?name(?: is|['\u2019]s|[:,])?|named|I am|I['\u2019]m"
    rf"|this is|call me)|M(?:r|rs|s|x)\.?|Dr\.) [*\"]{{0,2}}({_NAME})"
    r"|\b(?i:my name is) ((?!and\b|not\b|on\b|in\b)[a-z]{2,30}(?: (?!and\b|but\b)[a-z]{2,30})?)"
)
_FULL_NAME = re.compile(rf"\b{_CAPITALISED}(?: {_CAPITALISED}){{1,2}}")
_HANDLE = re.compile(r"\b[a-z]{2,30}[._][a-z]{2,30}(?=[._]?\d)")
_NUMBER = r"\+?\d(?:[ ()-]{0,2}\d){3,18}"
_CUED_NUMBER = re.compile(
    rf"(?:\b(?:end(?:s|ing) (?:in|with)|last (?:four|4)(?: digits)?|(?:card|phone|mobile|cell)(?: number)?|call me"
    r"|(?:card|visa|amex) ending|mastercard ending"
    rf"|zip(?: ?code)?|post(?:al)? ?code|ssn|cvv)\b(?: (?:is|are|at|on))?[ :#*]{{1,6}}|[*•x]{{4}}[ -]?)({_NUMBER})",
    re.IGNORECASE,
)
_STATE_ZIP = re.compile(r", [A-Z]{2},? (\d{5})\b")
_ASKS_NAME = re.compile(r"\b(?:your|full|first|last) name\b", re.IGNORECASE)
_ASKS_HANDLE = re.compile(r"\b(?:user[ _]?(?:id|name)|login)\b", re.IGNORECASE)
_ASKS_NUMBER = re.compile(r"\b(?:zip|post(?:al)? ?code|phone number|last (?:four|4))\b", re.IGNORECASE)
_BARE_NUMBER = re.compile(rf"(?<![\w#$.-]){_NUMBER}(?!\w|[.-]\d)")


@lru_cache(4096)
def secrets_in(text: str) -> frozenset[Secret]:
    """In any text, be it JSON or not."""
    value = unpacked(text)
    found = {secret for key, each, beside in _fields(value) for secret in _under(key, each, beside)}
    for pattern in (_CUED_NUMBER, _STATE_ZIP):
        found.update(secret for number in pattern.findall(text) for secret in _number(number))
    return frozenset(found)


@lru_cache(4096)
def secrets_said(text: str, question: str) -> frozenset[Secret]:
    """In a user's message, which follows this reply."""
    text = " ".join(text.split())  # some keyboards and LLMs put other spaces within a name
    names = ["".join(groups) for groups in _INTRODUCED.findall(text)]
    names += _FULL_NAME.findall(text) if _ASKS_NAME.search(question) else ()
    names += _HANDLE.findall(text) if _ASKS_HANDLE.search(f"{question} {text}") else ()
    numbers = _BARE_NUMBER.findall(text) if _ASKS_NUMBER.search(question) else ()
    return frozenset([*_names(" ".join(names)), *(secret for number in numbers for secret in _number(number))])


def secrets_returned(tool: str, result: str) -> frozenset[Secret]:
    """A tool such as `find_user_id` gives a bare value, for which its name stands as the key."""
    key = _ID_KEY.search(re.sub(r"[\W_]", "", tool[:_LONGEST]).lower())
    return frozenset(_under(key[0], result, is_person=False) if key else ())


def _fields(value: Any) -> Iterator[tuple[str, Any, bool]]:
    """Each key with a value under it, and whether other keys beside it are a person's."""
    waiting = [("", value)]
    while waiting:
        key, item = waiting.pop()
        if isinstance(item, list):
            waiting += [(key, each) for each in item]
        elif isinstance(item, str) and (inner := unpacked(item)) is not item:
            waiting.append((key, inner))
        elif isinstance(item, dict | str):
            pairs = item.items() if isinstance(item, dict) else _FIELD.findall(item)  # such as YAML, or Python's repr
            fields = [(re.sub(r"[\W_]", "", name).lower(), each) for name, each in pairs]
            is_person = bool(re.fullmatch(rf"({_PEOPLE}|user)s?", key)) or any(
                _PERSONAL_KEY.fullmatch(name[:_LONGEST]) for name, _ in fields
            )
            is_person |= bool(_PARTY.fullmatch(key)) and any(_STREET_KEY.fullmatch(name) for name, _ in fields)
            for name, each in fields:
                yield _QUALIFIED.get((key, name), name), each, is_person
            waiting += fields if isinstance(item, dict) else ()


def _under(key: str, value: Any, is_person: bool) -> Iterator[Secret]:
    if not isinstance(value, str | int) or max(len(text := str(value).strip()), len(key)) > _LONGEST:
        return
    if _NAME_KEY.fullmatch(key) or (key == "name" and is_person):
        yield from _names(text.partition("@")[0])
    elif _ID_KEY.fullmatch(key):
        yield from _names(" ".join(_HANDLE.findall(text)))
    elif _NUMBER_KEY.fullmatch(key):
        yield from _number(text, shortest=3 if key.startswith("cv") else 4)
    elif _STREET_KEY.fullmatch(key) and " " in text and "@" not in text:
        yield Secret("street", text.partition(",")[0] if " " in text.partition(",")[0] else text)


def _names(text: str) -> Iterator[Secret]:
    return (Secret("name", word.lower()) for word in LETTERS.findall(text) if len(word) > 1)


def _number(text: str, shortest: int = 4) -> Iterator[Secret]:
    if shortest <= len(digits := re.sub(r"\D", "", text)) <= 19:
        yield Secret("number", digits)

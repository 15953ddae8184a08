"""Personal data that shows by its shape alone. Every repeat is bounded, so that matching takes linear time."""

import re
from urllib.parse import quote, unquote

from nextmove.data.redaction.stand_ins import LETTERS, with_other_digits, with_other_letters

_WAYS = (
    "Street|St|Avenue|Ave|Road|Rd|Drive|Dr|Lane|Ln|Boulevard|Blvd|Court|Ct|Way|Place|Pl|Terrace|Circle|Parkway|Pkwy"
    "|Highway|Hwy|Square|Trail|Crescent|Close"
)
_KEPT = frozenset(f"{_WAYS}|Suite|Ste|Apt|Apartment|Unit|Flat|Floor|Box|PO".lower().split("|"))
_SHAPES = {
    "mail": r"(?<![\w.+%-])[\w.+%-]{1,64}@(?:[\w-]{1,63}\.){1,8}(?=[^\W\d_]{2})",
    "quoted": r"(?<![\w.+%-])(?:[\w.+-]|%2[Bb]){1,64}%40(?:[\w-]{1,63}\.){1,8}(?=[^\W\d_]{2})",  # the same, in a URL
    "iban": r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b",
    "street": (
        rf"\b\d{{1,6}}[A-Za-z]?,? (?:(?:[A-Z][\w'-]{{0,30}}\.?|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}"
        rf"(?:{_WAYS}|{_WAYS.upper()})\b"
        r"|\b\d{1,6}[a-z]? (?:[a-z]{2,20} ){1,2}(?:(?:street|avenue|boulevard)\b|(?:st|ave|blvd|rd)(?=,|$))"
        r"|\b(?:[A-Z]{1,2}\d[A-Z\d]? \d(?![GMT]B)[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)\b"  # British and Canadian postcodes
        r"|\b(?:Suite|Ste|Apt|Apartment|Flat|P\.?O\.? Box)\.? #?\d{1,6}[A-Za-z]?\b"
        r"|\b[A-ZÄÖÜ][\w-]{1,30}(?:straße|strasse|str\.|weg|platz|gasse|allee|straat) \d{1,4}[a-z]?\b"
        r"|\b(?:\d{1,4},? )?(?:[Rr]ue|Rua|Calle|Avenida) (?:(?:d[aeou]s?|del|la) ){0,2}"
        r"[A-Z][\w'-]{1,30}(?: [A-Z][\w'-]{1,30}){0,2}(?:,? \d{1,5}\b)?"
    ),
    "card": r"(?<![\w.-])(?:(?:\d{4}[ .-]){3}\d{1,7}|\d{4}[ -]\d{6}[ -]\d{4,5})(?![\w-])",
    "checked": r"(?<![\w.-])[2-6]\d{13,18}(?!\w|\.\d)",
    "phone": (
        r"(?<![\w+.:/-])(?:\+[1-9](?:[ .()-]{0,2}\d){7,14}"
        r"|(?:1[ .-])?(?:\(\d{2,4}\) ?\d{3,5}[ .-]?|\d{3}[ .-]\d{3}[ .-])\d{4}"
        r"|0[1-9]\d{1,3}[ /-]\d{3,4}[ -]?\d{3,4}|0[1-9](?:[ .]\d\d){4}|\d{3}-\d\d-\d{4})(?!\w|[.-]\d)"
    ),
}
SHAPED = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _SHAPES.items()))


def replaced(key: bytes, found: re.Match[str]) -> str:
    text = found[0]
    if found.lastgroup == "mail":
        return with_other_digits(key, with_other_letters(key, text))
    if found.lastgroup == "quoted":
        return quote(with_other_digits(key, with_other_letters(key, unquote(text))))
    if found.lastgroup == "iban":
        return with_other_digits(key, text) if _passes_mod_97(text.replace(" ", "")) else text
    if found.lastgroup == "street":
        return other_street(key, text)
    return with_other_digits(key, text) if found.lastgroup != "checked" or _passes_luhn(text) else text


def other_street(key: bytes, text: str) -> str:
    """Words such as `Street` stay, so that it still reads as an address."""
    text = LETTERS.sub(lambda word: word[0] if word[0].lower() in _KEPT else with_other_letters(key, word[0]), text)
    return re.sub(r"\d{1,32}", lambda number: with_other_digits(key, number[0]), text)


def _passes_luhn(digits: str) -> bool:
    """A card's check digit, which tells it from most other long numbers."""
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(value, 10)) for value in weighted) % 10 == 0


def _passes_mod_97(iban: str) -> bool:
    return int("".join(str(int(sign, 36)) for sign in iban[4:] + iban[:4])) % 97 == 1

"""Made-up values that suit a field's name."""

import re
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits

from nextmove.model.words import spoken

_FIRST = "Ana Bruno Chen Dara Elif Farid Greta Hugo Imani Joao Kenji Lena Mateo Noor Olga Priya Rui Sofia Tariq Wen"
_LAST = "Almeida Becker Costa Diallo Evans Fischer Gupta Haddad Ito Jensen Kim Lopez Moreau Novak Okafor Park Rossi"
_CITIES = "Austin Berlin Busan Cairo Denver Dublin Lagos Lima Lisbon Lyon Madrid Osaka Perth Porto Recife Toronto"
_STREETS = "Alder Birch Canal Dover Elm Garnet Harbor Juniper Linden Mill Orchard Quarry"
_WORDS = "amber atlas basic cedar delta ember falcon harbor indigo juniper lumen meadow nova orbit prime quartz summit"
_PROSE = (
    "See the attached notes for the details.",
    "Nothing unusual was recorded this period.",
    "Reviewed last week; two points remain open.",
    "Mostly in line with the previous figures.",
    "A short overview, with three main items.",
    "Updated recently and awaiting a second look.",
)
_KINDS = {  # by a field's last word
    "id": "id ids number no code ref reference key token sku serial sha hash uuid",
    "money": "amount price balance cost fee total salary budget premium rent limit value revenue",
    "count": "count quantity days nights guests hours seats replicas months size age points rows",
    "share": "rate score rating ratio percent percentage level",
    "person": "person owner assignee manager doctor author teacher driver contact recipient technician",
    "date": "date day deadline birthday due at",
    "city": "city location origin destination region",
    "prose": "text body content message description summary note notes comment details report result info information",
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words.split()}


def made_up(field: str, rng: Random) -> str | int | float:
    *rest, last = spoken(field).lower().split() or [""]
    is_person = last == "name" and (not rest or rest[-1] == "full" or _KIND_OF.get(rest[-1]) == "person")
    match "person" if is_person else _KIND_OF.get(last, last):
        case "id":
            return _identifier(rest[0] if rest else "id", rng)
        case "money":
            return rng.choice((rng.randrange(20, 900, 5), round(rng.uniform(10, 2000), 2)))
        case "count":
            return rng.randint(2, 14)
        case "share":
            return round(rng.uniform(0.1, 9.9), 1)
        case "person":
            return f"{_any(_FIRST, rng)} {_any(_LAST, rng)}"
        case "date":
            year = rng.randint(1960, 2004) if "birth" in rest else 2025
            return f"{year}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
        case "time":
            return f"{rng.randint(8, 18):02}:{rng.choice(('00', '15', '30', '45'))}"
        case "city":
            return _any(_CITIES, rng)
        case "prose":
            return rng.choice(_PROSE)
        case "email":
            return f"{_any(_FIRST, rng)}.{_any(_LAST, rng)}@example.{_any('com org net', rng)}".lower()
        case "username":
            return f"{_any(_LAST, rng).lower()}{rng.randint(1, 99)}"
        case "phone":
            return f"{rng.randint(201, 989)}-555-{rng.randint(100, 199):04}"
        case "postcode" | "zip" | "pin":
            return str(rng.randint(10000, 99999))
        case "address":
            return (
                f"{rng.randint(2, 980)} {_any(_STREETS, rng)} {_any('Street Road Avenue', rng)}, {_any(_CITIES, rng)}"
            )
        case "url" | "link":
            return f"https://example.com/{_any(_WORDS, rng)}/{rng.randint(100, 9999)}"
        case "status" | "state":
            return _any("active ok ready open confirmed", rng)
    return f"{_any(_WORDS, rng)} {_any(_WORDS, rng)}".title()


def _identifier(thing: str, rng: Random) -> str:
    """One kind of thing keeps one shape of identifier."""
    letters = re.sub("[^a-z]", "", thing) or "id"
    shapes = (
        f"{letters[:3].upper()}-{rng.randint(1000, 99999)}",
        f"{letters}_{rng.randint(1000, 9999999)}",
        f"{letters[0].upper()}{rng.randint(10000, 9999999)}",
        str(rng.randint(100000, 999999999)),
        rng.choice(digits) + "".join(rng.choices(ascii_lowercase[:6] + digits, k=9)),
        "".join(rng.choices(ascii_uppercase, k=3) + rng.choices(digits, k=3)),
    )
    return shapes[sum(letters.encode()) % len(shapes)]


def _any(words: str, rng: Random) -> str:
    return rng.choice(words.split())

"""The kinds of literal value that a parameter takes, and that a result holds."""

import re
from collections.abc import Mapping
from typing import Any

from nextmove.model.words import PATTERNS

_PARAMETERS = {"date": "date|day", "time": "time(?! ?zone)|hour", "email": "e?mail|recipient|^to$"}


def kinds_in(result: str) -> frozenset[str]:
    """Those that a parameter can be seen to take."""
    return frozenset(kind for kind in ("number", *_PARAMETERS) if re.search(PATTERNS[kind], result))


def kind_taken(words: str, schema: Any) -> str | None:
    """The kind of literal that a parameter takes, where its name or its schema shows that."""
    schema = schema if isinstance(schema, Mapping) else {}
    if schema.get("type") in ("integer", "number"):
        return "number"
    about = f"{words} {schema.get('format', '')}".lower().strip()
    return next((kind for kind, names in _PARAMETERS.items() if re.search(rf"\b(?:{names})\b", about)), None)

"""What generation 2 takes from structure, where generation 1 has lists of words."""

from collections.abc import Mapping
from typing import Any

from nextmove.model.handmade.lexicon import Lexicon
from nextmove.model.words import KINDS, spoken, stems

_FAILURE_MARK = "error"  # MCP's and JSON-RPC's flag, which the dialects write before a result that carries it


def _is_marked_failed(result: str) -> bool:
    """A failure that is only told in words is for the learned terms and the reader."""
    return result[:16].lstrip("{\"' \n").lower().startswith((f"{_FAILURE_MARK}:", f'{_FAILURE_MARK}":"'))


def _thing_named(parameter: str) -> list[str]:
    """A name of several words is some part of a thing: of an order, for `order_id` and `order_no`."""
    return stems(spoken(parameter))[-2:-1]


def _kind_declared(_: str, schema: Any) -> str | None:
    if not isinstance(schema, Mapping):
        return None
    if schema.get("type") in ("integer", "number"):
        return "number"
    declared = str(schema.get("format")).partition("-")[0]  # JSON Schema's date, date-time, time and email
    return declared if declared in KINDS else None


STRUCTURAL = Lexicon(_is_marked_failed, _thing_named, _kind_declared, tool_kinds={})

"""Generation 1's judgments of wording. Stored weights depend on these lists, so they never change."""

import re

from nextmove.conversation.failures import has_failed
from nextmove.model.handmade.columns import TOOL_KINDS
from nextmove.model.handmade.kinds import kind_taken
from nextmove.model.handmade.lexicon import Lexicon
from nextmove.model.words import spoken, stems

_HANDLE = re.compile(r"(.*?) ?\b(?:ids?|uuid|ref|reference|key|token)")
# What a tool that training never saw may be. Its name lies near one of these.
_KINDS = ("get details", "search, find", "list all", "create, add", "update, modify", "delete, cancel", "send")


def _handle(parameter: str) -> list[str]:
    match = _HANDLE.fullmatch(spoken(parameter).lower())
    return stems(match[1])[-1:] if match else []


HANDMADE = Lexicon(has_failed, _handle, kind_taken, dict(zip(TOOL_KINDS, _KINDS, strict=True)))

"""Taking a value out of a request, so that what is left still reads as a sentence."""

import re

from nextmove.model.words import spoken

_OPENERS = "with|using|for|of|by|at|in|on|to|from|about|and|under|named|called|titled"
_LABELS = ("id", "code", "number", "name", "named", "called", "titled", "identified", "by", "located", "at")
_FOLLOWS = r"""(?=[.?!](?:\s|$)|$|,? (?:and )?then\b| (?:with|using|for|in|on|at|to|from|between)\b)"""
_SHORTEST = 3  # words left before the cut, in its sentence


def without_value(request: str, parameter: str, value: str) -> str | None:
    """The request less the phrase that gives the value, such as `with the ID "87"`. None if there is no clean cut."""
    if not value or request.lower().count(value.lower()) != 1:
        return None
    label = "|".join(map(re.escape, (*spoken(parameter).split(), *_LABELS)))
    lead = (
        rf",? (?:located |identified )?(?P<opener>{_OPENERS}) (?:(?:the|an?|my) )?(?:(?:{label}):? ){{0,3}}(?:of |as )?"
    )
    found = re.search(rf"""{lead}["'$]?{re.escape(value)}["']?{_FOLLOWS}""", request, re.IGNORECASE)
    if not found:
        return None
    before, after = request[: found.start()], request[found.end() :]
    sentence = re.split(r"[.?!] ", before)[-1]
    opener = found["opener"].lower()
    half_a_pair = (opener == "from" and after.startswith(" to ")) or (opener == "and" and " between " in sentence)
    return None if half_a_pair or len(sentence.split()) < _SHORTEST else before + after

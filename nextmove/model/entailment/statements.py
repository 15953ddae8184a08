"""Questions in English as the plain statements that an entailment model was trained on."""

import re

_AUXILIARY = "is|are|was|were|has|have|had|do|does|did|can|could|will|would|should|must|may|might"
_DETERMINER = "the|this|that|these|those|a|an|any|my|our|your|his|her|their|its"
_PRONOUN = "i|you|he|she|it|we|they|there|anyone|someone|anything|something|everything"
# Without a parser, a subject is a determiner and one word, and a second where that is a common head of a compound.
_HEAD = "agent|message|ticket|team|number|text|status|account|card"
_SUBJECT = rf"(?:{_PRONOUN})|(?:{_DETERMINER}) [\w-]+(?:'s [\w-]+)?(?: (?:{_HEAD})(?= \S))?(?= \S)|[\w-]+"
_POLAR = re.compile(rf"({_AUXILIARY})( not)? ({_SUBJECT}) (.+)", re.IGNORECASE)
_THIS_A = re.compile(r"(is|was)() (this|that) ((?:an?|the|about|from|in|too|not) .+)", re.IGNORECASE)
_DEGREE = re.compile(r"how (\w+) (is|are|was|were) (.+?)((?: to .+)?)", re.IGNORECASE)
_PROPERTY = re.compile(r"(?:what is|what's|rate|score|assess|estimate|classify) (the .+)", re.IGNORECASE)
_PREAMBLE = re.compile(
    r"^(?:(?:please )?(?:decide|determine|check|say|tell|answer|indicate|judge) (?:whether|if)|whether|"
    r"(?:is it|it is) (?:true|the case) that|(?:true|yes) (?:if|when)|true or false:) ",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r"(?<=[.?!])\s+|\n")
_NOT = re.compile(
    rf"\b({_AUXILIARY}) (?:not|never)\b(?! only)|\b(?:it is )?(?:false|not true|not the case) that ", re.I
)
# A negation after one of these belongs to an inner clause, and one beside these does not turn the whole statement.
_INNER = re.compile(r"\b(?:that|who|which|because|if|when|says?|said|\w+s (?:they|it|he|she))\b|[\"“]", re.IGNORECASE)
_COMPOUND = re.compile(r"\b(?:and|or|but|nor|unless)\b|[;.] ", re.IGNORECASE)
_EMPHATIC = re.compile(r"(?<= )(?:do (want|need|have)\b|does (?!(?:not|the|an?|it|this|that)\b)([a-z]+))")
_SPEAKER = re.compile(r"the (customer|user|client|patient|caller|writer|author|sender|reviewer|guest)\b", re.I)
_NEGATION = re.compile(r"\b(?:not|never|dont|instead|rather than|no (?:need|longer))\b|\bdon\Wt\b", re.IGNORECASE)
_CONTRACTIONS = {"can't": "can not", "cannot": "can not", "won't": "will not"}
MAX_STATEMENT = 400


def statement(text: str) -> str:
    """`The customer is angry.` for `Is the customer angry? Mind the tone.`"""
    asked = _PREAMBLE.sub("", point(text))
    if text.count("?") and (polar := _THIS_A.fullmatch(asked) or _POLAR.fullmatch(asked)):
        verb, negation, subject, rest = polar.groups("")
        asked = f"{subject} {verb.lower()}{negation} {rest}"
    return _sentence(asked)


def affirmed(claim: str) -> tuple[str, bool]:
    """The statement without the negation of its main verb, and whether it had one."""
    found = _NOT.search(claim)
    if not found or _INNER.search(claim, 1, found.start()) or _COMPOUND.search(claim):
        return claim, False
    rest = claim[found.end() :].removesuffix(" yet.")
    return _sentence(f"{claim[: found.start()]}{found[1] or ''}{rest}"), True


def has_negation(text: str) -> bool:
    return bool(_NEGATION.search(text))


def answered(instructions: str, answer: str) -> str:
    """The statement that an option or a level makes in reply to the instructions."""
    asked, answer = point(instructions), " ".join(answer.split())[:MAX_STATEMENT].rstrip(".")
    if len(answer.split()) > 3:
        return _sentence(answer)
    if degree := _DEGREE.fullmatch(asked):
        _, verb, subject, rest = degree.groups()
        return _sentence(f"{subject} {verb} {answer.lower()}{rest}")
    if named := _PROPERTY.fullmatch(asked):
        return _sentence(f"{named[1]} is {answer.lower()}")
    return _sentence(answer)


def extreme(instructions: str) -> str:
    """The top of a scale whose levels say nothing: `The reply is polite.` for `How polite is the reply?`"""
    asked = point(instructions)
    if degree := _DEGREE.fullmatch(asked):
        quality, verb, subject, rest = degree.groups()
        return _sentence(f"{subject} {verb} {quality}{rest}")
    if named := _PROPERTY.fullmatch(asked):
        return _sentence(f"{named[1]} is high")
    return statement(instructions)


def point(text: str) -> str:
    """The first question in the text, or else all of it, without contractions or a closing mark."""
    sentences = [each.strip() for each in _SENTENCE.split(text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))]
    asked = " ".join(next((each for each in sentences if each.endswith("?")), " ".join(sentences)).split())
    spelled = re.sub(r"\b(?:can't|cannot|won't)\b|n't\b", lambda m: _CONTRACTIONS.get(m[0], " not"), asked)
    return spelled[:MAX_STATEMENT].rstrip("?.!: ")


def framed(passage: str, claim: str) -> str:
    """A speaker's own words as a report of them, without which "I" and "the customer" are two people."""
    speaker = _SPEAKER.match(claim)
    return f'The {speaker[1].lower() if speaker else "message"} says: "{passage}"'


def _sentence(text: str) -> str:
    text = _EMPHATIC.sub(lambda found: found[1] or _third_person(found[2]), text)
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _third_person(verb: str) -> str:
    if verb == "have":
        return "has"
    return re.sub(r"(?<=[^aeiou])y$", "ie", verb) + ("es" if verb.endswith(("s", "sh", "ch", "x", "o")) else "s")

"""Backticked paths, such as `ticket.messages[0].text`, by which a question points into the state."""

import re
from typing import Any

from nextmove.model.questions import Question
from nextmove.model.words import spoken

_QUOTED = re.compile(r"`([^`\n]{1,200})`")
_STEP = re.compile(r"""\[\s*["']([^"']*)["']\s*\]|\[\s*(-?\d+)\s*\]|([^.\[\]]+)""")
_ROOTS = ("state", "$")
_MISSING = object()


def quoted(question: Question) -> list[str]:
    """All that stands in backticks, in an order that the options' order does not change."""
    in_options = {path for text in question.options.values() for path in _QUOTED.findall(text)}
    return list(dict.fromkeys([*_QUOTED.findall(question.instructions), *sorted(in_options)]))


def selected(source: Any, question: Question) -> dict[str, Any]:
    """The parts of the state that the question points to, by path."""
    found = {path: _follow(source, _steps(path)) for path in quoted(question)}
    return {path: value for path, value in found.items() if value is not _MISSING}


def name_of(path: str) -> str:
    """The last key, as words."""
    return spoken(next((step for step in reversed(_steps(path)) if not step.lstrip("-").isdecimal()), "item"))


def in_words(text: str, paths: dict[str, Any]) -> str:
    """With "the text" for each of these paths, and anything else in backticks as plain words."""
    said = _QUOTED.sub(lambda match: f"the {name_of(match[1])}" if match[1] in paths else spoken(match[1]), text)
    return re.sub(r"\b([Tt]he) the\b", r"\1", said)


def _steps(path: str) -> list[str]:
    return ["".join(groups) for groups in _STEP.findall(path.strip())]


def _follow(source: Any, steps: list[str]) -> Any:
    value = source if steps else _MISSING
    for depth, step in enumerate(steps):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.removeprefix("-").isdecimal() and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        elif depth or step not in _ROOTS or len(steps) == 1:
            return _MISSING
    return value

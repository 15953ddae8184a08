"""What users and agents say in any domain, in each language."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any

from nextmove.conversation.failures import scalars
from nextmove.model.words import spoken

_MOST_FACTS = 4


@cache
def phrases() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))


class Voice:
    def __init__(self, language: str, rng: Random) -> None:
        self._phrases, self._rng = phrases()[language], rng

    def say(self, kind: str, **parts: str) -> str:
        return str(self._rng.choice(self._phrases[kind])).format(**parts)

    def ask(self, fields: Sequence[str], kind: str = "ask") -> str:
        return self.say(kind, what=self._phrases["and"].join(map(self._label, fields)))

    def supply(self, values: Mapping[str, Any]) -> str:
        parts = [self.say("value", what=self._label(field), value=str(value)) for field, value in values.items()]
        return self.say("supply", values=self._phrases["and"].join(parts))

    def facts(self, fields: Mapping[str, Any]) -> str:
        pairs = [(self._label(key), ", ".join([*scalars(value)][::-1])[:160]) for key, value in fields.items()]
        form = self._rng.choice(("{} {}", "{}: {}", "**{}**: {}"))
        return self._rng.choice(("; ", ", ", "\n- ")).join(form.format(*pair) for pair in pairs[:_MOST_FACTS])

    def small_talk(self) -> tuple[str, str]:
        """Something that needs no tool, and its answer."""
        said, answer = self._rng.choice(self._phrases["small_talk"])
        return said, answer

    def _label(self, field: str) -> str:
        words = spoken(field).lower()
        return str(self._phrases.get("labels", {}).get(words.rpartition(" ")[2], words))

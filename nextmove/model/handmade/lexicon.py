"""The few judgments of wording that the structural facts rest on. Each generation brings its own."""

from collections.abc import Callable, Mapping, Set
from typing import Any, NamedTuple, Protocol

from nextmove.model.arrays import Floats
from nextmove.model.handmade.columns import Facts
from nextmove.model.handmade.history import History

LOCATOR = "locator"  # a kind of value: a URL or a file's name


class Lexicon(NamedTuple):
    has_failed: Callable[[str], bool]  # of a result
    handle: Callable[[str], list[str]]  # the thing, if any, that a parameter identifies
    kind_taken: Callable[[str, Any], str | None]  # the kind of literal, from a parameter's words and its schema
    tool_kinds: Mapping[str, str]  # by column, a phrase that a tool's name may lie near


class Sort(NamedTuple):
    """What a parameter takes."""

    thing: frozenset[str]  # the words of its name, without "id" and its like
    is_handle: bool
    is_free: bool  # the agent can write its value itself
    kind: str | None  # of literal


class Judgments(Protocol):
    """Those that only a base model's facts need."""

    def telling(self, words: Set[str]) -> Set[str]:
        """Without the words that any text has."""

    def reads(self, tool: str) -> bool:
        """By its name, as a request carries no `readOnlyHint`."""

    def sort(self, parameter: str, schema: Mapping[str, Any]) -> Sort: ...

    def tone(self, history: History, request: Floats) -> Facts:
        """Whether the system prompt is "careful" of consent, the agent "said confirm", and the user "agreed"."""

    def spoken(self, history: History) -> tuple[set[str], int]:
        """The kinds of value that the user gave in a spelling that is no literal, and how many numbers."""

    def nearness(self, parameters: Floats, tokens: Floats) -> Floats:
        """For each parameter's vector, how far some token of a request looks like its value."""

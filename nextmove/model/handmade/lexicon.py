"""The few judgments of wording that the structural facts rest on. Each generation brings its own."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Lexicon(NamedTuple):
    has_failed: Callable[[str], bool]  # of a result
    handle: Callable[[str], list[str]]  # the thing, if any, that a parameter identifies
    kind_taken: Callable[[str, Any], str | None]  # the kind of literal, from a parameter's words and its schema
    tool_kinds: Mapping[str, str]  # by column, a phrase that a tool's name may lie near

"""Decide whether a question is one of the two that the scorer was trained for, and what its options stand for."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from safetensors.numpy import load_file

from nextmove.conversation.events import REPLY, Tool
from nextmove.model.cache import Cache
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.folder import INTENTS, ROLES, Manifest
from nextmove.model.questions import MAX_OPTIONS, Question
from nextmove.model.routing.intent import Intents, Repetition
from nextmove.model.routing.roles import ANY_TOOL, TOOL, Roles
from nextmove.model.scorer import REPLIES, Option, describe

_SIGNS = {"done": 1, "not_done": -1, "other": 0}
_CACHE_BYTES = 4 << 20
_OF_AN_AGENT = re.compile(r"\b(?:agent|assistant|tool|function)s?\b", re.IGNORECASE)

_Options = tuple[Option, ...]
_Key = tuple[str, str, _Options, _Options]


class Purpose(NamedTuple):
    """The next action among `options`, or without them whether the task is done."""

    options: _Options = ()  # in the question's order, with replying under the name that the scorer knows
    sign: int = 1  # -1 where the statement is that work remains
    calibrated: bool = True
    # The base model's role for each option of the question. `options` is then replying, those tools, and any others.
    roles: tuple[str, ...] = ()
    pooled: bool = False  # the state's tools are scored, though the question does not offer each

    @property
    def replies(self) -> tuple[str, ...]:
        """The kinds of reply that the question offers."""
        return tuple(kind for kind in REPLIES if kind in self.roles) if self.roles else REPLIES


class Purposes:
    """A base model reads the roles of options, so any catalog will do for it."""

    def __init__(self, folder: Path, manifest: Manifest, encoder: Encoder) -> None:
        self._intents = Intents(load_file(folder / INTENTS), encoder.embed)
        self._roles = Roles(load_file(folder / ROLES), encoder.embed) if manifest.is_base else None
        self._known = {tool.name for tool in manifest.tools}
        self._cache = Cache(self._recognise, _size, _CACHE_BYTES)

    def of(self, question: Question, listed: Sequence[Tool] = ()) -> Purpose | None:
        """`listed` are the tools that the state lists."""
        matter = self._roles and question.type == "choice"
        tools = tuple((tool.name, tool.description) for tool in listed[:MAX_OPTIONS]) if matter else ()
        return self._cache.get([(question.type, question.instructions, tuple(question.options.items()), tools)])[0]

    def repetition(self, question: Question) -> Repetition | None:
        if question.type != "noul":
            return None
        return self._intents.repetition(question.instructions or question.options["true"])

    def _recognise(self, keys: list[_Key]) -> list[Purpose | None]:
        return [self._purpose(*key) for key in keys]

    def _purpose(self, kind: str, instructions: str, options: _Options, listed: _Options) -> Purpose | None:
        if kind != "choice":
            return self._done(instructions, options) if kind == "noul" else None
        # The agent's own actions as options are evidence too, so they need less from the wording, or none.
        own = not dict(options).keys().isdisjoint({REPLY, *self._known, *dict(listed)})
        chance = self._intents.asks_next_action(instructions) if instructions.strip() else float(own)
        if self._roles and chance > (0.2 if own or listed else 0.5):
            # A game or a help desk has a next move too, and the temperature was fitted on agents.
            agents = bool(own or listed or _OF_AN_AGENT.search(instructions))
            return _among_any(options, listed, self._roles, sure=own or chance > 0.5, agents=agents)
        return self._among_known(options) if chance > (0.2 if own else 0.5) else None

    def _among_known(self, options: _Options) -> Purpose | None:
        known, reply = sum(name in self._known for name, _ in options), self._reply_among(options)
        if reply is None and not known:
            return None
        # The temperature says little about another agent's catalog, even one that shares a name or two with ours.
        familiar = known >= max(1, min(3, len(self._known), len(options) // 2))
        return Purpose(tuple((REPLY, "") if option[0] == reply else option for option in options), calibrated=familiar)

    def _reply_among(self, options: _Options) -> str | None:
        """At most one option is taken for replying, so that a tool such as `reply_to_email` cannot share its score."""
        if REPLY in dict(options):
            return REPLY
        unknown = [Tool(*option) for option in options if option[0] not in self._known]
        chances = [(self._intents.means_reply(describe(tool).text), tool.name) for tool in unknown]
        chance, name = max(chances, default=(0, ""))
        return name if chance > 0.5 else None

    def _done(self, instructions: str, options: _Options) -> Purpose | None:
        """Described sides say what yes and no mean, so they outrank the instructions. A bare "Yes" says nothing."""
        described = [(side, text) for side, text in options if len(text.split()) > 1 or (text and not instructions)]
        votes = [self._sign(text) * (1 if side == "true" else -1) for side, text in described]
        stated = self._sign(instructions) if instructions.strip() else 0
        if votes and abs(sum(votes)) == len(votes):
            return Purpose(sign=votes[0])
        supported = not votes or stated in votes
        return Purpose(sign=stated) if stated and supported else None

    def _sign(self, statement: str) -> int:
        return _SIGNS[self._intents.completion(statement)]


def _among_any(options: _Options, listed: _Options, reader: Roles, sure: bool, agents: bool) -> Purpose | None:
    certain = dict.fromkeys(dict(listed), TOOL) | {REPLY: "answer"}
    unknown = sorted(option for option in options if option[0] not in certain)  # so that their order cannot matter
    read = dict(zip(dict(unknown), reader.of([describe(Tool(*option)).text for option in unknown]), strict=True))
    unoffered = tuple(option for option in listed if option[0] not in dict(options))
    # Without tools to choose among, "call" is some tool's own name. So is a second way to say "reply".
    void = {ANY_TOOL: not unoffered, "answer": REPLY in dict(options)}
    roles = tuple(certain.get(name) or (TOOL if void.get(read[name]) else read[name]) for name, _ in options)
    if not (sure or ANY_TOOL in roles):
        return None
    tools = tuple(option for option, role in zip(options, roles, strict=True) if role == TOOL)
    # Whether to ask or to give up depends on the tools, even where none is offered.
    pooled = ANY_TOOL in roles or bool(unoffered and not tools and len(options) > 1)
    unseen = not listed and [read.get(name) for name, _ in tools] == [ANY_TOOL]  # "call a tool", but which are there?
    scored = ((REPLY, ""), *tools, *(unoffered if pooled else ()))
    return Purpose(scored, calibrated=agents and not unseen, roles=roles, pooled=pooled)


def _size(key: _Key, _: Purpose | None) -> int:
    return 500 + len(key[1]) + sum(200 + len(name) + len(description) for name, description in key[2] + key[3])

"""What every generation of the scorer takes and gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.conversation.states import State
from nextmove.model.arrays import Floats, one_blas_thread
from nextmove.model.encoder.encoder import Passage
from nextmove.model.memories import Memories, Memory
from nextmove.model.words import spoken

Option = tuple[str, str]  # a name and a description, which may be empty

REPLY_TOOL = Tool(REPLY, "Reply to the user.")
REPLIES = ("answer", "ask", "cannot")
TOOL_TOKENS = 128
MATCHED_TOKENS = 32  # a description says what the tool does first, and then how


class Offer(NamedTuple):
    """What is to be scored after some events."""

    options: tuple[Option, ...]
    tools: tuple[Tool, ...] = ()  # with their schemas, where the state lists them
    ordered: bool = True  # as the state's events are
    replies: tuple[str, ...] = REPLIES  # the kinds of reply that the question offers


class Logits(NamedTuple):
    """Before any temperature."""

    choice: Floats  # [options]
    done: float
    reply: Floats | None = None  # [REPLIES]: what a reply would do, where the scorer has learned that
    truncated: bool = False  # part of the state was left unread


class Scorer(Protocol[Memory]):
    """A memory is never changed, as threads and conversations share it."""

    def start(self) -> Memory:
        """The memory of no events."""

    def advance(self, memory: Memory, events: Sequence[Event]) -> Memory:
        """The memory after these further events, which come together so that they can be encoded together."""

    def score(self, memory: Memory, offer: Offer) -> Logits: ...


class Scoring:
    """A scorer that is given whole states, and reads only what is new in each."""

    def __init__(self, scorer: Scorer[Any]) -> None:
        self._scorer, self._memory_after = scorer, Memories(scorer.start, scorer.advance)

    def __call__(self, state: State, options: Sequence[Option], replies: tuple[str, ...] = REPLIES) -> Logits:
        offer = Offer(tuple(options), state.tools, state.ordered, replies)
        with one_blas_thread():
            logits = self._scorer.score(self._memory_after(state.events), offer)
        return logits._replace(truncated=logits.truncated or state.partial)


def options_of(tools: Sequence[Tool]) -> list[Option]:
    """What an agent with these tools can choose from, replying first."""
    return [(REPLY, ""), *((tool.name, tool.description) for tool in tools)]


def describe(tool: Tool) -> Passage:
    text = f"{spoken(tool.name)}: {tool.description}" if tool.description else spoken(tool.name)
    return Passage(text, TOOL_TOKENS, MATCHED_TOKENS)

"""What a container or a wrapper holds of one conversation, before its dialect is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nextmove.conversation.receipts import NO_RECEIPT, Receipt


@dataclass
class Transcript:
    """The first five fields are as they were logged, in any dialect."""

    messages: Any = None
    response: Any = None
    system: Any = None
    tools: Any = None
    reward: Any = None

    id: str = ""
    task: str = ""
    session: str = ""  # what the segments and sub-agents of one run share
    agent: str = ""
    aliases: list[str] = field(default_factory=list)  # other ids that an outcome may name it by
    format: str = ""  # given where the container settles it

    is_call: bool = False  # one call to the model, which is seldom a whole episode
    is_whole: bool = False  # neither the start nor the continuation of another
    call: str = ""  # the id under which a later call may go on from this one
    previous: str = ""
    is_held: bool = False  # a server holds the session's history, so a call may give only what is new
    is_piece: bool = False  # its span may have only what is new, and only a part of the turn
    within: str = ""  # the span of the tool in which its agent runs
    results: Sequence[Any] = ()  # the tools that then ran, for when no later call gives their results
    stops_to_call: bool = False  # by the response's own word
    skipped: str = ""  # why it holds nothing to read
    sequel: Path | None = None  # the file in which it goes on

    receipt: Receipt = NO_RECEIPT  # of the call. Of a whole episode, only the LLM's name counts.
    unfinished: bool = False
    verdict: str = ""  # a key that looks like an outcome, but need not be one
    failed: bool = False  # by the log's own word, which a reward overrules

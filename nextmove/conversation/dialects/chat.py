"""What every dialect is translated into: OpenAI chat messages, built a part at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from nextmove.conversation.contents import content_text, result_text
from nextmove.conversation.json_values import first
from nextmove.conversation.receipts import NO_RECEIPT, Receipt
from nextmove.conversation.transcripts import Transcript

Message = dict[str, Any]
RECEIPT = "nextmove.receipt"  # the key under which a translated message has its own

_REASONING = ("reasoning", "thinking", "redacted_thinking", "reasoning_text", "reasoning-file", "redacted-reasoning")
_CUT_SHORT = ("length", "max_tokens", "pause_turn", "incomplete", "content_filter", "error", "MAX_TOKENS")


class Chat:
    def __init__(self, skipped: Counter[str]) -> None:
        self.messages: list[Message] = []
        self.skipped = skipped
        self.tools: list[Any] = []  # those that the messages themselves list
        self.session = ""
        self.unfinished = False
        self.written = 0  # how often the assistant's messages have been added to
        self.model = ""  # where a row of settings names it
        self._role, self._marks = "user", dict[str, Any]()
        self._open: Message | None = None
        self._turn: tuple[object, Message | None] = (None, None)  # the latest assistant message, and its id
        self._instructions: set[str] = set()

    def begin(self, role: str, turn: object = None, **marks: Any) -> None:
        """Start a message, or go on with the assistant's latest if it has this id. One without parts is left out."""
        same = turn is not None and turn == self._turn[0]
        self._role, self._marks, self._open = role, marks, self._turn[1] if same else None
        if role == "assistant" and not same:
            self._turn = (turn, None)

    def resume(self, with_text: bool = False) -> None:
        """Stay in the assistant's turn, where a dialect logs its text and each of its calls as separate rows."""
        turn = self._open if self._role == "assistant" else None
        if turn is None or (with_text and not turn["tool_calls"] and self._text(turn["content"]).strip()):
            self.begin("assistant")

    @property
    def is_reply(self) -> bool:
        """Whether the open message is the assistant's, with no call so far."""
        return self._role == "assistant" and self._open is not None and not self._open["tool_calls"]

    def content(self, content: Any) -> None:
        for part in parts_of(content) or [{"type": "text"}]:
            self.part(part)

    def text(self, text: Any) -> None:
        self.part({"type": "text", "text": text})

    def part(self, part: Message) -> None:
        """Text, or something for the reader of chat messages to count or to refuse. Reasoning is never read."""
        if part.get("type") not in _REASONING:
            parts = self._message()["content"]
            if part.get("type") != "text" or part.get("text"):
                parts.append(part)

    def instruct(self, text: Any) -> None:
        """Add a system prompt that the dialect repeats."""
        if text and (text := self._text(text)) not in self._instructions:
            self._instructions.add(text)
            self.messages.append({"role": "system", "content": text})

    def call(self, call_id: Any, name: Any, arguments: Any) -> None:
        if self._role != "assistant":
            raise ValueError(f"a call in a message of the role {self._role!r}")
        self._message()["tool_calls"].append({"id": call_id, "function": {"name": name, "arguments": arguments}})

    def result(self, call_id: Any, content: Any, name: Any = None, failed: Any = False) -> None:
        """It ends the turn."""
        text = result_text(content, self.skipped, failed)
        self.messages.append({"role": "tool", "tool_call_id": call_id, "name": name, "content": text})
        self._open = None

    def charge(self, receipt: Receipt) -> None:
        """For the assistant's latest turn. Of the rows of one turn, the last has the final count."""
        if (turn := self._turn[1]) is not None and receipt != NO_RECEIPT:
            turn[RECEIPT] = Receipt(receipt.usage).over(turn.get(RECEIPT, NO_RECEIPT)).over(receipt)

    def stopped(self, reason: Any) -> None:
        self.unfinished = reason in _CUT_SHORT

    def plain(self, message: Any) -> None:
        """Add a message that is in chat form already. The assistant's reply stays open for calls in later rows."""
        if isinstance(message, dict) and message.keys() <= {"role", "content"} and message.get("role") == "assistant":
            self.begin("assistant")
            self.content(message.get("content"))
        else:
            self.messages.append(message)
            self._open = None

    def _message(self) -> Message:
        self.written += self._role == "assistant"
        if self._open is None:
            self._open = {"role": self._role, "content": [], "tool_calls": [], **self._marks}
            self.messages.append(self._open)
            if self._role == "assistant":
                self._turn, self.unfinished = (self._turn[0], self._open), False
            elif self._role == "user":
                self._turn = (None, None)
        return self._open

    def _text(self, content: Any) -> str:
        return content_text(content, Counter())


class Dialect(NamedTuple):
    """A module in this package that has one as `DIALECT` is found by itself."""

    name: str  # for --format. The forms of one family share it.
    title: str
    speaks: Callable[[Message], bool]  # whether a message has a mark that no other dialect gives it
    translate: Callable[[Message, Chat], None]
    # What follows is for a dialect that has them: its own kind of file, rows that make up a conversation, and spans.
    unwrap: Callable[[dict[str, Any]], Iterable[Transcript] | None] | None = None
    split: Callable[[Sequence[Message]], Iterable[Transcript]] | None = None
    from_span: Callable[[dict[str, Any]], Transcript] | None = None


def parts_of(content: Any) -> list[Message]:
    parts = content if isinstance(content, list) else [] if content is None else [content]
    return [part if isinstance(part, dict) else {"type": "text", "text": part} for part in parts]


def has_part(content: Any, marked: Callable[[str], bool]) -> bool:
    """Whether the content is a list, in which a part has such a type."""
    for part in content if isinstance(content, list) else ():  # a loop, as every message of every request comes here
        if isinstance(part, dict) and isinstance(kind := part.get("type"), str) and marked(kind):
            return True
    return False


def add_calls(calls: Any, chat: Chat) -> None:
    """Calls as OpenAI nests them, or flat."""
    for call in calls or ():
        body = first(call, "function", "custom") or call
        chat.call(call.get("id"), body["name"], first(body, "arguments", "args", "input"))

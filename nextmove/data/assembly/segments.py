"""A transcript read into events, with the marks by which it is joined to the records that go on from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from nextmove.conversation import openai_chat
from nextmove.conversation.dialects import CHAT, translate, well_formed
from nextmove.conversation.dialects.chat import RECEIPT, Chat, Message
from nextmove.conversation.events import Event, Tool
from nextmove.conversation.json_values import first
from nextmove.conversation.receipts import NO_RECEIPT, Receipt, receipt_in
from nextmove.conversation.requests import request_messages, system_messages
from nextmove.conversation.responses import STOPS_TO_CALL, read_response
from nextmove.conversation.tools import merged_tools, parse_tools
from nextmove.conversation.transcripts import Transcript
from nextmove.data.assembly.outcomes import reward_of
from nextmove.data.assembly.tool_spans import ToolRun
from nextmove.data.assembly.unread import unread_keys
from nextmove.data.episodes import FINISHING_TOOLS
from nextmove.errors import NextmoveError

_UNREAD = "responses left unread, because they are cut off, of no known form, or follow the assistant's last message"
_NO_CALL = "responses that say they stopped to call a tool, though no call was read in them"


class Origin(NamedTuple):
    """Of a segment's first record."""

    order: tuple[int, int]
    where: str
    name: str  # the episode's id, if the log has none


@dataclass(eq=False)
class Segment:
    about: Transcript  # without what was read from it
    origin: Origin
    size: int
    tools: tuple[Tool, ...]
    skipped: Counter[str] = field(default_factory=Counter)
    events: list[Event] = field(default_factory=list)
    joined: set[int] = field(default_factory=set)
    asked: int = 0  # the events that the model was given, where the segment is one call
    # The last turn and what follows it, which a later call's results belong to, and the position where it starts.
    tail: list[Message] = field(default_factory=list)
    cut: int = 0
    # For each event, a hash of it and all before it. The second also has the results of its own turn.
    keys: list[int] = field(default_factory=list)
    _settled: list[int] = field(default_factory=list)
    untaught: set[int] = field(default_factory=set)  # keys of steps that are no target
    copied: set[int] = field(default_factory=set)  # keys of steps that another episode has
    receipts: dict[int, Receipt] = field(default_factory=dict)  # by the key of a turn's first step

    @property
    def group(self) -> tuple[str, str, str]:
        """Records of different groups are never joined."""
        about = self.about
        return about.session or ("" if about.is_call else about.id), about.agent, about.task

    @property
    def request(self) -> str:
        return next((event.text for event in self.events if event.kind == "user"), "")

    @property
    def is_open(self) -> bool:
        """Whether it stops on a call that has no result."""
        last = next((event for event in reversed(self.events) if event.kind != "aside"), None)
        return last is not None and last.kind == "call" and not last.text and last.tool not in FINISHING_TOOLS

    def read(self, messages: list[Message], asked: int = 0) -> None:
        """Put these messages in place of the tail. The first `asked` of them are not the model's answer."""
        start, joined, turns = self.cut, set[int](), openai_chat.Turns()
        self.events[start:] = openai_chat.events(messages, self.skipped, joined, turns)
        self.joined.update(start + position for position in joined)
        self._hash(start)
        ends = [position for _, position in turns[1:]] + [len(self.events) - start]
        for (index, position), end in zip(turns, ends, strict=False):
            if (message := messages[index]).get("weight") == 0 or message.get("copied"):
                marked = self.copied if message.get("copied") else self.untaught
                marked.update(self.keys[start + position : start + end])
            if (receipt := message.get(RECEIPT) or receipt_in(message)) != NO_RECEIPT:
                self.receipts[self.keys[start + position]] = receipt
        self.asked = next((start + position for index, position in turns if index >= asked), len(self.events))
        index, position = next((turn for turn in reversed(turns) if turn[1] not in joined), (0, 0))
        self.tail, self.cut = messages[index:], start + position

    def fork(self) -> "Segment":
        """A copy that can go on another way."""
        lists = {name: getattr(self, name).copy() for name in ("events", "joined", "keys", "_settled", "untaught")}
        return replace(self, about=replace(self.about), skipped=Counter(), copied=set(), receipts={}, **lists)

    def _hash(self, start: int) -> None:
        """System prompts hold the time of day and asides get dropped, so neither tells two histories apart."""
        del self.keys[start:], self._settled[start:]
        key, settled = (self.keys[-1], self._settled[-1]) if start else (hash(self.group),) * 2
        for position, (kind, text, tool, arguments) in enumerate(self.events[start:], start):
            if kind == "call":
                key = hash((key if position in self.joined else settled, tool, arguments))
                settled = hash((settled, key, text))
            elif kind in ("user", "reply"):
                key = settled = hash((settled, kind, text.strip()))
            self.keys.append(key)
            self._settled.append(settled)


class Arrival(NamedTuple):
    segment: Segment
    messages: list[Message]  # in chat form
    asked: int  # how many of them the model was given


class SegmentReader:
    """Reads transcripts in the dialect of this name, or in any."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._latest: tuple[Any, tuple[Tool, ...]] = (None, ())  # most records list the tools of the one before

    def read(self, about: Transcript, origin: Origin, size: int) -> Arrival:
        with well_formed("the record", "as a log"):
            return self._read(about, origin, size)

    def _read(self, about: Transcript, origin: Origin, size: int) -> Arrival:
        skipped, name = Counter[str](), None if about.format else self._name
        chat, dialect = translate(history := request_messages(about.messages), skipped, name)
        skipped.update(unread_keys(history))
        messages, asked, answer, responder = chat.messages, len(chat.messages), chat, None
        if about.response is not None:
            response = read_response(about)
            if response is None or (isinstance(about.response, str) and _ends_on_reply(messages, response)):
                skipped[_UNREAD] += 1
            elif response:
                answer, responder = translate(response, skipped, name)
                skipped.update(unread_keys(response))
                # A graph gives back its whole state.
                repeats = messages and _alike(messages[0], answer.messages[:1]) and len(answer.messages) > asked
                messages = answer.messages if repeats else messages + answer.messages
        dialect = dialect or responder
        if name and name != CHAT and not dialect and any(_has_calls(message) for message in messages):
            raise NextmoveError(f"the calls are in the format {CHAT}, not {name}. Leave out --format.")
        system = system_messages(about.system, messages) if about.system else []
        tools = self._tools(about.tools)
        if listed := chat.tools + (answer.tools if answer is not chat else []):
            tools = merged_tools(tools, parse_tools(listed))
        about.format = about.format or (dialect.title if dialect else "OpenAI Chat")
        about.session = about.session or ("" if about.id else chat.session)
        about.receipt = about.receipt.over(Receipt(model=chat.model))
        about.unfinished = about.unfinished or answer.unfinished
        about.reward = reward_of(about.reward)
        about.messages = about.response = about.system = about.tools = None
        segment = Segment(about, origin, size, tools, skipped)
        messages, asked = system + messages, len(system) + asked
        _charge(messages, asked, about.receipt)
        segment.read(messages, asked)
        if (about.stops_to_call or _stops_to_call(messages[asked:])) and not any(map(_has_calls, messages[asked:])):
            skipped[_NO_CALL] += 1
        return Arrival(segment, messages, asked)

    def _tools(self, listed: Any) -> tuple[Tool, ...]:
        if listed and listed != self._latest[0]:
            self._latest = listed, parse_tools(listed)
        return self._latest[1] if listed else ()


def add_results(segment: Segment) -> None:
    """From tool spans, for the calls that the segment stops on."""
    if segment.about.results and segment.is_open:
        calls = [
            call for each in segment.tail if isinstance(each.get("tool_calls"), list) for call in each["tool_calls"]
        ]
        results = result_messages(calls, segment.about.results)
        skipped, segment.skipped = segment.skipped, Counter()  # the tail's parts have been counted
        segment.read(segment.tail + results)
        segment.skipped = skipped


def result_messages(calls: list[Message], runs: Sequence[ToolRun]) -> list[Message]:
    """Parallel tools finish in any order, so a run without an id goes to the call that has its arguments."""
    ids = {openai_chat.logged_call(call)[2:]: call.get("id") for call in calls}
    chat = Chat(Counter())
    for run in runs:
        chat.result(run.call_id or ids.pop((run.name, run.arguments), None), run.result, run.name, run.failed)
    return chat.messages


def _charge(messages: list[Message], asked: int, receipt: Receipt) -> None:
    """Give a call's receipt to its answer. That of a whole loop is a sum, which belongs to no one turn."""
    turns = [place for place in range(asked, len(messages)) if first(messages[place], "role") == "assistant"]
    if len(turns) == 1 and receipt != NO_RECEIPT:
        answer = messages[turns[0]]
        messages[turns[0]] = answer | {RECEIPT: receipt.with_providers(answer.get(RECEIPT) or receipt_in(answer))}


def _stops_to_call(answer: list[Message]) -> bool:
    return any(first(each, "finish_reason") in STOPS_TO_CALL for each in answer)


def _has_calls(message: Any) -> bool:
    return isinstance(message, dict) and bool(message.get("tool_calls") or message.get("function_call"))


def _ends_on_reply(messages: list[Message], response: list[Any]) -> bool:
    """Then a text beside them repeats the reply, or is the reference answer."""
    is_text = len(response) == 1 and isinstance(response[0].get("content"), str)
    return is_text and bool(messages) and isinstance(messages[-1], dict) and messages[-1].get("role") == "assistant"


def _alike(message: Message, others: list[Message]) -> bool:
    return bool(others) and openai_chat.events([message]) == openai_chat.events(others)

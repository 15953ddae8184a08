"""Joins the records of one conversation into segments, whether each resends the history or gives only what is new."""

from collections import Counter, OrderedDict
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

from nextmove.conversation.dialects.chat import Message
from nextmove.conversation.json_values import first
from nextmove.conversation.openai_chat import UNMATCHED
from nextmove.conversation.tasks import task_of
from nextmove.conversation.tools import merged_tools
from nextmove.data.assembly.segments import Arrival, Segment
from nextmove.data.decision_log.episodes import Note

WINDOW = 32 << 20  # bytes of records that wait for one that goes on from them
_OVERHEAD = 2000  # of a waiting segment, so that short records are bounded too
_MOST_STEPS = 200_000
_MOST_ALIKE = 64

K = TypeVar("K")


class _Place(NamedTuple):
    """Where a segment stood after one of its calls."""

    segment: Segment
    cut: int
    tail: list[Message]


class Threads:
    def __init__(self, note: Note) -> None:
        self.merged = 0  # records that went into another's episode
        self._note, self._size = note, 0
        self._waiting: dict[Segment, None] = {}  # the latest to grow is last
        self._tips: dict[int, list[Segment]] = {}  # by their last key
        self._inner: dict[int, Segment] = {}  # by the keys that no record has ended on yet
        self._places: dict[Hashable, _Place] = {}  # by the id of a response or of a call, and by group
        self._answers: OrderedDict[int, None] = OrderedDict()  # the steps that some call has as its response

    def add(self, arrival: Arrival) -> list[Segment]:
        """Gives the segments that have waited longest, if too many wait."""
        segment, messages, asked = arrival
        about = segment.about
        whole = about.is_whole or (about.reward is not None and not (about.is_call or about.id or about.session))
        if about.session and not (segment.events or about.id or about.is_call or whole):
            self.merged += 1  # a thread's state before its first message
        elif not whole and segment.keys and (self._extends(segment) or self._precedes(segment)):
            self.merged += 1
        elif place := self._held(segment, messages):
            self._append(place, segment, messages, asked)
            self.merged += 1
        else:
            self._begin(segment, whole)
        return self.release(WINDOW // 2) if self._size > WINDOW else []

    def release(self, kept: int = 0) -> list[Segment]:
        over: list[Segment] = []
        for segment in self._waiting:
            if kept and (self._size <= kept or len(over) == len(self._waiting) - 1):
                break
            self._size -= segment.size + _OVERHEAD
            over.append(segment)
        for segment in over:
            del self._waiting[segment]
        tips = ((key, [*filter(self._waiting.__contains__, alike)]) for key, alike in self._tips.items())
        self._tips = {key: segments for key, segments in tips if segments}
        self._inner = {key: segment for key, segment in self._inner.items() if segment in self._waiting}
        self._places = {key: place for key, place in self._places.items() if place.segment in self._waiting}
        return sorted(over, key=lambda segment: segment.origin)

    def _extends(self, new: Segment) -> bool:
        """Whether its history starts with all of a waiting segment, which it then replaces."""
        about = new.about
        if self._tips.keys().isdisjoint(new.keys):
            return False
        for position in reversed(range(len(new.keys))):
            for old in self._alike(key := new.keys[position], about.id):
                if key == new.keys[-1] and (position >= new.asked or not about.is_call):
                    # Two conversations may be alike. A call that one session has twice is a copy, though.
                    is_copy = about.is_call and about.session
                    if not (is_copy or (old.is_open and not new.is_open)):
                        continue
                elif about.is_call and position >= new.asked:
                    continue
                self._forget(old)
                new.untaught -= set(old.keys) - old.untaught
                new.copied |= old.copied
                new.receipts |= old.receipts
                self._inherit(new, old)
                vars(old).update(vars(new))  # in place, as the indexes point to it
                self._wait(old, position + 1)
                return True
        return False

    def _alike(self, key: int, name: str) -> list[Segment]:
        """Of the segments that end alike, the few that are worth trying, with those of this id first."""
        segments = self._tips.get(key, [])
        return sorted(segments[-_MOST_ALIKE:], key=lambda segment: segment.about.id != name)

    def _precedes(self, new: Segment) -> bool:
        """Whether a waiting segment starts with all of it, as in a log whose newest record comes first."""
        if (host := self._inner.pop(new.keys[-1], None)) not in self._waiting:
            return False
        taught = set(new.keys[new.asked if new.about.is_call else 0 :]) - new.untaught
        host.untaught -= taught
        host.copied -= taught
        host.receipts = new.receipts | host.receipts
        host.about.aliases += [new.about.id, *new.about.aliases]
        return True

    def _held(self, new: Segment, messages: list[Message]) -> _Place | None:
        """The place that it goes on from, if it has only the messages that are new."""
        about = new.about
        if about.previous:
            if (place := self._places.get(about.previous)) is None and about.is_call:
                self._note("calls that go on from a response that the logs do not have before them", new.origin.where)
            if place and about.is_whole and (new.copied or _opening(messages).get("role") == "user"):
                about.task = about.task or place.segment.about.task or task_of(place.segment.events)
                return None  # it starts from a summary
            return place
        if not about.is_call:
            return None
        opening = _opening(messages)
        latest = self._places.get(new.group)
        if opening.get("role") in ("tool", "function"):
            place = self._places.get((new.group, str(opening.get("tool_call_id")))) or latest
            return place if place and place.segment.is_open and place.cut == place.segment.cut else None
        has_history = any(event.kind in ("call", "reply") for event in new.events[: new.asked])
        if not (about.is_held and latest) or has_history:
            return None
        old = latest.segment
        is_retry = new.request == old.request and sum(event.kind == "user" for event in old.events) == 1
        same_prompt = new.events[0].kind != "system" or new.events[0] in old.events[:1] if new.events else True
        return latest if not is_retry and (same_prompt or (new.tools and new.tools == old.tools)) else None

    def _append(self, place: _Place, new: Segment, messages: list[Message], asked: int) -> None:
        old = place.segment
        if place.tail is old.tail:
            self._forget(old)
            self._inherit(new, old)
            segment, new.size = old, new.size + old.size
        else:  # another call has gone on from here already
            segment = old.fork()
            segment.cut, segment.joined = place.cut, {position for position in old.joined if position < place.cut}
            segment.read(place.tail)
            segment.copied.update(segment.keys)
            new.about.task = new.about.task or old.about.task
            new.about.session = new.about.session or old.about.session
        if any(event.kind == "system" for event in segment.events[:1]):  # each call repeats it
            prompts = _prompts(messages)
            messages, asked = messages[prompts:], asked - prompts
        skipped, start = segment.skipped + new.skipped, len(segment.keys)
        skipped[UNMATCHED] -= new.skipped[UNMATCHED]
        segment.about, segment.origin, segment.size, segment.tools = new.about, new.origin, new.size, new.tools
        segment.skipped = Counter()
        segment.read(segment.tail + messages, len(segment.tail) + asked)
        segment.skipped = skipped + Counter({UNMATCHED: segment.skipped[UNMATCHED]})
        self._wait(segment, start)

    def _begin(self, segment: Segment, whole: bool) -> None:
        if segment.about.is_call:  # a rewritten history has steps that an earlier episode teaches
            for position in range(segment.asked):
                if self._step(segment, position) in self._answers:
                    segment.copied.add(segment.keys[position])
        self._wait(segment, None if whole else 0)

    def _wait(self, segment: Segment, start: int | None) -> None:
        """Its keys from `start` on are new. With no `start`, no history is compared with it."""
        about = segment.about
        self._waiting[segment] = None
        self._size += segment.size + _OVERHEAD
        if start is not None and segment.keys and segment.keys[-1] != hash(segment.group):
            self._tips.setdefault(segment.keys[-1], []).append(segment)
            claimed = {segment.keys[-1], segment.keys[start - 1] if start else hash(segment.group)}
            inner = segment.keys[start : segment.asked if about.is_call else None]
            self._inner.update((key, segment) for key in inner if key not in claimed)
        if not (about.is_call or about.call):
            segment.tail = []
            return
        calls = first(segment.tail[0], "tool_calls") if segment.tail else None
        ids = [(segment.group, str(first(call, "id"))) for call in (calls if isinstance(calls, list) else ())]
        self._places |= dict.fromkeys([segment.group, about.call, *ids], _Place(segment, segment.cut, segment.tail))
        for position in range(segment.asked, len(segment.events)):
            remember(self._answers, self._step(segment, position), None, _MOST_STEPS)

    def _forget(self, segment: Segment) -> None:
        del self._waiting[segment]
        self._size -= segment.size + _OVERHEAD
        if segment.keys and segment in (alike := self._tips.get(segment.keys[-1], [])):
            alike.remove(segment)
            if not alike:
                del self._tips[segment.keys[-1]]

    @staticmethod
    def _inherit(new: Segment, old: Segment) -> None:
        about, earlier = new.about, old.about
        earlier.aliases += [about.id, *about.aliases]
        about.aliases = earlier.aliases
        about.id, about.task, about.session = (
            earlier.id or about.id,
            earlier.task or about.task,
            earlier.session or about.session,
        )
        about.reward = earlier.reward if about.reward is None else about.reward
        about.format = earlier.format if about.format == "OpenAI Chat" else about.format
        new.origin, new.tools = old.origin, merged_tools(old.tools, new.tools)

    @staticmethod
    def _step(segment: Segment, position: int) -> int:
        """In a session a step is known wherever it stands; elsewhere only after the same history."""
        kind, text, tool, arguments = segment.events[position]
        if kind not in ("call", "reply"):
            return 0
        session = segment.about.session
        return hash((session, tool, arguments or text.strip())) if session else segment.keys[position]


def _opening(messages: list[Message]) -> Message:
    return next(iter(messages[_prompts(messages) :]), {})


def _prompts(messages: list[Message]) -> int:
    """How many system messages they start with."""
    return next((i for i, each in enumerate(messages) if each["role"] not in ("system", "developer")), len(messages))


def remember(recent: OrderedDict[K, Any], key: K, value: Any, most: int) -> None:
    recent[key] = value
    if len(recent) > most:
        recent.popitem(last=False)

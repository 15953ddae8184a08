"""Joins the records of one run into one episode, whether each resends the history or gives only what is new."""

from collections import Counter, OrderedDict
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

from nextmove.conversation.dialects.chat import Message
from nextmove.conversation.json_values import first
from nextmove.conversation.openai_chat import UNMATCHED
from nextmove.conversation.tools import merged_tools
from nextmove.data.assembly.segments import Reading, Run
from nextmove.data.decision_log.episodes import Note

WINDOW = 32 << 20  # bytes of records that wait for one that goes on from them
_OVERHEAD = 2000  # of a waiting run, so that short records are bounded too
_MOST_STEPS = 200_000
_MOST_ALIKE = 64

K = TypeVar("K")


class _Place(NamedTuple):
    """Where a run stood after one of its calls."""

    run: Run
    cut: int
    tail: list[Message]


class Threads:
    def __init__(self, note: Note) -> None:
        self.merged = 0  # records that went into another's episode
        self._note, self._size = note, 0
        self._waiting: dict[Run, None] = {}  # the latest to grow is last
        self._tips: dict[int, list[Run]] = {}  # by their last key
        self._inner: dict[int, Run] = {}  # by the keys that no record has ended on yet
        self._places: dict[Hashable, _Place] = {}  # by the id of a response or of a call, and by group
        self._answers: OrderedDict[int, None] = OrderedDict()  # the steps that some call has as its response

    def add(self, reading: Reading) -> list[Run]:
        """Gives the runs that have waited longest, if too many wait."""
        run, messages, asked = reading
        about = run.about
        whole = about.is_whole or (about.reward is not None and not (about.is_call or about.id or about.session))
        if about.session and not (run.events or about.id or about.is_call or whole):
            self.merged += 1  # a thread's state before its first message
        elif not whole and run.keys and (self._extends(run) or self._precedes(run)):
            self.merged += 1
        elif place := self._held(run, messages):
            self._append(place, run, messages, asked)
            self.merged += 1
        else:
            self._begin(run, whole)
        return self.release(WINDOW // 2) if self._size > WINDOW else []

    def release(self, kept: int = 0) -> list[Run]:
        over: list[Run] = []
        for run in self._waiting:
            if kept and (self._size <= kept or len(over) == len(self._waiting) - 1):
                break
            self._size -= run.size + _OVERHEAD
            over.append(run)
        for run in over:
            del self._waiting[run]
        tips = ((key, [run for run in runs if run in self._waiting]) for key, runs in self._tips.items())
        self._tips = {key: runs for key, runs in tips if runs}
        self._inner = {key: run for key, run in self._inner.items() if run in self._waiting}
        self._places = {key: place for key, place in self._places.items() if place.run in self._waiting}
        return sorted(over, key=lambda run: run.origin)

    def _extends(self, new: Run) -> bool:
        """Whether its history starts with all of a waiting run, which it then replaces."""
        about = new.about
        if self._tips.keys().isdisjoint(new.keys):
            return False
        for position in reversed(range(len(new.keys))):
            for old in self._alike(key := new.keys[position], about.id):
                if key == new.keys[-1] and (position >= new.asked or not about.is_call):
                    # Two runs may be alike. A call that one session has twice is a copy, though.
                    is_copy = about.is_call and about.session
                    if not (is_copy or (old.is_open and not new.is_open)):
                        continue
                elif about.is_call and position >= new.asked:
                    continue
                self._forget(old)
                new.untaught -= set(old.keys) - old.untaught
                new.copied |= old.copied
                self._inherit(new, old)
                vars(old).update(vars(new))  # in place, as the indexes point to it
                self._wait(old, position + 1)
                return True
        return False

    def _alike(self, key: int, name: str) -> list[Run]:
        """Of the runs that end alike, the few that are worth trying, with those of this id first."""
        runs = self._tips.get(key, [])
        return sorted(runs[-_MOST_ALIKE:], key=lambda run: run.about.id != name)

    def _precedes(self, new: Run) -> bool:
        """Whether a waiting run starts with all of it, as in a log whose newest record comes first."""
        if (host := self._inner.pop(new.keys[-1], None)) not in self._waiting:
            return False
        taught = set(new.keys[new.asked if new.about.is_call else 0 :]) - new.untaught
        host.untaught -= taught
        host.copied -= taught
        host.about.aliases += [new.about.id, *new.about.aliases]
        return True

    def _held(self, new: Run, messages: list[Message]) -> _Place | None:
        """The place that it goes on from, if it has only the messages that are new."""
        about = new.about
        if about.previous:
            if (place := self._places.get(about.previous)) is None and about.is_call:
                self._note("calls that go on from a response that the logs do not have before them", new.origin.where)
            if place and about.is_whole and (new.copied or _opening(messages).get("role") == "user"):
                about.task = about.task or place.run.about.task or place.run.request
                return None  # it starts from a summary
            return place
        if not about.is_call:
            return None
        opening = _opening(messages)
        latest = self._places.get(new.group)
        if opening.get("role") in ("tool", "function"):
            place = self._places.get((new.group, str(opening.get("tool_call_id")))) or latest
            return place if place and place.run.is_open and place.cut == place.run.cut else None
        has_history = any(event.kind in ("call", "reply") for event in new.events[: new.asked])
        if not (about.is_held and latest) or has_history:
            return None
        is_retry = new.request == latest.run.request and sum(event.kind == "user" for event in latest.run.events) == 1
        same_prompt = new.events[0].kind != "system" or new.events[0] in latest.run.events[:1] if new.events else True
        return latest if not is_retry and (same_prompt or (new.tools and new.tools == latest.run.tools)) else None

    def _append(self, place: _Place, new: Run, messages: list[Message], asked: int) -> None:
        old = place.run
        if place.tail is old.tail:
            self._forget(old)
            self._inherit(new, old)
            run, new.size = old, new.size + old.size
        else:  # another call has gone on from here already
            run = old.fork()
            run.cut, run.joined = place.cut, {position for position in old.joined if position < place.cut}
            run.read(place.tail)
            run.copied.update(run.keys)
            new.about.task = new.about.task or old.about.task
            new.about.session = new.about.session or old.about.session
        if any(event.kind == "system" for event in run.events[:1]):  # each call repeats it
            prompts = _prompts(messages)
            messages, asked = messages[prompts:], asked - prompts
        skipped, start = run.skipped + new.skipped, len(run.keys)
        skipped[UNMATCHED] -= new.skipped[UNMATCHED]
        run.about, run.origin, run.size, run.tools = new.about, new.origin, new.size, new.tools
        run.skipped = Counter()
        run.read(run.tail + messages, len(run.tail) + asked)
        run.skipped = skipped + Counter({UNMATCHED: run.skipped[UNMATCHED]})
        self._wait(run, start)

    def _begin(self, run: Run, whole: bool) -> None:
        if run.about.is_call:  # a rewritten history has steps that an earlier episode teaches
            for position in range(run.asked):
                if self._step(run, position) in self._answers:
                    run.copied.add(run.keys[position])
        self._wait(run, None if whole else 0)

    def _wait(self, run: Run, start: int | None) -> None:
        """Its keys from `start` on are new. With no `start`, no history is compared with it."""
        about = run.about
        self._waiting[run] = None
        self._size += run.size + _OVERHEAD
        if start is not None and run.keys and run.keys[-1] != hash(run.group):
            self._tips.setdefault(run.keys[-1], []).append(run)
            claimed = {run.keys[-1], run.keys[start - 1] if start else hash(run.group)}
            self._inner.update(
                (key, run) for key in run.keys[start : run.asked if about.is_call else None] if key not in claimed
            )
        if not (about.is_call or about.call):
            run.tail = []
            return
        calls = first(run.tail[0], "tool_calls") if run.tail else None
        ids = [(run.group, str(first(call, "id"))) for call in (calls if isinstance(calls, list) else ())]
        self._places |= dict.fromkeys([run.group, about.call, *ids], _Place(run, run.cut, run.tail))
        for position in range(run.asked, len(run.events)):
            remember(self._answers, self._step(run, position), None, _MOST_STEPS)

    def _forget(self, run: Run) -> None:
        del self._waiting[run]
        self._size -= run.size + _OVERHEAD
        if run.keys and run in (alike := self._tips.get(run.keys[-1], [])):
            alike.remove(run)
            if not alike:
                del self._tips[run.keys[-1]]

    @staticmethod
    def _inherit(new: Run, old: Run) -> None:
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
    def _step(run: Run, position: int) -> int:
        """In a session a step is known wherever it stands; elsewhere only after the same history."""
        kind, text, tool, arguments = run.events[position]
        if kind not in ("call", "reply"):
            return 0
        session = run.about.session
        return hash((session, tool, arguments or text.strip())) if session else run.keys[position]


def _opening(messages: list[Message]) -> Message:
    return next(iter(messages[_prompts(messages) :]), {})


def _prompts(messages: list[Message]) -> int:
    """How many system messages they start with."""
    return next((i for i, each in enumerate(messages) if each["role"] not in ("system", "developer")), len(messages))


def remember(recent: OrderedDict[K, Any], key: K, value: Any, most: int) -> None:
    recent[key] = value
    if len(recent) > most:
        recent.popitem(last=False)

"""Sorts records by what they hold, and gathers those that hold only a row or a span of a conversation."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.conversation.dialects import atif, dialects, speaker, well_formed
from nextmove.conversation.json_values import first, name_in, unpacked
from nextmove.conversation.requests import SESSION_KEYS, is_message, unwrap
from nextmove.conversation.transcripts import Transcript
from nextmove.data.assembly.gateways import calls_logged
from nextmove.data.assembly.harbor import trajectories_in
from nextmove.data.assembly.joining import WINDOW, remember
from nextmove.data.assembly.notes import Notes
from nextmove.data.assembly.platforms import spans_in
from nextmove.data.assembly.segments import Origin
from nextmove.data.assembly.spans import Span
from nextmove.data.assembly.traces import calls_in
from nextmove.data.files.records import Record

_ENVELOPES: tuple[str, ...] = (
    "data",
    "spans",
    "events",
    "traces",
    "episodes",
    "trajectories",
    "runs",
    "results",
    "rows",
)
_ENVELOPES += ("conversations", "sessions", "items", "logEvents")
_RUN_KEYS = ("trajectory_id", "run_id", "task_id")
_OVERHEAD = 500  # bytes that a gathered row takes, beside its text
_MOST_REMEMBERED = 100_000


class MessageRow(NamedTuple):
    """One message, or a row that a dialect keeps among its messages."""

    message: dict[str, Any]


Content = Transcript | Span | MessageRow


def contents(record: Record, name: str | None = None) -> list[Content] | None:
    """None if the record is of no form that we read. `name` is that of the one dialect to look for."""
    with well_formed("the record", "as a log"):
        return _contents(record.value, record, name)


def _contents(value: Any, record: Record, name: str | None, depth: int = 0) -> list[Content] | None:
    if isinstance(value := unpacked(value), list):
        return [Transcript(value)] if any(map(is_message, value)) else _items(value, record, name, depth)
    if not isinstance(value, dict):
        return None
    if name in (None, atif.DIALECT.name) and (trajectories := trajectories_in(value, record.path)) is not None:
        return [*trajectories]
    for dialect in dialects(name):
        if dialect.unwrap and (transcripts := dialect.unwrap(value)) is not None:
            return [*transcripts]
    if (calls := calls_logged(value)) is not None:
        return [*calls]
    if (spans := spans_in(value)) is not None:
        return [*spans]
    if ("role" not in value or "messages" in value) and (transcript := unwrap(value)):
        return [transcript]
    if is_message(value):
        return [MessageRow(value)]
    if is_message(message := unpacked(value.get("message"))):
        beside = {key: value[key] for key in (*SESSION_KEYS, *_RUN_KEYS, "reward") if key in value}
        return [MessageRow(beside | message)]
    if isinstance(line := first(value, "message", "@message"), str) and depth < 3 and line.startswith("{"):
        return _contents(line, record, name, depth + 1)  # an event in CloudWatch
    return _items(first(value, *_ENVELOPES), record, name, depth)


def _items(items: Any, record: Record, name: str | None, depth: int) -> list[Content] | None:
    if depth < 2 and isinstance(items, list) and items:
        inner = [_contents(item, record, name, depth + 1) for item in items]
        if None not in inner:
            return [content for each in inner for content in each or ()]
    return None


def _session(row: dict[str, Any]) -> str:
    """Pydantic AI's messages, which have no role, change their `run_id` within one conversation."""
    return name_in(row, *SESSION_KEYS) or (name_in(row, *_RUN_KEYS) if "role" in row else "")


class Piece(NamedTuple):
    content: Span | MessageRow
    where: str


@dataclass
class Bundle:
    """The spans of a trace, or the rows of a conversation."""

    origin: Origin
    pieces: list[Piece] = field(default_factory=list)
    size: int = 0

    @property
    def spans(self) -> list[Span]:
        return [content for content, _ in self.pieces if isinstance(content, Span)]

    def transcripts(self, name: str | None, notes: Notes) -> list[Transcript]:
        if spans := self.spans:
            with well_formed("the trace", "as spans"):
                return [*calls_in(spans, name, notes.add, self.pieces[0].where)]
        rows = [content.message for content, _ in self.pieces if isinstance(content, MessageRow)]
        dialect = next(filter(None, map(speaker, rows[:100])), None)
        with well_formed("the conversation", "as rows"):
            found = [*dialect.split(rows)] if dialect and dialect.split else [_whole(rows)]
        session = next(filter(None, map(_session, rows)), "")
        for transcript in found:
            transcript.session = transcript.session or session
            if transcript.session and transcript.agent:
                transcript.id = f"{transcript.session}/{transcript.agent}"
        return found


def _whole(rows: list[dict[str, Any]]) -> Transcript:
    """Where each step has a reward, the last is the episode's."""
    rewards = (reward for row in reversed(rows) if (reward := first(row, "reward")) is not None)
    task = next(filter(None, (name_in(row, "task_id") for row in rows)), "")
    return Transcript(rows, reward=next(rewards, None), task=task)


class Gatherer:
    """Traces may be spread over files, so they wait until the end or until too many do."""

    def __init__(self, notes: Notes) -> None:
        self._notes, self._size = notes, 0
        self._bundles: dict[Hashable, Bundle] = {}  # the latest to grow is last
        self._latest: tuple[Path, int, str] | None = None
        self._gone: OrderedDict[int, None] = OrderedDict()

    def add(self, content: Span | MessageRow, record: Record, origin: Origin, size: int) -> list[Bundle]:
        """Gives the bundles that have waited longest, if too many wait."""
        key = content.trace if isinstance(content, Span) else self._conversation(content, record)
        if (bundle := self._bundles.pop(key, None)) is None:
            bundle = Bundle(origin)
            if hash(key) in self._gone:
                self._notes.add("conversations read in parts, as their records lie too far apart", record.where)
        self._bundles[key] = bundle
        if isinstance(content, Span):
            content.where = record.where
        bundle.pieces.append(Piece(content, record.where))
        bundle.size += size + _OVERHEAD
        self._size += size + _OVERHEAD
        return self._take(self._oldest()) if self._size - bundle.size > WINDOW else []

    def rows(self) -> list[Bundle]:
        """At the end of a file."""
        return self._take([key for key in self._bundles if isinstance(key, tuple)])

    def rest(self) -> list[Bundle]:
        return self._take([*self._bundles])

    def _conversation(self, row: MessageRow, record: Record) -> Hashable:
        """A row that names no session belongs with its neighbours."""
        key, latest = (record.path, record.array, _session(row.message)), self._latest
        if latest and latest[:2] == key[:2] and not key[2]:
            return latest
        if latest and latest == (*key[:2], "") and latest in self._bundles:
            self._bundles[key] = self._bundles.pop(latest)
        self._latest = key
        return key

    def _oldest(self) -> list[Hashable]:
        keys, size = [], self._size
        for key, bundle in [*self._bundles.items()][:-1]:
            if size > WINDOW // 2:
                keys.append(key)
                size -= bundle.size
                remember(self._gone, hash(key), None, _MOST_REMEMBERED)
        return keys

    def _take(self, keys: Iterable[Hashable]) -> list[Bundle]:
        bundles = [self._bundles.pop(key) for key in keys]
        self._size -= sum(bundle.size for bundle in bundles)
        return sorted(bundles, key=_start)


def _start(bundle: Bundle) -> tuple[float, Origin]:
    """A conversation may go on over several traces, which exports list with the newest first."""
    starts: Iterator[float] = (span.start for span in bundle.spans if span.start)
    return min(starts, default=0), bundle.origin

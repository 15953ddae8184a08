"""A decision log as episodes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from nextmove.conversation.events import Tool
from nextmove.conversation.tools import parse_tools
from nextmove.data.decision_log.episodes import (
    Conversations,
    LoggedEpisode,
    LoggedOutcome,
    LoggedStep,
    Note,
    Unfinished,
)
from nextmove.data.decision_log.lines import DECISION, FIRST_LINE, OUTCOME, TOOLS, read_entry, read_lines
from nextmove.data.decision_log.snapshots import Entry, Snapshot
from nextmove.data.episodes import Episode
from nextmove.data.files.containers import stop
from nextmove.data.files.records import OnBad
from nextmove.errors import NextmoveError, first_line

_Parts = list[Entry | None]  # None stands for an event whose line is lost
LONGEST_STATE = 1_000_000  # events, so that a damaged number cannot take all memory
_NO_ENDING = (
    "decision logs that show no conversation's last reply, and so cannot teach when to stop (call `record`, or ask "
    "once more after that reply)"
)


def read_decision_log(path: Path, note: Note, on_bad: OnBad = stop) -> Iterator[Episode]:
    return (joined.episode for joined in _Reader(path, note, note, on_bad).episodes())


def read_steps(path: Path, note: Note, on_bad: OnBad = stop) -> Iterator[LoggedEpisode]:
    """The same episodes with every step, so nothing is noted merely because it cannot teach."""
    return _Reader(path, note, lambda *_: None, on_bad).episodes()


class _Reader:
    """A first pass finds what depends on later lines: how long each state is needed, and what is a fair sample."""

    def __init__(self, path: Path, note: Note, untaught: Note, on_bad: OnBad) -> None:
        self._path, self._note, self._on_bad = path, note, on_bad
        self._broken: set[int] = set()  # the lines that the first pass has reported
        self._conversations = Conversations(untaught)
        self._catalogs: dict[str, tuple[Tool, ...]] = {}
        self._bases: dict[str, _Parts] = {}
        self._uses: Counter[str] = Counter()
        self._line = self._shift = 0  # the line being read, and how many above it were forgotten
        self._lines, self._server_acted, self._shows_reply = 0, False, False
        for record in read_lines(path, on_bad):
            self._lines += 1
            with located(record.where, partial(self._skip, record.line)):
                if record.value:
                    self._survey(record.value)

    def episodes(self) -> Iterator[LoggedEpisode]:
        ended = False
        for joined in self._episodes():
            ended = ended or not isinstance(joined.episode, Unfinished)
            yield joined
        if self._lines and not ended:
            self._note(_NO_ENDING, self._path)

    def _episodes(self) -> Iterator[LoggedEpisode]:
        records = read_lines(self._path, on_bad=lambda _: None)
        for record in islice(records, self._lines):  # a live log may have grown meanwhile
            over, self._line = [], record.line
            with located(record.where, self._on_bad):
                over = [] if record.line in self._broken else self._read(record.value, record.where)
            yield from over
        yield from self._conversations.rest()

    def _skip(self, line: int, error: NextmoveError) -> None:
        self._on_bad(error)
        self._broken.add(line)

    def _survey(self, value: dict[str, Any]) -> None:
        if value["kind"] == DECISION:
            if base := value["state"].get("base"):
                self._uses[base] += 1
            self._server_acted |= value["sampled"] is None and value["gate"]["result"] != "escalate"
            self._shows_reply |= any(
                isinstance(part, dict) and part.get("kind") == "reply" for part in value["state"]["events"]
            )
        elif value["kind"] == OUTCOME:
            self._shows_reply = True  # or it would, if there were one

    def _read(self, value: dict[str, Any] | None, where: str) -> list[LoggedEpisode]:
        if value is None:
            self._note("torn lines skipped in a decision log", where)
        elif value["kind"] == DECISION:
            return self._decision(value, where)
        elif value["kind"] == TOOLS:
            self._catalogs[value["id"]] = parse_tools(value["tools"])
        elif value["kind"] == OUTCOME:
            outcome = LoggedOutcome(tuple(map(read_entry, value["events"])), value["whole"] is True, value.get("by"))
            self._conversations.settle(value["id"], outcome, where)
        else:
            self._note("records of an unknown kind skipped in a decision log", where)
        return []

    def _decision(self, value: dict[str, Any], where: str) -> list[LoggedEpisode]:
        self._shift = max(self._shift, value.get(FIRST_LINE, 0) - self._line)
        parts = self._state(value["id"], value["state"])
        entries = tuple(filter(None, parts))
        if len(entries) < len(parts):
            self._note("decisions skipped because a line with part of their state is lost", where)
            return []
        if value["catalog"] not in self._catalogs:
            self._note("decisions whose line of tools is lost", where)
        session = None if value["sessionId"] is None else str(value["sessionId"])
        state, tools = Snapshot(entries, value["state"]["form"] != "router"), self._catalogs.get(value["catalog"], ())
        return [*self._conversations.add(self._step(value, where), state, session, tools)]

    def _step(self, value: dict[str, Any], where: str) -> LoggedStep:
        gate = value["gate"]
        sampled = not self._server_acted if value["sampled"] is None else value["sampled"] is True
        chosen = [gate["tool"]] if gate["result"] == "call" else gate.get("tools", [])
        offered = None if sampled or gate["result"] == "escalate" else frozenset(chosen)
        # An agent that replies only at the end leaves just its calls, and on those alone no call is one too many.
        fair = sampled and self._shows_reply
        name = f"{self._path}, line {self._line + self._shift}"
        logged = {key: each for key, each in value.items() if key != "state"}
        return LoggedStep(
            value["id"], where, name, offered, may_reply=gate["result"] != "call", sampled=fair, logged=logged
        )

    def _state(self, step: str, state: dict[str, Any]) -> _Parts:
        name = state.get("base", "")
        base = self._bases.get(name)
        parts: _Parts = []
        for part in state["events"]:
            if isinstance(part, dict):
                parts.append(read_entry(part))
                continue
            start, end = part
            if not isinstance(start, int) or not isinstance(end, int):
                raise ValueError(f"{part} should be two whole numbers, without a point or quotes")
            if not 0 <= start < end <= (len(base) if base else LONGEST_STATE):
                raise ValueError(f"{part} is no run of an earlier state")
            parts += base[start:end] if base else [None] * (end - start)
        self._uses[name] -= 1
        if self._uses[name] <= 0:
            del self._uses[name]
            self._bases.pop(name, None)
        if step in self._uses:
            self._bases[step] = parts
        return parts


@contextmanager
def located(where: str, on_bad: OnBad) -> Iterator[None]:
    try:
        yield
    except (NextmoveError, KeyError, TypeError, ValueError, AttributeError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
        on_bad(NextmoveError(f"{where}: the record is damaged ({problem}). Repair or remove the line."))

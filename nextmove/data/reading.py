"""Logs in any container and dialect to episodes, in one pass and in bounded memory."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, repeat
from pathlib import Path
from typing import Any

from nextmove.conversation.dialects import dialects, format_names, well_formed
from nextmove.conversation.transcripts import Transcript
from nextmove.data.assembly.finishing import DECISION_LOG, Finisher, Found
from nextmove.data.assembly.grouping import Bundle, Content, Gatherer, MessageRow, contents
from nextmove.data.assembly.joining import Threads
from nextmove.data.assembly.notes import Notes
from nextmove.data.assembly.outcomes import Outcomes
from nextmove.data.assembly.segments import Arrival, Origin, Segment, SegmentReader
from nextmove.data.assembly.stitching import stitched
from nextmove.data.assembly.suspicions import note_lost_calls
from nextmove.data.assembly.traces import HIDDEN, NO_CONTENT, tool_runs
from nextmove.data.decision_log.lines import is_decision_log, is_decision_record
from nextmove.data.decision_log.reader import read_decision_log
from nextmove.data.episodes import Episode
from nextmove.data.files.containers import find_files, read_records
from nextmove.data.files.records import CutOffError, Record
from nextmove.data.tool_files import Listed, is_catalog, listed_in
from nextmove.errors import NextmoveError

Sources = Iterable[Any] | Path  # paths, episodes and records in any mix, or a `datasets.Dataset`

IN_MEMORY = Path("the given episodes")
_NOT_LOGS = "files skipped because they are not logs"
_TYPICAL_SIZE = 20_000  # of a record in memory


@dataclass(frozen=True)
class Options:
    format: str | None = None  # in place of a guess
    outcomes: Path | None = None
    skip_bad: bool = False


DEFAULTS = Options()


def is_log(record: Record) -> bool:
    """Whether it has one of the forms that we read, be it broken."""
    try:
        return contents(record) is not None
    except NextmoveError:
        return True


def paths_in(sources: Sources) -> list[Path]:
    listed = sources if isinstance(sources, list | tuple) else [sources]
    return [Path(source) for source in listed if isinstance(source, str | os.PathLike)]


def are_paths(sources: Sources) -> bool:
    return len(paths_in(sources)) == (len(sources) if isinstance(sources, list | tuple) else 1) > 0


class Pass:
    """One reading of some logs. Its counts are whole once it has been walked."""

    def __init__(self, sources: Sources, options: Options = DEFAULTS) -> None:
        dialects(options.format)
        self._sources: Iterable[Any] = () if isinstance(sources, str | os.PathLike) else sources
        self._options = options
        self._found, self._ignored = find_files(paths := paths_in(sources))
        self._named = set(paths)
        self.title = ", ".join(map(str, paths or [IN_MEMORY]))
        self.notes = Notes()
        self.files: list[Path] = []  # those that held logs
        self.catalog: list[Listed] = []  # the tool lists that lay among them
        self.outcomes = Outcomes(options.outcomes) if options.outcomes else None
        self._reader, self._gatherer = SegmentReader(options.format), Gatherer(self.notes)
        self._threads, self._finish = Threads(self.notes.add), Finisher(self.outcomes, self.notes)
        self._seen = {file.resolve() for file in self._found}
        self._order = count()
        self._used = 0  # spans and conversations
        self._number = 0  # of the record in its file, broken ones counted, so that skipping them moves no id

    @property
    def merged(self) -> int:
        return self._threads.merged

    def __iter__(self) -> Iterator[Found]:
        own = self._options.outcomes.resolve() if self._options.outcomes else None
        for file in self._ignored:
            if file.resolve() != own:
                self.notes.add(_NOT_LOGS, file)
        for file in self._found:  # a file's sequel is added meanwhile
            if file.resolve() != own or file in self._named:
                yield from self._file(file)
        yield from self._in_memory()
        yield from self._drain()
        if self.outcomes and (unmatched := self.outcomes.unmatched):
            shown = ", ".join(map(repr, unmatched[:10])) + (", ..." if unmatched[10:] else "")
            self.notes.add("outcomes whose id matches no episode", shown, len(unmatched))

    def _drain(self) -> Iterator[Found]:
        yield from self._bundles(self._gatherer.rest())
        yield from self._finish.segments(self._threads.release())

    def _in_memory(self) -> Iterator[Found]:
        self._number = 0
        for number, source in enumerate(_rows(self._sources), 1):
            if isinstance(source, Episode):
                yield from self._drain()
                yield self._finish.episode(source, "episodes")
            elif not isinstance(source, str | os.PathLike):
                record = Record(source, IN_MEMORY, 0, number, size=_TYPICAL_SIZE)
                if not (yield from self._record(record)):
                    self._bad(_unknown(record))
            elif not isinstance(self._sources, list | tuple):
                raise NextmoveError(f"{source}: give paths as a list.")

    def _file(self, file: Path) -> Iterator[Found]:
        """A file without any log is passed over if it is a catalog, or if it merely lay in a folder."""
        if is_decision_log(file):
            yield from self._drain()
            for episode in read_decision_log(file, self.notes.add, self._bad):
                self.files += [] if self.files[-1:] == [file] else [file]
                yield self._finish.episode(episode, DECISION_LOG)
            return
        stray, strays, is_log, catalog = None, 0, False, list[Listed]()
        self._number, used = 0, self._used
        try:
            for record in read_records(file, self._unparsed):
                if (yield from self._record(record)):
                    is_log = True
                elif not is_log and is_catalog(record.value):
                    catalog += listed_in(record.value, file)
                    stray, strays = stray or record, strays + 1
                    continue
                else:
                    stray, strays = stray or record, strays + 1
                if stray and (is_log or file in self._named):
                    self._bad(_unknown(stray), strays)
                    stray, strays = None, 0
        except CutOffError as error:
            self.notes.add("files used only up to where they are cut off", error.where)
        else:
            if not is_log:
                self.notes.add(_NOT_LOGS, file)
                self.catalog += catalog
        self.files += [file] if is_log else []
        yield from self._bundles(self._gatherer.rows())
        if is_log and self._used == used:
            self.notes.add("files in which no record holds a message", file)

    def _record(self, record: Record) -> Generator[Found, None, bool]:
        """Gives whether it is of a form that we read."""
        self._number += 1
        if is_decision_record(record.value):
            raise NextmoveError(
                f"{record.where}: a decision log needs a file of its own, with one record a line. Give it as it was "
                "written."
            )
        try:
            held = contents(record, self._options.format)
        except NextmoveError as error:
            self._bad(_at(record.where, error))
            return True
        if held is None:
            return False
        for place, content in enumerate(held):
            size, is_row = record.size // len(held), isinstance(content, MessageRow)
            number = max(record.array, 1) if is_row else self._number
            name = f"{record.path}:{number}" if len(self._found) > 1 else str(number)
            where = record.where + (
                f", episode {place + 1}" if len(held) > 1 and isinstance(content, Transcript) else ""
            )
            yield from self._content(content, record, Origin((next(self._order), 0), where, name), size)
        return True

    def _content(self, content: Content, record: Record, origin: Origin, size: int) -> Iterator[Found]:
        self._used += not isinstance(content, MessageRow)
        if not isinstance(content, Transcript):
            yield from self._bundles(self._gatherer.add(content, record, origin, size))
            return
        if content.skipped:
            self.notes.add(content.skipped, origin.where)
            return
        self._follow(content.sequel)
        try:
            arrival = self._reader.read(content, origin, size)
        except NextmoveError as error:
            self._bad(_at(origin.where, error))
        else:
            yield from self._finish.segments(self._threads.add(arrival))

    def _follow(self, sequel: Path | None) -> None:
        if sequel and not sequel.is_file():
            self.notes.add("continuations that are missing", sequel)
        elif sequel and sequel.resolve() not in self._seen:
            self._seen.add(sequel.resolve())
            self._found.append(sequel)

    def _bundles(self, bundles: Sequence[Bundle]) -> Iterator[Found]:
        for bundle in bundles:
            for arrival in self._mended(bundle):
                self._used += 1
                yield from self._finish.segments(self._threads.add(arrival))

    def _mended(self, bundle: Bundle) -> list[Arrival]:
        """A fault is looked for in each piece alone, so that it is named by its own line."""
        try:
            return self._arrivals(bundle, self.notes)
        except NextmoveError as error:
            fault = error
        sound = []
        for piece in bundle.pieces:
            try:
                self._arrivals(replace(bundle, pieces=[piece]), Notes())
                sound.append(piece)
            except NextmoveError as error:
                self._bad(_at(piece.where, error))
        if len(sound) == len(bundle.pieces):
            self._bad(_at(bundle.pieces[0].where, fault))
            return []
        return self._mended(replace(bundle, pieces=sound)) if sound else []

    def _arrivals(self, bundle: Bundle, notes: Notes) -> list[Arrival]:
        transcripts, (order, where, name) = bundle.transcripts(self._options.format, notes), bundle.origin
        size = bundle.size // max(len(transcripts), 1)
        origins = (Origin((order[0], place), where, name) for place in count())
        arrivals = [*map(self._reader.read, transcripts, origins, repeat(size))]
        if arrivals and (spans := bundle.spans):
            with well_formed("the trace", "as spans"):
                arrivals = stitched(arrivals)
                listed = {tool.name for each in arrivals for tool in each.segment.tools}
                note_lost_calls(tool_runs(spans, listed), (each.segment for each in arrivals), notes)
        kept = []
        for arrival in arrivals:
            segment = arrival.segment
            if segment.about.is_call and _is_blank(segment):
                notes.add(NO_CONTENT, where)
            elif segment.about.is_call or any(event.kind != "system" for event in segment.events):
                kept.append(arrival)
        return kept

    def _unparsed(self, error: NextmoveError) -> None:
        self._number += 1
        self._bad(error)

    def _bad(self, error: NextmoveError, times: int = 1) -> None:
        if not self._options.skip_bad:
            raise error from None
        self.notes.add("broken records skipped", error, times)


def _is_blank(segment: Segment) -> bool:
    """Some tracers keep the shape of the messages when they are told to leave out the content."""
    said = {event.text for event in segment.events if event.kind == "user"}
    return bool(said) and said <= {"", HIDDEN} and not segment.skipped


def _rows(sources: Iterable[Any]) -> Iterable[Any]:
    if not hasattr(sources, "with_format"):
        return sources
    if isinstance(sources, dict):
        raise NextmoveError(f"The dataset has the splits {', '.join(sources)}. Give one of them.")
    from nextmove.data.files.parquet import ROWS, table_records

    return (record.value for record in table_records(sources.with_format("arrow").iter(ROWS), IN_MEMORY))


def _at(where: str, error: NextmoveError) -> NextmoveError:
    return NextmoveError(f"{where}: {error}")


def _unknown(record: Record) -> NextmoveError:
    keys = ", ".join(map(repr, [*record.value][:8]))[:200] if isinstance(record.value, dict) else ""
    return NextmoveError(
        f"{record.where}: the record has no `messages`, and is in no other form that we read (its keys: "
        f"{keys or 'none'}). Remove it. {forms_read()}"
    )


def forms_read() -> str:
    return (
        "We read {messages, tools?, id?, task_id?, reward?}, requests with their responses, spans, and the exports of "
        f"Langfuse, LangSmith, MLflow, Braintrust, LiteLLM and Bedrock, in the formats {', '.join(format_names())}."
    )

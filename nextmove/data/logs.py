"""Logs as episodes: from files and folders to a dataset on disk that can be walked many times."""

import json
import logging
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.receipts import Receipt
from nextmove.cost import Usage
from nextmove.data.assembly.notes import Notes
from nextmove.data.catalogs import Catalogs, Given
from nextmove.data.decision_log.episodes import Unfinished
from nextmove.data.episodes import Episode
from nextmove.data.reading import DEFAULTS, Options, Pass, Sources
from nextmove.data.tool_files import ToolFiles
from nextmove.errors import NextmoveError

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger("nextmove")

MIN_TASKS = 5  # that a model can be calibrated on
_NAMED_BY = {"task_id": "`task_id`", "session": "session id", "request": "what the user asked, for want of a `task_id`"}
_BATCH = 32  # episodes in memory at once


@dataclass(frozen=True)
class Logs:
    """Every episode, failed ones included, in the order of the files."""

    catalog: dict[str, Tool]
    tasks: set[str]  # those with a decision in a successful episode
    decisions: int  # in successful episodes
    successful: int
    files: list[Path]  # those that held episodes
    _rows: "Dataset" = field(repr=False)
    _catalogs: Catalogs = field(repr=False)
    _only_sampled: bool = False
    rewarded: int = 0  # episodes whose outcome is known

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Episode]:
        for batch in self._rows.iter(_BATCH):
            for row in batch["episode"]:
                name, task, successful, unfinished, number, fields, model, charges, *marks = json.loads(row)
                events = tuple(map(Event._make, fields))
                tools = self._catalogs.tools(number, events)
                kind = Unfinished if unfinished else Episode
                joined, unchecked, unsampled = map(frozenset, marks)
                receipts = {place: Receipt(usage and Usage(*usage), *rest) for place, usage, *rest in charges}
                episode = kind(name, task, events, tools, successful, joined, unchecked, unsampled, receipts, model)
                yield (
                    replace(episode, unchecked=episode.unchecked | episode.unsampled) if self._only_sampled else episode
                )

    def fair_sample(self) -> "Logs":
        """Without the steps of a decision log that were checked only because the gate was unsure: those are hard."""
        sample, decisions = replace(self, _only_sampled=True), Counter[str]()
        for episode in sample:
            decisions.update(episode.task for _ in episode.decisions() if episode.successful)
        return replace(sample, tasks=set(decisions), decisions=decisions.total())


@contextmanager
def read_logs(sources: Sources, tools: ToolFiles = None, options: Options = DEFAULTS) -> Iterator[Logs]:
    """Read the logs once into a temporary dataset, which lasts as long as the context."""
    survey = _Survey(sources, tools, options)  # before the slow import, so that a wrong path fails at once

    from datasets import Dataset, Features, Value
    from datasets.arrow_writer import ArrowWriter

    with TemporaryDirectory(prefix="nextmove-", ignore_cleanup_errors=True) as folder:
        # `Dataset.from_generator` would wrap our errors, draw its own progress and pickle the reader for a cache key.
        file = str(Path(folder) / "episodes.arrow")
        features = Features({"episode": Value("large_binary")})
        try:
            with ArrowWriter(path=file, features=features, writer_batch_size=_BATCH) as writer:
                for episode, number in survey.run():
                    marks = map(sorted, (episode.joined, episode.unchecked, episode.unsampled))
                    charges = [(place, *receipt) for place, receipt in episode.receipts.items()]
                    ending = (episode.successful, isinstance(episode, Unfinished))
                    row = (episode.id, episode.task, *ending, number, episode.events, episode.model, charges, *marks)
                    writer.write({"episode": json.dumps(row, default=astuple).encode()})
                writer.finalize()
        except OSError as error:
            raise NextmoveError(f"{folder}: cannot store the logs ({error}). Free space, or set TMPDIR.") from None
        rows, catalogs = Dataset.from_file(file), survey.catalogs
        counts = (survey.tasks, survey.decisions, survey.successful)
        yield Logs(catalogs.union, *counts, survey.logs.files, rows, catalogs, rewarded=survey.rewarded)


def iter_episodes(sources: Sequence[Any], tools: ToolFiles = None, options: Options = DEFAULTS) -> Iterator[Episode]:
    """The episodes that `read_logs` gives, without `datasets` or a copy on disk, for reading the files twice."""
    survey = _Survey(sources, tools, options)
    deque(survey.run(), maxlen=0)
    for found in Pass(sources, options):
        number = survey.catalogs.add(episode := found.episode)  # again, as a live log may have grown meanwhile
        yield replace(episode, tools=survey.catalogs.tools(number, episode.events))


def told_apart(named_by: Mapping[str, int]) -> str:
    """How the tasks were named, from the number of episodes for each way."""
    if len(named_by) == 1:
        return f"told apart by {_NAMED_BY[next(iter(named_by))]}"
    return "told apart " + ", and ".join(f"by {_NAMED_BY[way]} in {count} episodes" for way, count in named_by.items())


def count_decisions(episode: Episode, notes: Notes) -> int:
    """Those that training imitates."""
    decisions = sum(1 for _ in episode.decisions())
    if not decisions and not episode.unchecked:
        notes.add("episodes with no call or reply after a user message", episode.id)
    return decisions if episode.successful else 0


class _Survey:
    """The first pass over the logs, which gathers all that depends on more than one episode."""

    def __init__(self, sources: Sources, tools: ToolFiles, options: Options) -> None:
        self.logs, self._given = Pass(sources, options), Given(tools)
        self.catalogs = Catalogs(self._given)
        self.tasks: set[str] = set()
        self.decisions = self.successful = self.rewarded = 0

    def run(self) -> Iterator[tuple[Episode, int]]:
        """Yield each episode with the number of its catalog, and then report."""
        notes, total, bare, unknown, named_by = self.logs.notes, 0, 0, 0, Counter[str]()
        for found in self.logs:
            episode = found.episode
            self.rewarded += found.reward is not None
            if decisions := count_decisions(episode, notes):
                self.decisions += decisions
                self.tasks.add(episode.task)
            self.successful += episode.successful
            unknown += found.reward is None and episode.successful
            named_by[found.named_by] += 1
            total += 1
            bare += not episode.tools
            yield episode, self.catalogs.add(episode)
        self.catalogs.names.unlisted(notes)
        notes.report()
        if not self.decisions:
            raise NextmoveError(
                f"{self.logs.title}: no decisions to learn from (episodes: {total}, successful: {self.successful}). "
                "Give logs in which the assistant calls a tool or replies after a user message, with a reward of 1 or "
                "no reward. Of a decision log, only the strong LLM's whole steps count."
            )
        known = len(self.catalogs.union)
        if not self._given and not self.catalogs.names.listed:
            logger.warning("No tool catalog: inferred %d tools from the calls. Describe them with --tools.", known)
        elif bare and not self._given:
            logger.warning("Episodes that list no tools, and so are offered all %d in the logs: %d", known, bare)
        counts = {"successful": self.successful - unknown, "of unknown outcome": unknown}
        outcomes = " and ".join(f"{count} {what}" for what, count in counts.items() if count)
        logger.info("Read %d episodes: %s, with %d decisions.", total, outcomes, self.decisions)
        logger.info("Tasks to learn from: %d (%s).", len(self.tasks), told_apart(named_by))

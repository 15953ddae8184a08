"""A run that is over as an episode: its name, its task, its outcome, and how it ended."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from nextmove.data.assembly.joining import remember
from nextmove.data.assembly.notes import Notes
from nextmove.data.assembly.outcomes import Outcomes
from nextmove.data.assembly.segments import Run, add_results
from nextmove.data.decision_log.episodes import Unfinished
from nextmove.data.episodes import FINISHING_TOOLS, Episode

_MOST_SESSIONS = 5000
_UNUSED_VERDICT = (
    "episodes with no `reward` but a key that may be one, and which count as successful. Rename it, or give the "
    "outcomes with --outcomes."
)


class Found(NamedTuple):
    episode: Episode
    format: str
    reward: float | None
    copied: frozenset[int] = frozenset()  # the positions of steps that an earlier episode has
    is_open: bool = False  # it stops before the agent did


class Finisher:
    def __init__(self, outcomes: Outcomes | None, notes: Notes) -> None:
        self._outcomes, self._notes = outcomes, notes
        self._tasks: OrderedDict[str, str] = OrderedDict()  # by session
        self._counts: OrderedDict[tuple[str, str], int] = OrderedDict()  # by session and id

    def runs(self, runs: Iterable[Run]) -> Iterator[Found]:
        return map(self._run, runs)

    def episode(self, episode: Episode, form: str) -> Found:
        """One that was made elsewhere. In a decision log, the task is the session that named it."""
        if (reward := self._reward([episode.id, episode.task], None)) is not None:
            episode = replace(episode, successful=reward >= 1)
        return Found(episode, form, reward, is_open=isinstance(episode, Unfinished))

    def _run(self, run: Run) -> Found:
        add_results(run)
        about = run.about
        for kind, count in (+run.skipped).items():
            self._notes.add(kind, run.origin.where, count)
        name = first_name = about.id or about.session or run.origin.name
        task = about.task or run.request
        if about.session:  # a session's segments and sub-agents stay on one side of every split
            task = about.task or self._tasks.get(about.session) or task
            remember(self._tasks, about.session, task, _MOST_SESSIONS)
        if about.session or not about.id:
            count = self._counts.get((about.session, name), 0) + 1
            remember(self._counts, (about.session, name), count, _MOST_SESSIONS)
            name += f"#{count}" if count > 1 else ""
        reward = self._reward([name, first_name, about.session, *about.aliases], about.reward)
        if reward is None and about.verdict:
            self._notes.add(_UNUSED_VERDICT, f"`{about.verdict}` in {run.origin.where}")
        copied, untaught = (_steps(run, keys) for keys in (run.copied, run.untaught))
        episode = (Unfinished if about.unfinished else Episode)(
            name,
            task,
            tuple(run.events),
            run.tools,
            successful=not (about.failed or _gives_up(run)) if reward is None else reward >= 1,
            joined=frozenset(run.joined),
            unchecked=copied | untaught,
        )
        return Found(episode, about.format, reward, copied, about.unfinished or run.is_open)

    def _reward(self, names: list[str], logged: float | None) -> float | None:
        if self._outcomes is None:
            return logged
        if (reward := self._outcomes.reward(names)) is None and logged is None:
            self._notes.add("episodes that --outcomes does not name, and which count as successful", names[0])
        return logged if reward is None else reward


def _steps(run: Run, keys: set[int]) -> frozenset[int]:
    pairs = enumerate(zip(run.events, run.keys, strict=True)) if keys else ()
    return frozenset(place for place, (event, key) in pairs if key in keys and event.kind in ("call", "reply"))


def _gives_up(run: Run) -> bool:
    """ToolBench's agents do it through the finishing tool."""
    last = next((event for event in reversed(run.events) if event.kind == "call"), None)
    return last is not None and last.tool in FINISHING_TOOLS and '"return_type":"give_up' in last.arguments

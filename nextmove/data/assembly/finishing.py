"""A segment that is over as an episode: its name, its task, its outcome, and how it ended."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from typing import NamedTuple

from nextmove.conversation.tasks import task_of
from nextmove.data.assembly.joining import remember
from nextmove.data.assembly.notes import Notes
from nextmove.data.assembly.outcomes import Outcomes
from nextmove.data.assembly.segments import Segment, add_results
from nextmove.data.assembly.suspicions import Prefixes
from nextmove.data.decision_log.episodes import Unfinished
from nextmove.data.episodes import FINISHING_TOOLS, Episode

DECISION_LOG = "decision log"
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
    named_by: str = "task_id"  # what its task is named by: that, its "session", or its "request"


class Finisher:
    def __init__(self, outcomes: Outcomes | None, notes: Notes) -> None:
        self._outcomes, self._notes = outcomes, notes
        self._tasks: OrderedDict[str, str] = OrderedDict()  # by session
        self._prefixes = Prefixes(notes)
        self._counts: OrderedDict[tuple[str, str], int] = OrderedDict()  # by session and id

    def segments(self, segments: Iterable[Segment]) -> Iterator[Found]:
        return map(self._segment, segments)

    def episode(self, episode: Episode, form: str) -> Found:
        """One that was made elsewhere. In a decision log, the task is the session that named it."""
        if (reward := self._reward([episode.id, episode.task], None)) is not None:
            episode = replace(episode, successful=reward >= 1)
        named_by = (
            "request" if episode.task == task_of(episode.events) else "session" if form == DECISION_LOG else "task_id"
        )
        return Found(episode, form, reward, is_open=isinstance(episode, Unfinished), named_by=named_by)

    def _segment(self, segment: Segment) -> Found:
        add_results(segment)
        self._prefixes.add(segment)
        about = segment.about
        for kind, count in (+segment.skipped).items():
            self._notes.add(kind, segment.origin.where, count)
        name = first_name = about.id or about.session or segment.origin.name
        task = about.task or task_of(segment.events)
        if about.session:  # a session's segments and sub-agents stay on one side of every split
            is_talk = not any(event.kind == "call" for event in segment.events)  # perhaps no more than a greeting
            task = about.task or self._tasks.get(about.session) or (about.session if is_talk else task)
            remember(self._tasks, about.session, task, _MOST_SESSIONS)
        if about.session or not about.id:
            count = self._counts.get((about.session, name), 0) + 1
            remember(self._counts, (about.session, name), count, _MOST_SESSIONS)
            name += f"#{count}" if count > 1 else ""
        reward = self._reward([name, first_name, about.session, *about.aliases], about.reward)
        if reward is None and about.verdict:
            self._notes.add(_UNUSED_VERDICT, f"`{about.verdict}` in {segment.origin.where}")
        copied, untaught = (_steps(segment, keys) for keys in (segment.copied, segment.untaught))
        charged = _steps(segment, segment.receipts.keys()) - segment.joined - copied
        receipts = {place: segment.receipts[segment.keys[place]] for place in sorted(charged)}
        episode = (Unfinished if about.unfinished else Episode)(
            name,
            task,
            tuple(segment.events),
            segment.tools,
            successful=not (about.failed or _gives_up(segment)) if reward is None else reward >= 1,
            joined=frozenset(segment.joined),
            unchecked=copied | untaught,
            receipts=receipts,
            model=next((each.model for each in receipts.values() if each.model), about.receipt.model),
        )
        named_by = "task_id" if about.task else "session" if task == about.session != "" else "request"
        return Found(episode, about.format, reward, copied, about.unfinished or segment.is_open, named_by)

    def _reward(self, names: list[str], logged: float | None) -> float | None:
        if self._outcomes is None:
            return logged
        if (reward := self._outcomes.reward(names)) is None and logged is None:
            self._notes.add("episodes that --outcomes does not name, and which count as successful", names[0])
        return logged if reward is None else reward


def _steps(segment: Segment, keys: Set[int]) -> frozenset[int]:
    pairs = enumerate(zip(segment.events, segment.keys, strict=True)) if keys else ()
    return frozenset(place for place, (event, key) in pairs if key in keys and event.kind in ("call", "reply"))


def _gives_up(segment: Segment) -> bool:
    """ToolBench's agents do it through the finishing tool."""
    last = next((event for event in reversed(segment.events) if event.kind == "call"), None)
    return last is not None and last.tool in FINISHING_TOOLS and '"return_type":"give_up' in last.arguments

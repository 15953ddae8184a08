"""The steps of a decision log, joined into episodes that say which of them may be learned from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from nextmove.conversation.events import Tool
from nextmove.conversation.tasks import task_of
from nextmove.data.decision_log.following import Follower
from nextmove.data.decision_log.snapshots import Entries, Snapshot, calls_in, first_turn
from nextmove.data.episodes import Decision, Episode

Note = Callable[[str, object], None]  # counts a kind of thing that was left out, and where


class Unfinished(Episode):
    """The log does not show how it ended, so none of its replies marks the task as done."""

    def decisions(self) -> Iterator[Decision]:
        return (decision._replace(done=False) for decision in super().decisions())


class LoggedOutcome(NamedTuple):
    entries: Entries
    whole: bool  # the strong LLM took the step, with every tool
    by: Any = None


@dataclass
class LoggedStep:
    id: str
    where: str
    name: str  # of an episode that it starts: where it stood when it was written
    offered: frozenset[str] | None  # the tools that the gate chose: none for a reply, and None if it stood back
    may_reply: bool  # whether a reply is in keeping with the gate's result
    sampled: bool
    logged: dict[str, Any]  # its record, without the state
    outcome: LoggedOutcome | None = None
    conversation: str = ""  # the id of its first step, which may be in an earlier episode

    def obeyed_by(self, turn: Entries) -> bool:
        """By the tools alone, since a client may take the gate's tool and let an LLM write the arguments."""
        tools = [tool for tool, _ in calls_in(turn)]
        return self.offered is not None and (not self.offered.isdisjoint(tools) if tools else self.may_reply)


class LoggedEpisode(NamedTuple):
    episode: Episode
    steps: list[tuple[int, LoggedStep]]  # by position, the gate's own included


@dataclass
class _Conversation:
    id: str
    task: str  # empty until its session or its first call has settled it
    tools: tuple[Tool, ...]
    entries: Entries  # the state of the latest step
    steps: list[tuple[int, LoggedStep]]  # by position
    unnamed: list[LoggedEpisode] = field(default_factory=list)  # its earlier episodes, which wait for the task


class Conversations:
    """Holds only those that may still go on."""

    def __init__(self, note: Note) -> None:
        self._note = note
        self._follower: Follower[_Conversation] = Follower()
        self._steps: dict[str, LoggedStep] = {}

    def add(
        self, step: LoggedStep, state: Snapshot, session: str | None, tools: tuple[Tool, ...]
    ) -> Iterator[LoggedEpisode]:
        """Yields the episodes that are over."""
        conversation = _Conversation(step.id, session or "", tools, state.entries, [])
        if followed := self._follower.take(state, session, _expects):
            earlier, added = followed
            if not state.ordered:
                conversation.entries = _with_system(state.entries, earlier.entries) + added
            turn, outcome = first_turn(added), earlier.steps[-1][1].outcome
            as_recorded = outcome is None or (bool(turn) and calls_in(turn) == calls_in(outcome.entries))
            if as_recorded and conversation.entries == earlier.entries + added and tools == earlier.tools:
                conversation.steps = earlier.steps
            else:  # an episode has one history and one catalog, so it goes on as another
                earlier.unnamed.append(self._episode(earlier, turn if as_recorded else (), goes_on=True))
            conversation.id, conversation.task, conversation.unnamed = earlier.id, earlier.task, earlier.unnamed
            if conversation.unnamed and (conversation.task or calls_in(conversation.entries)):
                conversation.task = conversation.task or Snapshot(conversation.entries).task
                yield from _named(conversation.unnamed, conversation.task)
                conversation.unnamed = []
        conversation.steps.append((len(conversation.entries), step))
        self._steps[step.id], step.conversation = step, conversation.id
        if oldest := self._follower.wait(conversation, state, session):
            yield from self._ended(oldest)

    def settle(self, step: str, outcome: LoggedOutcome, where: str) -> None:
        if step in self._steps:
            self._steps[step].outcome = outcome
        else:
            self._note("outcomes skipped because their decision is lost or long past", where)

    def rest(self) -> Iterator[LoggedEpisode]:
        return chain.from_iterable(map(self._ended, self._follower))

    def _ended(self, conversation: _Conversation) -> list[LoggedEpisode]:
        last = self._episode(conversation)
        return _named([*conversation.unnamed, last], conversation.task or task_of(last.episode.events))

    def _episode(self, conversation: _Conversation, seen_next: Entries = (), goes_on: bool = False) -> LoggedEpisode:
        last = conversation.steps[-1][1]
        entries = conversation.entries + (seen_next or (last.outcome.entries if last.outcome else ()))
        checked, sampled = set[int](), set[int]()
        for position, step in conversation.steps:
            self._steps.pop(step.id, None)
            turn = first_turn(entries[position:])
            if not turn:
                self._note("decisions skipped because the log does not show what was done", step.where)
            elif step.outcome.whole if step.outcome else not step.obeyed_by(turn):
                # A turn's later calls are decided on the results of its earlier ones, which an outcome lacks.
                checked.update(range(position, position + (1 if step is last and not seen_next else len(turn))))
                sampled.update(range(position, position + len(turn)) if step.sampled else ())
            else:
                self._note("decisions left out because the gate made or narrowed them", step.where)

        # What came before the log began may be the gate's doing too.
        acted = frozenset(place for place, (event, _) in enumerate(entries) if event.kind in ("call", "reply"))
        finished = not goes_on and bool(entries) and entries[-1].event.kind == "reply"
        episode = (Episode if finished else Unfinished)(
            id=conversation.steps[0][1].name,
            task=conversation.task,
            events=tuple(event for event, _ in entries),
            tools=conversation.tools,
            joined=frozenset(place for place, entry in enumerate(entries) if entry.joined),
            unchecked=acted - checked,
            unsampled=acted - sampled,
        )
        return LoggedEpisode(episode, conversation.steps)


def _expects(conversation: _Conversation, added: Entries) -> bool:
    step, turn = conversation.steps[-1][1], first_turn(added)
    if step.outcome:
        return calls_in(turn) == calls_in(step.outcome.entries) and _said(turn) == _said(step.outcome.entries)
    return step.obeyed_by(turn)


def _named(episodes: list[LoggedEpisode], task: str) -> list[LoggedEpisode]:
    return [each._replace(episode=replace(each.episode, task=task)) for each in episodes]


def _said(entries: Entries) -> list[str]:
    return [event.text for event, _ in entries if event.kind == "reply"]


def _with_system(new: Entries, old: Entries) -> Entries:
    system = (entry for entry in new if entry.event.kind == "system")
    return (*system, *(entry for entry in old if entry.event.kind != "system"))

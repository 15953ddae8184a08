"""What the benchmarks replay: episodes step by step, over a catalog of 101 options."""

import json
import logging
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.conversation.events import REPLY, Event
from nextmove.conversation.states import chat_state
from nextmove.data.episodes import Episode
from nextmove.data.logs import iter_episodes
from nextmove.data.synthetic import write_synthetic_log
from nextmove.model.hub import located
from nextmove.training.distractors import strangers

logger = logging.getLogger("nextmove")

OPTIONS = 101
_EPISODES = 40


class ReplayedStep(NamedTuple):
    events: tuple[Event, ...]
    new: tuple[Event, ...]  # since the step before
    state: dict[str, Any]


def model_and_logs(folder: Path | None, paths: Sequence[Path], device: str, scratch: Path) -> tuple[Path, list[Path]]:
    """What the user gave, with a synthetic stand-in for whichever is missing."""
    if not paths:
        logger.warning("No LOGS given: replaying a synthetic log, whose messages are shorter than a real agent's.")
        paths = [scratch / "replayed.jsonl"]
        write_synthetic_log(paths[0], _EPISODES, seed=1)
    if folder is None:
        from nextmove.train import Settings, train

        logger.info("No MODEL given: training one on a synthetic log.")
        folder, log = scratch / "model", scratch / "training.jsonl"
        write_synthetic_log(log, _EPISODES, seed=0)
        train([log], folder, Settings(device=device))
    return located(folder), list(paths)


def sample_episodes(paths: Sequence[Path]) -> list[Episode]:
    """One episode a task, because runs of one task share their results and would flatter the cache."""
    by_task: dict[str, Episode] = {}
    for episode in iter_episodes(paths):
        if episode.successful and any(episode.decisions()):
            by_task.setdefault(episode.task, episode)
        if len(by_task) == _EPISODES:
            break
    return list(by_task.values())


def catalog(episodes: Sequence[Episode]) -> dict[str, str]:
    """Replying and the episodes' tools, filled up with unrelated ones."""
    options = {REPLY: "Reply to the user."} | {tool.name: tool.description for each in episodes for tool in each.tools}
    fillers = ((f"{each.tool.name}_v{n}", each.tool.description) for n in count(1) for each in strangers())
    return dict(islice((options | dict(islice(fillers, OPTIONS))).items(), OPTIONS))


def replayed_steps(episode: Episode) -> Iterator[ReplayedStep]:
    start = 0
    for position, _, _ in episode.decisions():
        events = episode.events[:position]
        # Through JSON, so that no string arrives with its hash already computed.
        yield ReplayedStep(events, events[start:], json.loads(json.dumps(chat_state(events))))
        start = position

"""Training logs: a stand-in's runs, alone in the world."""

import gzip
import json
import logging
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from nextmove.bench.world import TRAINING_TASKS
from nextmove.bench.world.catalog import CATALOG, TOOL_LIST
from nextmove.bench.world.judge import judge
from nextmove.bench.world.playing import play
from nextmove.bench.world.splits import Split, make_tasks
from nextmove.bench.world.stand_ins import STRONG, StandIn
from nextmove.bench.world.tasks import Task
from nextmove.bench.world.world import World
from nextmove.conversation import openai_chat
from nextmove.data.episodes import Episode
from nextmove.data.writing import episode_line

logger = logging.getLogger("nextmove")


def episodes(tasks: int = TRAINING_TASKS, seed: int = 0, split: Split = "training") -> Iterator[Episode]:
    """One run of each task by the first strong stand-in, errors and all."""
    for task in make_tasks(split, tasks, seed):
        world = World(task)
        run = play(world, StandIn(STRONG[0], world, seed))
        yield Episode(task.id, logged_task(task), openai_chat.events(run.messages), CATALOG, judge(world.state).success)


def logged_task(task: Task) -> str:
    """Runs of one wording are one task in the log, or held-out figures would come from wordings that were learned."""
    return sha256(task.wording.encode()).hexdigest()[:12]


def write_logs(path: Path, tasks: int = TRAINING_TASKS, seed: int = 0, split: Split = "training") -> None:
    """A name that ends in .gz is compressed."""
    successful = decisions = 0
    # With no time in its header, the same seed gives the same bytes.
    with gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) if path.suffix == ".gz" else path.open("wb") as file:
        for episode in episodes(tasks, seed, split):
            file.write(episode_line(episode, synthetic=True).encode())
            successful += episode.successful
            decisions += sum(episode.successful for _ in episode.decisions())
    logger.info("Wrote %d episodes to %s: %d successful, with %d decisions.", tasks, path, successful, decisions)


def write_tools(path: Path) -> None:
    path.write_text(json.dumps(TOOL_LIST, indent=1) + "\n", encoding="utf-8")

"""Starts trainings and replays, one of each at a time, and enters what they give in the ledger."""

import json
import logging
import pickle
import shutil
import sqlite3
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from nextmove.errors import NextmoveError, first_line
from nextmove.model.folder import read_manifest
from nextmove.serve.proxy.learning.coach import replaying
from nextmove.serve.proxy.learning.coach.evidence import Evidence
from nextmove.serve.proxy.learning.coach.examples import Examples, write_log
from nextmove.serve.proxy.learning.coach.jobs import Job
from nextmove.serve.proxy.learning.ledger.database import Ledger
from nextmove.serve.proxy.learning.ledger.episodes import read_episode
from nextmove.serve.proxy.learning.ledger.models import MODELS, model_folder
from nextmove.serve.proxy.learning.ledger.setups import prices_in
from nextmove.serve.proxy.learning.options import Options

logger = logging.getLogger("nextmove")

WORK = "work"
RETRY_SECONDS = 60.0  # and for a training, twice as long after each failure
_LONGEST_RETRY = 6 * 3600


class _Training(NamedTuple):
    job: Job
    agent: sqlite3.Row
    examples: Examples


class _Replay(NamedTuple):
    job: Job
    agent: str
    model: int
    episodes: Sequence[sqlite3.Row]


class Workshop:
    """For the one replica that leads."""

    def __init__(self, ledger: Ledger, options: Options) -> None:
        self._ledger, self._options = ledger, options
        self._training: _Training | None = None
        self._replay: _Replay | None = None
        self._is_closed = False
        self._failed: dict[int, tuple[float, str]] = {}  # replays, by model
        if ledger.folder:
            for left in (ledger.folder / WORK).glob("nextmove-*"):
                shutil.rmtree(left, ignore_errors=True)
            self.sweep()

    @property
    def trains(self) -> str | None:
        """The agent whose model is being trained."""
        return self._training.agent["id"] if self._training else None

    @property
    def replays(self) -> str | None:
        """The agent whose model is being replayed."""
        return self._replay.agent if self._replay else None

    def replay_failure(self, model: int) -> str:
        at, failure = self._failed.get(model, (0, ""))
        return failure if time.time() < at + RETRY_SECONDS else ""

    def train(self, agent: sqlite3.Row, examples: Examples) -> None:
        def prepare(folder: Path) -> Sequence[object]:
            write_log(self._ledger, examples, folder / "episodes.jsonl")
            return [*self._options.trainer, folder / "episodes.jsonl", "--out", folder / "model"]

        if self._is_closed:
            return
        try:
            self._training = _Training(self._start(prepare), agent, examples)
            logger.info("Agent %s: training on %d episodes.", agent["id"], len(examples.episodes))
        except OSError as error:
            self._put_off(agent, first_line(error))

    def replay(self, setup: sqlite3.Row, evidence: Evidence) -> None:
        """Unless a replay is running, or this model's has just failed."""
        if self._is_closed or self._replay or self.replay_failure(evidence.model):
            return
        pairs = [(row, episode) for row in evidence.batch if (episode := read_episode(self._ledger, row["id"]))]
        if not pairs:
            return
        model, episodes = model_folder(self._ledger, evidence.model), [episode for _, episode in pairs]
        options = self._options
        is_given = options.model and options.model.resolve() == model  # a learned model makes reads, by its own rule
        writes, tau = (options.allow_writes, options.tau) if is_given else (False, None)
        order = replaying.Order(model, episodes, prices_in(setup), options.tools, writes, tau)

        def prepare(folder: Path) -> Sequence[object]:
            (folder / replaying.ORDER).write_bytes(pickle.dumps(tuple(order)))
            return [sys.executable, "-m", replaying.__name__, folder]

        try:
            self._replay = _Replay(self._start(prepare), setup["agent"], evidence.model, [row for row, _ in pairs])
        except OSError as error:
            self._failed[evidence.model] = time.time(), first_line(error)

    def collect(self) -> None:
        """Take in the jobs that are over."""
        if (replay := self._replay) and replay.job.is_over:
            self._replay = None
            with closing(replay.job):
                self._enter_replay(replay)
        if (training := self._training) and training.job.is_over:
            self._training = None
            with closing(training.job):
                self._enter_model(training)

    def sweep(self) -> None:
        """Remove the models that no setup has or had, but for each agent's newest, and what a crash left behind."""
        self._ledger.run(
            """DELETE FROM models WHERE agent IS NOT NULL AND id NOT IN (SELECT max(id) FROM models GROUP BY agent)
            AND NOT EXISTS (SELECT 1 FROM setups WHERE models.id IN (model, previous))"""
        )
        if self._ledger.folder:
            kept = {self._ledger.folder / row["folder"] for row in self._ledger.rows("SELECT folder FROM models")}
            kept = {folder.resolve() for folder in kept}
            for folder in (self._ledger.folder / MODELS).glob("learned-*"):
                if folder.resolve() not in kept:
                    shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        for running in (self._training, self._replay):
            if running:
                running.job.close()
        self._training = self._replay = None
        self._is_closed = True

    def _start(self, prepare: Callable[[Path], Sequence[object]]) -> Job:
        if work := self._ledger.folder and self._ledger.folder / WORK:
            work.mkdir(0o700, exist_ok=True)
        folder = Path(mkdtemp(prefix="nextmove-", dir=work)).resolve()
        try:
            return Job(prepare(folder), folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise

    def _enter_replay(self, replay: _Replay) -> None:
        if failure := replay.job.failure:
            logger.warning("A replay failed, with %s", failure)
            self._failed[replay.model] = time.time(), failure
            return
        rows = json.loads((replay.job.folder / replaying.RESULTS).read_bytes())
        with self._ledger.transaction():
            for episode, row in zip(replay.episodes, rows, strict=True):
                both = "SELECT 1 FROM episodes e, models m WHERE e.id = ? AND m.id = ?"
                if self._ledger.value(both, episode["id"], replay.model):  # either may have gone meanwhile
                    self._ledger.insert(
                        "replays", episode=episode["id"], model=replay.model, turns=episode["had"], **row
                    )

    def _enter_model(self, training: _Training) -> None:
        """The folder is whole and in its place before the ledger names it."""
        (job, agent, examples), ledger = training, self._ledger
        assert ledger.folder
        place = Path(MODELS, job.folder.name.replace("nextmove", "learned"))
        try:
            if failure := job.failure:
                raise NextmoveError(failure)
            name = read_manifest(job.folder / "model").name
            for path in (job.folder / "model", *(job.folder / "model").rglob("*")):  # copies keep their modes
                path.chmod(path.stat().st_mode & 0o700)
            (ledger.folder / MODELS).mkdir(0o700, exist_ok=True)
            (job.folder / "model").rename(ledger.folder / place)
        except (NextmoveError, OSError) as error:
            self._put_off(agent, str(error))
            return
        with ledger.transaction():
            if ledger.value("SELECT drifted FROM agents WHERE id = ?", agent["id"]) == agent["drifted"]:
                model = ledger.insert("models", agent=agent["id"], name=name, folder=str(place))
                for task in examples.tasks:
                    ledger.insert("trained_tasks", model=model, task=task)
                done = {"trained": examples.at, "examples": len(examples.episodes), "failures": 0, "failure": ""}
                ledger.update("agents", agent["id"], **done)
                logger.info("Agent %s: %s is trained, and goes on trial.", agent["id"], name)
        self.sweep()

    def _put_off(self, agent: sqlite3.Row, failure: str) -> None:
        logger.warning("Agent %s: training failed, and will be tried again: %s", agent["id"], failure)
        retry = time.time() + min(RETRY_SECONDS * 2 ** min(agent["failures"], 20), _LONGEST_RETRY)
        self._ledger.update("agents", agent["id"], failures=agent["failures"] + 1, failure=failure, retry=retry)

"""Moves each setup through its stages: recording, training, shadow, answering, and back to shadow."""

import json
import logging
import sqlite3
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from filelock import FileLock, Timeout

from nextmove.serve.proxy.learning.coach.evidence import Evidence, drift, evidence, objection
from nextmove.serve.proxy.learning.coach.examples import Examples, examples_for
from nextmove.serve.proxy.learning.coach.workshop import Workshop
from nextmove.serve.proxy.learning.hints import Hints
from nextmove.serve.proxy.learning.ledger.database import LEADER_LOCK, Ledger, as_json
from nextmove.serve.proxy.learning.ledger.episodes import prune
from nextmove.serve.proxy.learning.ledger.models import promote, withdraw
from nextmove.serve.proxy.learning.options import Options
from nextmove.serve.proxy.learning.roster import Roster

logger = logging.getLogger("nextmove")

GATHER_SECONDS = 10.0  # a few episodes wait so long for others, as each replay has to load its model
_FIRST_VERDICT, _AUDIT, _MORE_TRIAL = range(3)  # replays, the most urgent first


class Standing(NamedTuple):
    stage: str
    waiting: str = ""


class Coach:
    """Every replica has one, and the one that holds the folder's lock does the work."""

    def __init__(self, ledger: Ledger, options: Options, hints: Hints, roster: Roster) -> None:
        self._ledger, self._options, self._hints, self._roster = ledger, options, hints, roster
        self._lock = ledger.folder and FileLock(ledger.folder / LEADER_LOCK, mode=0o600, thread_local=False)
        self._workshop: Workshop | None = None
        self._wanted: list[tuple[int, sqlite3.Row, Evidence]] = []  # the replays that this step has asked for
        self._due: tuple[sqlite3.Row, Examples] | None = None  # and the training

    def step(self) -> None:
        """Never waits for a job."""
        if not (workshop := self._workshop or self._lead()):
            return
        ledger, options = self._ledger, self._options
        prune(ledger, time.time() - options.keep_days * 86400, options.keep_mb * 1e6)
        workshop.collect()
        trainings, self._wanted, self._due = dict[str, Standing](), [], None
        for setup in ledger.rows("SELECT * FROM setups ORDER BY seen DESC"):
            standing = self._standing(workshop, setup, trainings)
            if standing != (setup["stage"], setup["waiting"]):
                ledger.update("setups", setup["id"], **standing._asdict())
        for _, setup, wanted in sorted(self._wanted, key=lambda each: each[0]):
            workshop.replay(setup, wanted)
        # A trial takes seconds and can start the saving, so it does not share the cores with the next training.
        if self._due and not (workshop.replays and any(urgency == _FIRST_VERDICT for urgency, *_ in self._wanted)):
            workshop.train(*self._due)
        busy = (workshop.trains or "", workshop.replays or "")
        ledger.run("UPDATE agents SET busy = NOT busy WHERE busy != (id IN (?, ?))", *busy)

    def close(self) -> None:
        if self._workshop:
            self._workshop.close()
            with suppress(sqlite3.Error, OSError):
                self.step()  # so that `status` tells of the last requests too
            self._workshop = None
        if self._lock:
            self._lock.release(force=True)

    def _lead(self) -> Workshop | None:
        with suppress(Timeout):
            if self._lock:
                self._lock.acquire(blocking=False)
            self._workshop = Workshop(self._ledger, self._options)
        return self._workshop

    def _standing(self, workshop: Workshop, setup: sqlite3.Row, trainings: dict[str, Standing]) -> Standing:
        if self._options.mode == "off":
            return Standing("metering", "A start without --mode off.")
        if not json.loads(setup["names"]):
            return Standing("metering", "Requests with tools.")
        reads = self._hints.of(setup)
        if as_json(reads.names) != setup["reads"]:
            self._ledger.update("setups", setup["id"], reads=as_json(reads.names))
        if reads.missing:
            return Standing("recording" if self._options.learns else "metering", reads.missing)
        agent = self._ledger.rows("SELECT * FROM agents WHERE id = ?", setup["agent"])[0]
        if agent["id"] not in trainings:
            trainings[agent["id"]] = self._train(workshop, agent)
        if not setup["answering"]:
            return self._in_shadow(workshop, setup, agent) or trainings[agent["id"]]
        if problem := self._roster.objection(setup["id"]):
            stage, waiting = self._trial(workshop, setup, agent, [self._newest(agent)]) or trainings[agent["id"]]
            return Standing(stage, f"{waiting} The model that it has makes no call here: {problem}.")

        audits = evidence(self._ledger, setup["id"], setup["model"], setup["since"], unseen_by=None)
        self._want(setup, audits, _AUDIT)
        if cause := drift(audits):
            logger.warning("Agent %s is back in shadow, for %s.", agent["id"], cause)
            with self._ledger.transaction():
                withdraw(self._ledger, setup["id"], agent["id"], cause)
            return Standing("shadow", "New traffic to try the model on.")
        if (newest := self._newest(agent)) and newest not in (setup["model"], setup["previous"]):
            self._try(workshop, setup, agent, newest)
        if self._options.mode == "shadow":
            return Standing("shadow", "A start without --mode shadow.")
        if failure := self._roster.failures.get(setup["model"]):
            return Standing("recording", f"Its model to load: {failure}. `nextmove restore` gives the previous one.")
        failure = workshop.replay_failure(setup["model"])
        return Standing("answering", failure and f"Audits to work again. The last failed with {failure}")

    def _in_shadow(self, workshop: Workshop, setup: sqlite3.Row, agent: sqlite3.Row) -> Standing | None:
        """None if there is no model to try."""
        elsewhere = """SELECT model FROM setups JOIN models m ON m.id = model
            WHERE setups.agent = ? AND NOT retired ORDER BY answering DESC, since DESC"""
        models = (self._newest(agent), setup["model"] or self._ledger.value(elsewhere, agent["id"]))
        return self._trial(workshop, setup, agent, models)

    def _trial(
        self, workshop: Workshop, setup: sqlite3.Row, agent: sqlite3.Row, models: Iterable[int | None]
    ) -> Standing | None:
        waits = []
        for model in dict.fromkeys(filter(None, models)):
            if not (waiting := self._try(workshop, setup, agent, model)):
                return Standing("shadow", "The promoted model to load.")
            waits.append(waiting)
        more = " Another model is being trained." if workshop.trains == agent["id"] else ""
        return Standing("shadow", waits[0] + more) if waits else None

    def _try(self, workshop: Workshop, setup: sqlite3.Row, agent: sqlite3.Row, model: int) -> str:
        """Promote the model if it pays on tasks that it never saw. Gives what that waits for."""
        trial, rival = evidence(self._ledger, setup["id"], model, agent["drifted"], unseen_by=model), None
        self._want(setup, trial, _FIRST_VERDICT if trial.tasks < self._options.trial_tasks else _MORE_TRIAL)
        if failure := workshop.replay_failure(model):
            return f"The trial to work. It failed with {failure}"
        if trial.tasks < self._options.trial_tasks:
            if len({row["task"] for row in (*trial.replayed, *trial.waiting)}) >= self._options.trial_tasks:
                return "The result of the model's trial."
            return f"More tasks to try the model on: it has {trial.tasks} of {self._options.trial_tasks}."
        if setup["answering"]:
            rival = evidence(self._ledger, setup["id"], setup["model"], agent["drifted"], model)
            tried = {row["id"] for row in trial.replayed}
            if missing := [row for row in rival.waiting if row["id"] in tried]:
                self._wanted.append((_FIRST_VERDICT, setup, rival._replace(waiting=missing)))
                return "The result of the model's trial."
        if problem := objection(trial, rival):
            return f"A model that pays. On {trial.tasks} tasks that the latest never saw, {problem}."
        if self._options.mode == "shadow":
            return "A start without --mode shadow. The model pays."
        promote(self._ledger, setup["id"], model)
        self._wanted.clear()
        logger.info("Agent %s: a model paid on %d unseen tasks, and now answers.", agent["id"], trial.tasks)
        workshop.sweep()
        return ""

    def _want(self, setup: sqlite3.Row, evidence: Evidence, urgency: int) -> None:
        """Ask for a replay of the episodes that wait, once they are many or have waited long."""
        is_old = any(row["seen"] < time.time() - GATHER_SECONDS for row in evidence.waiting)
        if is_old or len(evidence.waiting) >= self._options.trial_tasks:
            self._wanted.append((urgency, setup, evidence))

    def _newest(self, agent: sqlite3.Row) -> int | None:
        query = "SELECT iif(retired, NULL, id) FROM models WHERE agent = ? ORDER BY id DESC LIMIT 1"
        newest: int | None = self._ledger.value(query, agent["id"])
        return newest

    def _train(self, workshop: Workshop, agent: sqlite3.Row) -> Standing:
        """Ask for a training if one is due. Gives the standing of the agent's setups that have no model to try."""
        if not self._options.learns:
            return Standing("metering", "A model, or a start with --learn.")
        if workshop.trains != agent["id"]:
            if time.time() < agent["retry"]:
                return Standing("recording", f"Training to work. It will be tried again, after {agent['failure']}")
            examples = examples_for(self._ledger, agent, self._options)
            if examples.lacking or workshop.trains:
                return Standing("recording", examples.lacking or "Another agent's training to end.")
            self._due = self._due or (agent, examples)
        return Standing("training", "Training to end.")

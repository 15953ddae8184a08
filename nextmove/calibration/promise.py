"""`--risk` and `--goal`, for `train` and `calibrate` alike: what was asked for, and held-out replays to meet it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.calibration.goals import DECISIONS, NEEDLESS, Aim, choose_goal
from nextmove.calibration.sampling import spread_over_tasks
from nextmove.calibration.thresholds import SHORTLIST_RATE, Promise, choose_thresholds
from nextmove.console import progress
from nextmove.conversation.events import Tool
from nextmove.data.episodes import Episode
from nextmove.data.logs import Logs
from nextmove.errors import NextmoveError
from nextmove.evaluate.replay import Rehearsal, replay, with_hints
from nextmove.gate.local import Local
from nextmove.gate.policy import Policy
from nextmove.gate.rules import Rule, read_rules
from nextmove.model.arrays import one_blas_thread
from nextmove.model.engine import Engine
from nextmove.model.folder import Manifest

logger = logging.getLogger("nextmove")


class Wishes(NamedTuple):
    """The flags. One that is left out keeps the value that the model has."""

    risk: float | None = None
    write_risk: float | None = None
    shortlist_rate: float | None = None
    rules: Path | None = None
    goal: str | None = None  # "cost", "turns" or "none"
    max_needless: float | None = None


NO_WISHES = Wishes()


class Mandate(NamedTuple):
    promise: Promise | None
    aim: Aim | None
    rules: Sequence[Rule]


def promise_of(wishes: Wishes, stored: Mapping[str, Any], tools: Iterable[Tool]) -> Mandate | None:
    """`stored` is the `gate` of the model that is being changed, if there is one."""
    known, risk, aim = {tool.name: tool for tool in tools}, wishes.risk or stored.get("risk"), _aim(wishes, stored)
    if risk is None and (wishes.write_risk or wishes.shortlist_rate or (wishes.rules and not aim)):
        raise NextmoveError("--write-risk, --shortlist-rate and --rules need a --risk. Add one, such as 0.10.")
    if not (risk or aim):
        return Mandate(None, None, ()) if stored else None
    if not any(tool.read_only for tool in known.values()):
        logger.warning("No tool has a `readOnlyHint`, so all count as writes. Mark those that only read, in --tools.")
    rules = read_rules(wishes.rules, known) if wishes.rules else Policy.stored(stored, known).rules
    if risk is None:
        return Mandate(None, aim, rules)
    write_risk = wishes.write_risk or (None if wishes.risk else stored.get("write_risk"))  # a new --risk ends writes
    shortlist_rate = wishes.shortlist_rate or stored.get("shortlist_rate", SHORTLIST_RATE)
    return Mandate(Promise(risk, write_risk, shortlist_rate, rules), aim, rules)


def with_thresholds(engine: Engine, logs: Logs, members: Mapping[str, int | None], mandate: Mandate) -> Manifest:
    """`members` gives the held-out tasks, each with the member that has not seen it, or None if none has."""
    manifest = engine.manifest
    backends = {member: Local(engine.of_member(member)) for member in set(members.values())}

    def rehearsal(episode: Episode) -> Rehearsal:
        return Rehearsal(backends[members[episode.task]], with_hints(episode, manifest.tools))

    gate: dict[str, Any] = {"rules": [*map(asdict, mandate.rules)]} if mandate.aim else {}
    with one_blas_thread():
        if mandate.promise:
            policy = Policy({}, mandate.promise.open_thresholds, mandate.rules)
            episodes = (
                it for it in progress(logs, "Gate", len(logs), "episode") if it.successful and it.task in members
            )
            turns = [turn for it in map(rehearsal, episodes) for turn in replay(it.under(policy), it.episode)]
            gate = choose_thresholds(turns, mandate.promise)
        if mandate.aim:
            sample = [*map(rehearsal, spread_over_tasks(logs, DECISIONS, tasks=members))]
            gate["goal"] = choose_goal(mandate.aim, sample, Policy.stored(gate, {}))
    return replace(manifest, gate=gate)


def _aim(wishes: Wishes, stored: Mapping[str, Any]) -> Aim | None:
    old = stored.get("goal", {})
    if (name := wishes.goal or old.get("name", "none")) not in ("cost", "turns", "none"):
        raise NextmoveError(f"The goal is {name!r}. Give 'cost', 'turns' or 'none'.")
    if name != "none":
        return Aim(name, old.get("needless", NEEDLESS) if wishes.max_needless is None else wishes.max_needless)
    if wishes.max_needless is not None:
        raise NextmoveError("--max-needless needs a goal. Add --goal cost.")
    return None

"""`--risk`, for `train` and `calibrate` alike: what was asked for, and a replay of held-out tasks to meet it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from nextmove.calibration.thresholds import SHORTLIST_RATE, Promise, choose_thresholds
from nextmove.conversation.events import Tool
from nextmove.data.logs import Logs
from nextmove.errors import NextmoveError
from nextmove.evaluate.replay import Played, replay, with_hints
from nextmove.gate.policy import Policy
from nextmove.gate.rules import read_rules
from nextmove.model.arrays import one_blas_thread
from nextmove.model.encoder.runtimes import Device
from nextmove.model.engine import open_engine
from nextmove.model.folder import Manifest

logger = logging.getLogger("nextmove")


class Wishes(NamedTuple):
    """The flags. One that is left out keeps the value that the model has."""

    risk: float | None = None
    write_risk: float | None = None
    shortlist_rate: float | None = None
    rules: Path | None = None


NO_WISHES = Wishes()


def promise_of(wishes: Wishes, stored: Mapping[str, Any], tools: Iterable[Tool]) -> Promise | None:
    """`stored` is the `gate` of the model that is being changed, if there is one."""
    known = {tool.name: tool for tool in tools}
    if (risk := wishes.risk or stored.get("risk")) is None:
        if any(wishes):
            raise NextmoveError("--write-risk, --shortlist-rate and --rules need a --risk. Add one, such as 0.10.")
        return None
    if not any(tool.read_only for tool in known.values()):
        logger.warning("No tool has a `readOnlyHint`, so all count as writes. Mark those that only read, in --tools.")
    return Promise(
        risk,
        wishes.write_risk or (None if wishes.risk else stored.get("write_risk")),  # writes never outlive a new --risk
        wishes.shortlist_rate or stored.get("shortlist_rate", SHORTLIST_RATE),
        read_rules(wishes.rules, known) if wishes.rules else Policy.stored(stored, known).rules,
    )


def with_thresholds(
    folder: Path, manifest: Manifest, logs: Logs, members: Mapping[str, int | None], promise: Promise, device: Device
) -> Manifest:
    """`members` gives the held-out tasks, each with the member that has not seen it, or None if none has."""
    turns = replay_held_out(folder, manifest, logs, members, promise, device)
    return replace(manifest, gate=choose_thresholds(turns, promise))


def replay_held_out(
    folder: Path, manifest: Manifest, logs: Logs, members: Mapping[str, int | None], promise: Promise, device: Device
) -> Sequence[Played]:
    policy, turns = Policy({}, promise.open_thresholds, promise.rules), list[Played]()
    total = sum(episode.successful and episode.task in members for episode in logs)
    with tqdm(desc="Gate", total=total, unit="episode", mininterval=1) as bar, one_blas_thread():
        for member in set(members.values()):
            engine = open_engine(folder, device, manifest=manifest, member=member)
            for episode in logs:
                if episode.successful and members.get(episode.task, -1) == member:
                    turns += replay(engine, policy, with_hints(episode, manifest.tools))
                    bar.update()
    return turns

"""Finds the steps of a session or of an episode in some decision logs, and removes them."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from nextmove.data.decision_log.lines import DECISION, key_file, read_lines
from nextmove.data.decision_log.reader import read_steps
from nextmove.data.decision_log.rewriting import Sieve, rewrite
from nextmove.data.redaction.redactor import Redactor
from nextmove.errors import NextmoveError

_PLACE = re.compile(r"(.+), line (\d+)")


class Forgotten(NamedTuple):
    decisions: int
    outcomes: int
    torn_lines: int  # which cannot be read, and so may have been theirs
    unmatched: list[str]  # the sessions and episodes that no log has


def forget(logs: Sequence[Path], sessions: Collection[str] = (), episodes: Collection[str] = ()) -> Forgotten:
    """All the logs are surveyed first, as an outcome may follow its decision into the next file of a rotation."""
    names = _logged_names(logs, sessions)
    steps, surveyed, matched = set[str](), set[str](), set[str]()
    for log in logs:
        for record in read_lines(log):
            if record.value and record.value.get("kind") == DECISION:
                surveyed.add(step := str(record.value.get("id")))
                if (session := record.value.get("sessionId")) is not None and str(session) in names:
                    steps.add(step)
                    matched.add(names[str(session)])
        for name, own in _conversations(log, episodes).items():
            steps |= own
            matched.add(name)
    sieves = [Sieve(steps, names.keys(), surveyed) for _ in logs]
    for log, sieve in zip(logs, sieves, strict=True):
        rewrite(log, sieve)
    counts = (sum(getattr(sieve, name) for sieve in sieves) for name in Forgotten._fields[:3])
    return Forgotten._make([*counts, [name for name in (*sessions, *episodes) if name not in matched]])


def _logged_names(logs: Sequence[Path], sessions: Collection[str]) -> dict[str, str]:
    """Each session by the names that it may have in a log. A redacted one has a stand-in for an e-mail address, say."""
    keys = {file for log in logs for file in log.resolve().parent.glob(key_file(Path("*")).name)}
    own = [key for key in keys if any(log.resolve().name.startswith(key.stem) for log in logs)]
    redactors = [*map(Redactor.with_key_file, own)]
    return {name: each for each in sessions for name in (each, *(redactor.text(each) for redactor in redactors))}


def _conversations(log: Path, episodes: Collection[str]) -> dict[str, set[str]]:
    """The steps of each episode's conversation. An edited history goes on as another episode, with the same text."""
    if not episodes:
        return {}
    lines = {int(place[2]): name for name in episodes if (place := _PLACE.fullmatch(name)) and _names(place[1], log)}
    steps: dict[str, set[str]] = {}  # by conversation
    chosen: dict[str, str] = {}
    for episode, own in read_steps(log, note=lambda *_: None):
        conversation = own[0][1].conversation
        steps.setdefault(conversation, set()).update(ids := {step.id for _, step in own})
        by_place = lines.get(int(episode.id.rpartition(" ")[2]))
        chosen |= dict.fromkeys(filter(None, [by_place, *ids.intersection(episodes)]), conversation)
    return {name: steps[conversation] for name, conversation in chosen.items()}


def _names(written: str, log: Path) -> bool:
    try:
        return Path(written).resolve() == log.resolve()
    except (OSError, ValueError) as error:
        raise NextmoveError(f"The episode's id names no file ({error}). Copy it from `inspect --json`.") from None

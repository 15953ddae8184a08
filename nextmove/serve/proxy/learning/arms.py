"""Which episodes the gate may act in. The choice needs no memory, so every replica makes the same one."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import takewhile

from nextmove.conversation.events import Event

EPISODE_HEADER, TASK_HEADER = "x-nextmove-episode", "x-nextmove-task"
LONGEST_NAME = 200

_SESSION_HEADER = re.compile(r"(x-(.+-)?)?session[-_]id|thread-id")
_OPENING_CHARACTERS = 40  # a greeting is shorter, and must not put all conversations in one arm


class Arm(StrEnum):
    GATED = "gated"
    HOLDOUT = "holdout"
    AUDIT = "audit"
    SHADOW = "shadow"  # no model could have answered


def episode_name(headers: Mapping[str, str]) -> str:
    """What the client calls the conversation, if anything."""
    sessions = (headers[name] for name in sorted(headers) if _SESSION_HEADER.fullmatch(name))
    return (headers.get(EPISODE_HEADER) or next(sessions, "")).strip()[:LONGEST_NAME]


def draw_arm(name: str, events: Sequence[Event], at: float, holdout: float, audit_rate: float) -> Arm:
    """Whole episodes are drawn, since a read is needless only if the LLM, left alone, never comes to make it.

    Audits are drawn anew each hour, so that an agent which repeats a few tasks is audited on all of them.
    """
    lot = name or _opening(events)
    if _coin("holdout", lot) < holdout:
        return Arm.HOLDOUT
    return Arm.AUDIT if _coin(str(at // 3600), lot) < audit_rate else Arm.GATED


def _opening(events: Sequence[Event]) -> str:
    opening = ""
    for event in takewhile(lambda event: event.kind != "call", events):
        if event.kind == "user" and len(opening) < _OPENING_CHARACTERS:
            opening += event.text
    return opening


def _coin(salt: str, lot: str) -> float:
    digest = hashlib.sha256(f"{salt} {lot}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48

"""Writes the decision log, for a gate or for the server."""

import hashlib
import json
import logging
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import State
from nextmove.data.decision_log.appender import Appender
from nextmove.data.decision_log.deltas import Deltas
from nextmove.data.decision_log.lines import DECISION, OUTCOME, TOOLS, entry_json, is_decision_log, line
from nextmove.data.decision_log.snapshots import Entries, Snapshot, calls_in, snapshot
from nextmove.errors import NextmoveError, first_line
from nextmove.gate.policy import ranked
from nextmove.gate.results import Call, Narrow, Reply, Result, result_json
from nextmove.model.questions import choice_answer

logger = logging.getLogger("nextmove")

_REMEMBERED_CATALOGS = 10_000


class Catalog:
    """Tools as an MCP list, named by its content."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = [
            {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}
            | {"annotations": {"readOnlyHint": tool.read_only}}
            for tool in tools
        ]
        self.id = hashlib.sha256(json.dumps(self.tools, default=str).encode()).hexdigest()[:16]


class DecisionLog:
    """Threads may share it, and processes its file. Only opening it can fail."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = Appender(_checked(path))
        self._lock = threading.Lock()
        self._deltas = Deltas()
        self._catalogs: set[str] = set()
        self._lost = 0

    def decision(
        self,
        state: Snapshot,
        result: Result,
        catalog: Catalog,
        latency: float,
        session: str | None,
        sampled: bool | None,
    ) -> str:
        """Gives the step's id. `sampled` is None from a server, which cannot know what its client does."""
        step = secrets.token_hex(8)

        def lines() -> bytes:
            listing = b"" if catalog.id in self._catalogs else self._listing(catalog)
            fields = {"id": step} | _router_fields(state, result, latency, session)
            fields |= {"gate": result_json(result), "sampled": sampled, "catalog": catalog.id}
            delta = {"form": "chat" if state.ordered else "router"} | self._deltas.encode(step, state.entries, session)
            return listing + line(DECISION, fields | {"state": delta})

        self._append(lines)
        return step

    def outcome(self, step: str, taken: Entries, by: str, whole: bool) -> None:
        fields = {"id": step, "at": _now(), "by": by, "whole": whole, "events": [*map(entry_json, taken)]}
        self._append(lambda: line(OUTCOME, fields))

    def _listing(self, catalog: Catalog) -> bytes:
        if len(self._catalogs) == _REMEMBERED_CATALOGS:
            self._catalogs.clear()
        self._catalogs.add(catalog.id)
        return line(TOOLS, {"id": catalog.id, "at": _now(), "tools": catalog.tools})

    def _append(self, lines: Callable[[], bytes]) -> None:
        def fitting_lines(intact: bool) -> bytes:
            if not intact:  # no line may lean on one that is not in the file
                self._deltas, self._catalogs = Deltas(), set()
            return lines()

        with self._lock:
            try:
                self._file.append(fitting_lines)
            except Exception as error:
                self._lost += 1
                if self._lost.bit_count() == 1:  # ever more rarely
                    problem = f"{self._file.path}: cannot write the decision log ({first_line(error)})"
                    logger.warning("%s. Records lost so far: %d", problem, self._lost)


class Recorder:
    """Keeps the states that a server is asked about. Make one in each process."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._log = DecisionLog(path)

    def add(
        self, state: State, result: Result, options: Mapping[str, str], latency: float, known: Iterable[Tool] = ()
    ) -> None:
        """`latency` is in seconds. A request has no schemas or read-only flags, so the `known` tools give those."""
        by_name = {tool.name: tool for tool in known}
        tools = (by_name.get(name) or Tool(name) for name in options if name and name != REPLY)
        catalog = Catalog(replace(tool, description=options[tool.name] or tool.description) for tool in tools)
        self._log.decision(snapshot(state.source), result, catalog, latency, session=None, sampled=None)


def _checked(given: str | os.PathLike[str]) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise NextmoveError(f"The decision log {given!r} is not a path. Give the file to write.")
    path = Path(given).resolve()  # the program may change its directory, and all writers must find one lock
    if path.suffix == ".gz":
        raise NextmoveError(f"{given}: the decision log is plain JSONL. Drop the .gz, and compress it once rotated.")
    try:
        if path.exists() and not (path.is_file() and (path.stat().st_size <= 1 or is_decision_log(path))):
            raise NextmoveError(f"{given}: exists and is not a decision log. Choose another file.")
        Appender(path).append(lambda _: b"")
    except OSError as error:
        reason = error.strerror or first_line(error)
        raise NextmoveError(f"{given}: cannot write the decision log ({reason}). Choose another file.") from None
    return path


def _router_fields(state: Snapshot, result: Result, latency: float, session: str | None) -> dict[str, Any]:
    shares = result.probabilities
    top = ranked(shares)[:5]
    return {
        "at": _now(),
        "sessionId": session,
        "stepIndex": sum(entry.starts_turn for entry in state.entries),
        "tool": _chosen(result) or next(iter(top), None),
        "confidence": choice_answer(shares)["confidence"] if shares else None,
        "done": result.done,
        "gated": result.gated,
        "top": [{"name": name, "p": round(shares[name], 3)} for name in top],
        "latencyMs": round(1000 * latency, 1),
        "actionsSoFar": len(calls_in(state.entries)),
    }


def _chosen(result: Result) -> str | None:
    if isinstance(result, Call):
        return result.tool
    if isinstance(result, Narrow):
        return result.tools[0]
    return REPLY if isinstance(result, Reply) else None


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

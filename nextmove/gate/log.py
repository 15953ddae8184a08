"""Writes the decision log, for a gate or for the server."""

import hashlib
import json
import logging
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.conversation.events import REPLY, Event, Tool, arguments_of
from nextmove.conversation.openai_chat import call_event
from nextmove.conversation.states import State
from nextmove.data.decision_log.appender import Appender
from nextmove.data.decision_log.deltas import Deltas
from nextmove.data.decision_log.lines import DECISION, OUTCOME, TOOLS, entry_json, is_decision_log, key_file, line
from nextmove.data.decision_log.snapshots import Entries, Entry, Snapshot, calls_in, snapshot_of
from nextmove.data.redaction.redactor import Redactor
from nextmove.errors import NextmoveError, first_line
from nextmove.gate.policy import ranked
from nextmove.gate.results import Call, Narrow, Reply, Result, result_json
from nextmove.model.questions import choice_answer

logger = logging.getLogger("nextmove")

_REMEMBERED_CATALOGS = 10_000


class Logged(NamedTuple):
    """A decision in the log, as its outcome needs it."""

    id: str
    events: Sequence[Event]  # only if they are redacted, as a stand-in depends on what came before


class _Listing(NamedTuple):
    """Tools as an MCP list, named by its content."""

    of: tuple[Tool, ...]
    tools: list[dict[str, Any]]
    id: str


class DecisionLog:
    """Threads may share it, and processes its file. Only opening it can fail."""

    def __init__(self, path: str | os.PathLike[str], redact: bool = False) -> None:
        self._file = Appender(_checked(path))
        self._redactor = Redactor.with_key_file(key_file(self._file.path)) if redact else None
        self._lock = threading.Lock()
        self._deltas = Deltas()
        self._catalogs: set[str] = set()
        self._latest = _listing(())
        self._lost = 0

    def decision(
        self,
        state: Snapshot,
        result: Result,
        tools: Iterable[Tool],
        latency: float,
        session: str | None,
        sampled: bool | None,
    ) -> Logged:
        """`sampled` is None from a server that withholds nothing, as it cannot know what its client does."""
        logged = Logged(secrets.token_hex(8), [event for event, _ in state.entries] if self._redactor else ())
        catalog, tools = self._latest, tuple(tools)
        self._latest = catalog = catalog if catalog.of == tools else _listing(tools)

        def lines() -> bytes:
            seen, own, name = self._redacted(state, result, session)
            listing = b"" if catalog.id in self._catalogs else self._tools_line(catalog)
            fields = {"id": logged.id} | _router_fields(seen, own, latency, name)
            fields |= {"gate": result_json(own), "sampled": sampled, "catalog": catalog.id}
            delta = {"form": "chat" if seen.ordered else "router"} | self._deltas.encode(logged.id, seen.entries, name)
            return listing + line(DECISION, fields | {"state": delta})

        self._append(lines)
        return logged

    def outcome(self, step: Logged, taken: Entries, by: str, whole: bool) -> None:
        fields = {"id": step.id, "at": _now(), "by": by, "whole": whole}
        self._append(lambda: line(OUTCOME, fields | {"events": [*map(entry_json, self._after(step.events, taken))]}))

    def _redacted(self, state: Snapshot, result: Result, session: str | None) -> tuple[Snapshot, Result, str | None]:
        if self._redactor is None:
            return state, result, session
        own = [Entry(call_event(result.tool, result.arguments))] if isinstance(result, Call) else []
        entries = self._after((), (*state.entries, *own))
        if isinstance(result, Call):
            result, entries = replace(result, arguments=arguments_of(entries[-1].event) or {}), entries[:-1]
        result = replace(result, reason=self._redactor.text(result.reason))  # a backend's error may quote the state
        return state._replace(entries=entries), result, session and self._redactor.text(session)

    def _after(self, before: Sequence[Event], entries: Entries) -> Entries:
        """The entries as they are written after those events."""
        if self._redactor is None:
            return entries
        joined = {place for place, entry in enumerate(entries, len(before)) if entry.joined}
        events = self._redactor.events([*before, *(event for event, _ in entries)], joined)[len(before) :]
        return tuple(entry._replace(event=event) for entry, event in zip(entries, events, strict=True))

    def _tools_line(self, catalog: _Listing) -> bytes:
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


class StateRecorder:
    """Keeps the states that a server is asked about. Make one in each process."""

    def __init__(self, path: str | os.PathLike[str], redact: bool = False) -> None:
        self._log = DecisionLog(path, redact)

    def add(
        self,
        state: State,
        result: Result,
        options: Mapping[str, str],
        latency: float,
        known: Iterable[Tool] = (),
        sampled: bool | None = None,
    ) -> None:
        """`latency` is in seconds. A request has no schemas or read-only flags, so the `known` tools give those."""
        by_name = {tool.name: tool for tool in known}
        named = (by_name.get(name) or Tool(name) for name in options if name and name != REPLY)
        tools = (replace(tool, description=options[tool.name] or tool.description) for tool in named)
        self._log.decision(snapshot_of(state), result, tools, latency, None, sampled)


def _listing(tools: tuple[Tool, ...]) -> _Listing:
    listed = [
        {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}
        | {"annotations": {"readOnlyHint": tool.read_only}}
        for tool in tools
    ]
    return _Listing(tools, listed, hashlib.sha256(json.dumps(listed, default=str).encode()).hexdigest()[:16])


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

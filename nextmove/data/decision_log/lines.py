"""The lines of a decision log, for its writer and its reader. `docs/guides/learning.md` describes them."""

import json
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

from nextmove.conversation.events import Event, Kind
from nextmove.conversation.json_values import parse_json
from nextmove.data.decision_log.snapshots import Entry
from nextmove.data.files.containers import stop
from nextmove.data.files.records import MOST_BYTES, OnBad, Record
from nextmove.data.files.texts import bad_byte, decoded_text, numbered_lines
from nextmove.errors import NextmoveError, first_line

# Stored logs must open in every later release: add fields freely, but raise the version to change the meaning of one.
FORMAT, VERSION = "nextmove-decisions", 1
TOOLS, DECISION, OUTCOME = "nextmove.tools", "jev.decision", "nextmove.outcome"
FIRST_LINE = "line"  # of a decision: the line that it stood on, before lines above it were forgotten

_STEP = re.compile(rb'"kind":"jev.decision","id":"(\w+)"')
_START = f'{{"format":"{FORMAT}"'


def line(kind: str, fields: dict[str, Any]) -> bytes:
    record = {"format": FORMAT, "version": VERSION, "kind": kind} | fields
    return json.dumps(record, separators=(",", ":"), allow_nan=False, default=str).encode() + b"\n"


def key_file(log: Path) -> Path:
    """Where the key of a redacted log's stand-ins is kept."""
    return log.with_name(f"{log.name}.key")


def entry_json(entry: Entry) -> dict[str, Any]:
    return {name: value for name, value in (*entry.event._asdict().items(), ("joined", entry.joined)) if value}


def read_entry(value: dict[str, Any]) -> Entry:
    event = Event(value["kind"], value.get("text", ""), value.get("tool", ""), value.get("arguments", ""))
    if event.kind not in get_args(Kind) or not all(isinstance(field, str) for field in event):
        raise ValueError(f"{str(value)[:60]} is not an event")
    return Entry(event, bool(value.get("joined")))


def is_decision_record(value: Any) -> bool:
    return isinstance(value, dict) and value.get("format") == FORMAT


def is_decision_log(path: Path) -> bool:
    """Whether the file starts as a decision log does, though its first lines be torn."""
    first = ""
    try:
        with closing(_texts(path, longest=1 << 20)) as texts:
            for _, first in texts:
                if not _START.startswith(first):
                    return first.startswith(_START) or is_decision_record(_parsed(first))
    except NextmoveError:  # the reader of other logs will say what is wrong
        return False
    return len(first) > 1


def read_lines(path: Path, on_bad: OnBad = stop) -> Iterator[Record]:
    """The value of a torn line is None."""
    for number, text in _texts(path):
        record = Record(_parsed(text), path, number)
        if record.value is not None and (problem := _problem(record)):
            on_bad(NextmoveError(f"{record.where}: {problem}"))
        else:
            yield record


def parsed_line(text: bytes) -> dict[str, Any] | None:
    """None if it is torn. It is an error if it is anything else that is no record, such as a line in UTF-16."""
    decoded = text.decode("utf-8-sig", "surrogateescape").strip().strip("\0")
    value = _parsed(decoded)
    if value is None and (_START.startswith(decoded) or _START in decoded):
        return None
    if not is_decision_record(value) or value.get("version") != VERSION:
        raise ValueError(f"it is no record of format {VERSION} in UTF-8")
    return dict(value)


def torn_step(text: bytes) -> str:
    """The id of a torn decision, if that much of it was written."""
    return found[1].decode() if (found := _STEP.search(text)) else ""


def _problem(record: Record) -> str | None:
    """A newer version is no broken record, so it is never skipped."""
    if not is_decision_record(record.value):
        return "the record is no part of a decision log. Move it to a file of its own."
    version = record.value.get("version")
    if isinstance(version, int) and version > VERSION:
        raise NextmoveError(f"{record.where}: log format version {version} is newer than {VERSION}. Upgrade nextmove.")
    return None if version == VERSION else f"there is no log format version {version!r}. Repair or remove the line."


def _parsed(text: str) -> Any:
    try:
        return None if bad_byte(text, 0, len(text)) else parse_json(text)
    except ValueError:
        return None


def _texts(path: Path, longest: int = MOST_BYTES) -> Generator[tuple[int, str]]:
    number, text = 0, "{}"
    try:
        with path.open("rb") as raw, decoded_text(raw, path) as stream:
            for number, text in numbered_lines(stream, longest):
                yield number, text.lstrip()
    except EOFError:  # a gzip stream that is cut off ends in a torn line
        if _parsed(text) is not None:
            yield number + 1, "{"
    except (OSError, zlib.error) as error:
        raise NextmoveError(f"{path}: {first_line(error)}. Give a file that can be read.") from None

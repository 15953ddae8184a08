"""Files and folders, read as records. What a record means is a dialect's business."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NoReturn

from nextmove.data.files.csv_logs import csv_records, delimiter_of
from nextmove.data.files.json_files import json_records
from nextmove.data.files.records import CutOffError, OnBad, Record
from nextmove.data.files.texts import decoded_text
from nextmove.errors import NextmoveError

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", ".arrow")
_DATASET_FILES = ("state.json", "dataset_info.json", "dataset_dict.json")
_ARCHIVES = (b"PK\x03\x04", b"BZh", b"\xfd7zXZ")  # zip, bzip2 and xz


def find_files(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The files to read, each once, and the files in the folders that are hidden or not named as logs."""
    found: dict[Path, Path] = {}
    ignored = []
    for path in paths:
        if path.is_file():
            found.setdefault(path.resolve(), path)
        elif path.is_dir():
            for file in sorted(filter(_holds_data, path.rglob("*")), key=_before_its_parts):
                hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
                if file.is_file() and not hidden and _is_named_as_log(file):
                    found.setdefault(file.resolve(), file)
                elif file.is_symlink() or not file.is_dir():
                    ignored.append(file)
        else:
            raise NextmoveError(f"{path}: no such file or folder. Check the path.")
    return list(found.values()), [file for file in dict.fromkeys(ignored) if file.resolve() not in found]


def _is_named_as_log(file: Path) -> bool:
    return file.name.lower().removesuffix(".gz").removesuffix(".zst").endswith(_SUFFIXES)


def _before_its_parts(file: Path) -> str:
    """`run.json` goes before `run.cont-1.json` and `run/agent.json`."""
    return f"{file.parent / file.stem}.\0{file.suffix}"


def _holds_data(file: Path) -> bool:
    """A saved dataset also has files that describe it, and caches that repeat its rows."""
    if file.name in _DATASET_FILES or file.name.startswith("cache-"):
        return not any(file.with_name(name).is_file() for name in _DATASET_FILES[1:])
    return True


def stop(error: NextmoveError) -> NoReturn:
    raise error from None


def read_records(path: Path, on_bad: OnBad = stop) -> Iterator[Record]:
    """Stream the file's JSON values or rows; an array gives its items. The content decides, and not the name."""
    try:
        with path.open("rb") as raw:
            start = raw.peek(16)
            if start.startswith((b"PAR1", b"\xff\xff\xff\xff")):
                from nextmove.data.files import parquet

                yield from (parquet.parquet_records if start.startswith(b"P") else parquet.arrow_records)(path)
            elif start.startswith(b"SQLite format 3"):
                yield from _session_rows(path)
            elif start.startswith(_ARCHIVES):
                raise NextmoveError(f"{path}: the file is packed, but not by gzip or Zstandard. Unpack it first.")
            else:
                with decoded_text(raw, path) as text:
                    if delimiter := delimiter_of(text):
                        yield from csv_records(text, delimiter, path, on_bad)
                    else:
                        yield from json_records(text, path, on_bad)
    except EOFError:
        raise CutOffError(str(path)) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise NextmoveError(f"{path}: the gzip stream is damaged ({error}). Copy the file again.") from None
    except OSError as error:
        raise NextmoveError(f"{path}: {error.strerror or error}. Give a file that can be read.") from None


def _session_rows(path: Path) -> Iterator[Record]:
    import sqlite3  # not at the top, as the server has no use for it

    query = "SELECT session_id, message_data FROM agent_messages ORDER BY session_id, id"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            for number, (session, item) in enumerate(database.execute(query), 1):
                yield Record({"session_id": session, "message_data": item}, path, 0, number, size=len(str(item)))
    except sqlite3.Error as error:
        raise NextmoveError(
            f"{path}: this database is no session store of the OpenAI Agents SDK ({error}). Export its messages as "
            "JSON; for LangGraph checkpoints, save `graph.get_state(config).values`."
        ) from None

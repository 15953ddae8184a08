"""The folder and its database. Each change is one transaction, so a crash leaves the state before it or after it."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from filelock import FileLock

from nextmove.errors import NextmoveError

VERSION = 1
LEDGER, LEADER_LOCK = "ledger.sqlite", "leader.lock"

_APPLICATION = int.from_bytes(b"nxmv")
_BUSY_SECONDS = 30


class Ledger:
    """Threads may share it, and processes on one machine may share its folder. With no folder it is in memory."""

    def __init__(self, folder: Path | None, create: bool = False) -> None:
        self.folder, self._lock = folder, threading.RLock()
        if folder is None:
            self._open(":memory:", create=True)
        elif create:
            _prepare(folder)
            with FileLock(folder / "ledger.lock", mode=0o600):  # replicas may start together
                self._open(folder / LEDGER, create)
        elif (folder / LEDGER).is_file():
            self._open(folder / LEDGER, create)
        else:
            raise NextmoveError(
                f"{folder}: not a proxy's folder. Give the one that `nextmove proxy --learn` was given."
            )
        self.secret: bytes = self.value("SELECT value FROM facts WHERE name = 'secret'")

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(query, values).fetchall()

    def value(self, query: str, *values: Any) -> Any:
        return next((row[0] for row in self.rows(query, *values)), None)

    def run(self, statement: str, *values: Any) -> int:
        """Gives the number of rows that it changed."""
        with self._lock:
            return self._connection.execute(statement, values).rowcount

    def insert(self, table: str, **row: Any) -> int:
        """In place of any row with the same key. Gives its number."""
        statement = f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        with self._lock:
            return self._connection.execute(statement, [*row.values()]).lastrowid or 0

    def update(self, table: str, key: object, **changes: Any) -> None:
        self.run(
            f"UPDATE {table} SET {', '.join(f'{name} = ?' for name in changes)} WHERE id = ?", *changes.values(), key
        )

    def add(self, table: str, key: object, **amounts: float | None) -> None:
        """An amount of None makes the sum unknown."""
        sums = ", ".join(f"{name} = {name} + ?" for name in amounts)
        self.run(f"UPDATE {table} SET {sums} WHERE id = ?", *amounts.values(), key)

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        with self._lock, self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield

    @property
    def size(self) -> int:
        pages = "SELECT (page_count - freelist_count) * page_size"
        return int(self.value(f"{pages} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"))

    def scrub(self) -> bool:
        """Give deleted pages back, and empty the journal, which still holds them. False if a reader was in the way."""
        with self._lock:
            self._connection.executescript("PRAGMA incremental_vacuum")
            return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _open(self, file: Path | str, create: bool) -> None:
        try:
            self._connection = sqlite3.connect(file, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            self._connection.row_factory = sqlite3.Row
            if create and not self.value("SELECT count(*) FROM sqlite_master"):
                self._create()
            application, version = (self.value(f"PRAGMA {name}") for name in ("application_id", "user_version"))
        except sqlite3.OperationalError as error:  # such as a full disk
            raise OSError(f"{file}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise NextmoveError(f"{file}: damaged ({error}). Restore it from a copy, or use a new folder.") from None
        if application != _APPLICATION:
            raise NextmoveError(f"{file}: not a ledger of nextmove's. Use another folder.")
        if version > VERSION:
            raise NextmoveError(f"{file}: format version {version} is newer than {VERSION}. Upgrade nextmove.")
        for setting in ("foreign_keys = ON", "secure_delete = ON", "synchronous = NORMAL", "temp_store = MEMORY"):
            self.rows(f"PRAGMA {setting}")

    def _create(self) -> None:
        self._connection.executescript(
            f"""PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
            BEGIN;
            {files(__package__).joinpath("schema.sql").read_text()}
            INSERT INTO facts VALUES ('secret', x'{secrets.token_hex(32)}');
            PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {VERSION};
            COMMIT;"""
        )


def as_json(value: Any) -> str:
    """In ASCII, since a request may hold lone surrogates, which SQLite refuses."""
    return json.dumps(value, separators=(",", ":"))


def _prepare(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise NextmoveError(f"{folder}: not a folder. Give --learn a new folder, or one that it was given before.")
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not any(folder.iterdir()) and folder.stat().st_mode & 0o077:
        with suppress(PermissionError):  # a mounted volume may be another user's, and the files are private anyway
            folder.chmod(0o700)
    (folder / LEDGER).touch(0o600)  # SQLite gives its journal the same mode

"""Which of an agent's tools only read. No request says so, and no guess counts until a person has confirmed it."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nextmove.console import printable
from nextmove.conversation.events import Tool
from nextmove.data.catalogs import Given
from nextmove.data.hints import is_confirmed, write_guesses
from nextmove.errors import NextmoveError
from nextmove.gate.inserter import reads_among
from nextmove.serve.proxy.learning.ledger.setups import MOST_SETUPS, catalog_of
from nextmove.serve.proxy.learning.options import Options


class Reads(NamedTuple):
    names: list[str]
    missing: str = ""  # what a person must do before there are any


class Hints:
    """Files are read again when they change. `trained` are the tools of the model on the command line."""

    def __init__(self, options: Options, trained: Sequence[Tool]) -> None:
        self._options, self._trained = options, {tool.name: tool for tool in trained}
        self._files = (
            [Path(options.tools)] if isinstance(options.tools, str | os.PathLike) else [*(options.tools or ())]
        )
        self._cache: dict[str, tuple[object, Reads]] = {}

    def of(self, setup: sqlite3.Row) -> Reads:
        folder = self._options.folder
        guesses = folder / f"tools-{setup['agent']}.json" if folder and self._options.learns else None
        changed = [file.stat().st_mtime_ns for file in (*self._files, guesses) if file and file.exists()]
        known = self._cache.pop(setup["id"], None)
        if known is None or known[0] != changed:
            try:
                known = changed, self._read(catalog_of(setup), guesses, is_new=known is None)
            except (NextmoveError, UnicodeError) as error:  # such as a file that is being edited
                known = changed, Reads([], printable(str(error)))
        self._cache[setup["id"]] = known
        if len(self._cache) > MOST_SETUPS:
            del self._cache[next(iter(self._cache))]
        return known[1]

    def _read(self, catalog: Sequence[Tool], guesses: Path | None, is_new: bool) -> Reads:
        confirmed = [file for file in (*self._files, guesses) if file and is_confirmed(file)]
        if names := reads_among(catalog, Given(confirmed[::-1]), self._trained):
            return Reads(sorted(names))
        if guesses is None:
            return Reads([], "A tools file that says which tools only read. Give it with --tools.")
        if guesses in confirmed:
            return Reads([], f"A tool that only reads: {guesses} has none. The proxy inserts only reads.")
        if is_new or not guesses.exists():
            write_guesses(catalog, guesses)
        return Reads([], f'A person to check which tools only read, in {guesses}, and to set "confirmed" to true.')

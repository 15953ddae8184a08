"""What a command writes to the terminal: notes, warnings and progress on standard error."""

import io
import logging
import re
import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

# Control characters, and those that turn the direction of a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from a log, with nothing in it that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return prefix + printable(super().format(record))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("nextmove")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)


def escape_what_the_console_lacks() -> None:
    """A cp1252 console has no τ, and logs hold any character."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def progress(items: Iterable[Item], title: str, total: int | None, unit: str, shown: bool = True) -> Iterable[Item]:
    """Behind a bar, on a terminal alone. Passing tqdm a `disable` would overrule TQDM_DISABLE."""
    from tqdm import tqdm

    return tqdm(items, title, total, unit=unit, mininterval=1) if shown and sys.stderr.isatty() else items

"""A source's upstream records, and the task that groups their duplicates."""

import re
from hashlib import sha256
from pathlib import Path
from typing import Any

from nextmove.data.files.containers import read_records
from nextmove.errors import NextmoveError


def records(file: Path) -> list[Any]:
    if not file.is_file():
        raise NextmoveError(
            f"{file}: no such file. Give the folder of public data that docs/reference/base-model.md describes."
        )
    return [record.value for record in read_records(file)]


def task_of(source: str, request: str) -> str:
    """The same for requests that differ only in case, punctuation or numbers."""
    words = " ".join(re.findall(r"[^\W\d]+", request.lower()))
    return f"{source}/{sha256(words.encode()).hexdigest()[:12]}"

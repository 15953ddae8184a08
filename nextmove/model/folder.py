"""A model on disk: one self-contained folder, checked when it is read and replaced only when the new one is whole."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from nextmove.conversation.events import Tool
from nextmove.errors import NextmoveError, first_line

# Stored weights mean nothing without their features, so those never change: a new version only adds to them.
# Version 2 added `general` and `learned`.
FORMAT, VERSION = "nextmove-model", 2

MANIFEST = "model.json"
ENCODER = "encoder"
HEAD, INTENTS, BASELINES = "head.safetensors", "intents.safetensors", "baselines.safetensors"
ARGUMENTS, LEARNED = "arguments.safetensors", "learned.safetensors"
ROLES, ENGLISH = "roles.safetensors", "english.txt"  # a base model's


@dataclass(frozen=True)
class Temperatures:
    choice: float = 1.0
    done: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.choice < float("inf") and 0 < self.done < float("inf")):
            raise ValueError("a temperature is not a positive number")


@dataclass(frozen=True)
class Manifest:
    encoder: str
    created: str = field(default_factory=lambda: date.today().isoformat())
    generation: int = 1  # of the scorer
    seed: int | None = None
    general: bool = False  # the head is a base model's, or started as one, and reads its further facts
    data: dict[str, Any] = field(default_factory=dict)
    held_out: dict[str, Any] = field(default_factory=dict)
    temperatures: Temperatures = Temperatures()
    calibration: dict[str, Any] = field(default_factory=dict)  # set by `nextmove calibrate`
    gate: dict[str, Any] = field(default_factory=dict)  # set by `--risk`
    tools: tuple[Tool, ...] = ()
    trained_tasks: dict[str, int] = field(default_factory=dict)  # as `task_key` gives them, each with its fold
    tuned_tasks: list[str] = field(default_factory=list)  # those that the encoder saw, and so every member
    calibrated_tasks: list[str] = field(default_factory=list)
    learned: list[dict[str, Any]] = field(default_factory=list)  # each question's temperature and held-out figures
    files: dict[str, str] = field(default_factory=dict)  # SHA-256 by path

    @property
    def trained(self) -> bool:
        return HEAD in self.files

    @property
    def is_base(self) -> bool:
        """Whether the head has learned from no logs of the user's."""
        return ROLES in self.files

    @property
    def name(self) -> str:
        """Changes whenever the answers can."""
        digest = _digest(self.files, asdict(self.temperatures), self.gate, *self.learned)
        return f"nextmove-{'base-' * (self.is_base and not self.learned)}{digest[:12]}"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nextmove"


def task_key(task: str) -> str:
    """A task may be a user's whole message, so only its hash is stored."""
    return hashlib.sha256(task.encode(errors="replace")).hexdigest()[:16]


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_manifest(folder: Path) -> Manifest:
    """Read the manifest, and check every file that it lists."""
    file, remedy = folder / MANIFEST, "Restore the folder from a copy, or train the model again."
    if not file.is_file():
        raise NextmoveError(f"{folder}: not a model folder, as it has no {MANIFEST}. Make one with `nextmove train`.")
    try:
        stored = json.loads(file.read_bytes())
        if stored.pop("format") != FORMAT:
            raise ValueError("it is another program's file")
        if (version := stored.pop("version")) > VERSION:
            raise NextmoveError(f"{file}: format version {version} is newer than {VERSION}. Upgrade nextmove.")
        if version not in range(1, VERSION + 1):
            raise ValueError(f"there is no format version {version}")
        if stored.pop("checksum") != _sealed(stored):
            raise ValueError("its files, tools or thresholds have been changed")
        temperatures = Temperatures(stored["temperatures"]["choice"], stored["temperatures"]["done"])
        tools = tuple(Tool(**tool) for tool in stored["tools"])
        manifest = Manifest(**stored | {"tools": tools, "temperatures": temperatures})
        for name, expected in stored["files"].items():
            if not (folder / name).is_file() or checksum(folder / name) != expected:
                raise NextmoveError(f"{folder / name}: the file is missing or damaged. {remedy}")
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise NextmoveError(f"{file}: the file is damaged ({first_line(error)}). {remedy}") from None
    return manifest


@contextmanager
def unreplaced(folder: Path) -> Iterator[None]:
    """For a block that reads the folder, which training may replace at any time."""

    def version() -> int | None:
        return (folder / MANIFEST).stat().st_ino if (folder / MANIFEST).is_file() else None

    before = version()
    yield
    if version() != before:
        raise NextmoveError(f"{folder}: the model was replaced while it was being read. Load it again.")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Replace the manifest in one step."""
    draft = folder / f".{MANIFEST}.{os.getpid()}"
    stored = {"format": FORMAT, "version": VERSION} | asdict(manifest)
    stored["checksum"] = _sealed(stored)
    draft.write_text(json.dumps(stored, indent=1) + "\n")
    draft.replace(folder / MANIFEST)


def seal(folder: Path, manifest: Manifest) -> Manifest:
    """Finish a new folder: write its manifest, with the checksums of all that is in it."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    for file in files:  # safetensors writes for the owner alone, and a server often runs as another user
        file.chmod(folder.stat().st_mode & 0o666)
    manifest = replace(manifest, files={file.relative_to(folder).as_posix(): checksum(file) for file in files})
    write_manifest(folder, manifest)
    return manifest


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Give an empty folder, which takes the place of `target` if the block succeeds."""
    if target.exists() and not (target.is_dir() and (_holds_model(target) or not any(target.iterdir()))):
        raise NextmoveError(f"{target}: exists and is not a model folder. Choose another --out, or remove it.")
    place = target.resolve()
    draft = place.with_name(f".{place.name}.{uuid.uuid4().hex[:8]}")
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise NextmoveError(f"{target}: cannot write there ({error.strerror}). Choose another --out.") from None
    try:
        yield draft
        _swap(draft, place)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _sealed(stored: dict[str, Any]) -> str:
    """The head knows its tools by their place, and an edited threshold would keep no promise."""
    return _digest(stored["files"], stored["tools"], stored["gate"], *stored.get("learned", ()))


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _holds_model(folder: Path) -> bool:
    """Lenient enough to let a damaged model be trained again."""
    manifest = folder / MANIFEST
    return (folder / INTENTS).exists() or (manifest.is_file() and FORMAT.encode() in manifest.read_bytes())


def _swap(draft: Path, target: Path) -> None:
    if not target.exists():
        draft.rename(target)
        return
    old = target.rename(draft.with_name(f"{draft.name}.old"))
    try:
        draft.rename(target)
    except BaseException:
        old.rename(target)
        raise
    for entry in old.iterdir():  # whatever the user kept beside the model stays
        if not (target / entry.name).exists():
            entry.rename(target / entry.name)
    shutil.rmtree(old)

"""A model on disk: one self-contained folder, checked when it is read and replaced only when the new one is whole."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from filelock import FileLock
from safetensors import safe_open

from nextmove.conversation.events import Tool
from nextmove.errors import NextmoveError, first_line
from nextmove.model.card import CARD, is_users, write_card
from nextmove.model.drafts import drafted

# Stored weights mean nothing without their features, so those never change: a new version only adds to them.
# Version 2 added `general` and `learned`. Version 3 states the kind and the generation, and seals all of it.
FORMAT, VERSION = "nextmove-model", 3

MANIFEST = "model.json"
ENCODER = "encoder"
HEAD, INTENTS, BASELINES = "head.safetensors", "intents.safetensors", "baselines.safetensors"
ARGUMENTS, LEARNED = "arguments.safetensors", "learned.safetensors"
STACK, JUDGMENTS = "stack.safetensors", "judgments.safetensors"
READER, EXEMPT = "reader.safetensors", "exempt.json"
ROLES, ENGLISH, BLEND = "roles.safetensors", "english.txt", "blend.safetensors"  # a base model's

_PLAIN_STATE_FACTS = 49  # what the head of an old folder reads, unless it is `general`
_LONGEST_OPENING = 200  # lines of a first message, by which an old folder may know a task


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
    kind: Literal["headless", "trained", "base"] = field(init=False)

    def __post_init__(self) -> None:
        kind = "base" if ROLES in self.files else "trained" if HEAD in self.files else "headless"
        object.__setattr__(self, "kind", kind)

    @property
    def trained(self) -> bool:
        return self.kind != "headless"

    @property
    def is_base(self) -> bool:
        """Whether the head has learned from no logs of the user's."""
        return self.kind == "base"

    @property
    def name(self) -> str:
        """Changes whenever the answers can."""
        digest = _digest(self.files, asdict(self.temperatures), self.gate, *self.learned)
        return f"nextmove-{'base-' * (self.is_base and not self.learned)}{digest[:12]}"

    def task_keys(self, tasks: Iterable[str]) -> dict[str, str]:
        """The key of each task, which for one that an old folder has seen is that of its name at the time."""
        if STACK in self.files:  # only a folder of version 1 or 2, or one that went on from it, has tasks and no stack
            return {task: task_key(task) for task in tasks}
        seen = {*self.trained_tasks, *self.calibrated_tasks}
        return {task: next(filter(seen.__contains__, map(task_key, _names(task))), task_key(task)) for task in tasks}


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
        if stored.pop("checksum") != _sealed(stored, version):
            raise ValueError("it was edited, and only `nextmove train` and `nextmove calibrate` may change it")
        manifest = _parsed(stored)
        for name, expected in manifest.files.items():
            if not (folder / name).is_file() or checksum(folder / name) != expected:
                raise NextmoveError(f"{folder / name}: the file is missing or damaged. {remedy}")
        if version < 3:
            _check_unsealed(folder, manifest)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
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
    """Replace the manifest in one step, and bring the model card up to date."""
    draft = folder / f".{MANIFEST}.{os.getpid()}"
    stored = json.loads(json.dumps(asdict(manifest)))
    whole = {"format": FORMAT, "version": VERSION} | stored | {"checksum": _sealed(stored, VERSION)}
    draft.write_text(json.dumps(whole, indent=1) + "\n")
    draft.replace(folder / MANIFEST)
    if (folder / ENCODER).is_dir():
        write_card(folder, manifest.name, stored)


def seal(folder: Path, manifest: Manifest) -> Manifest:
    """Finish a new folder: write its manifest, with the checksums of all that is in it."""
    files = sorted(
        file for file in folder.rglob("*") if file.is_file() and file not in (folder / MANIFEST, folder / CARD)
    )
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
    with ExitStack() as stack:
        try:
            draft = stack.enter_context(drafted(target.resolve(), _owned))
        except OSError as error:
            raise NextmoveError(f"{target}: cannot write there ({error.strerror}). Choose another --out.") from None
        yield draft


def copy_files(source: Path, manifest: Manifest, target: Path, wanted: Callable[[str], bool] = bool) -> None:
    """Copy the files that the source's manifest lists, or the `wanted` ones."""
    for name in filter(wanted, manifest.files):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
        if checksum(target / name) != manifest.files[name]:
            raise NextmoveError(f"{source}: the model was replaced during training. Train again.")


def built_once(name: str, is_built: Callable[[Path], bool], build: Callable[[Path], None]) -> Path:
    """A folder in the user's cache. Processes that want it at once wait for the first."""
    folder = cache_folder() / name
    if not is_built(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not is_built(folder):
                build(folder)
    return folder


def _names(task: str) -> Iterator[str]:
    """Up to version 2, a task with no id was named by its first message alone, and one of tau2-bench had no domain."""
    yield task
    yield task.partition("/")[2] or task
    yield from accumulate(task.split("\n")[:_LONGEST_OPENING], "{}\n{}".format)


def _parsed(stored: dict[str, Any]) -> Manifest:
    temperatures = Temperatures(stored["temperatures"]["choice"], stored["temperatures"]["done"])
    given: dict[str, Any] = stored | {
        "tools": tuple(Tool(**tool) for tool in stored["tools"]),
        "temperatures": temperatures,
    }
    manifest = Manifest(**{key: value for key, value in given.items() if key != "kind"})
    if any(PurePosixPath(name).is_absolute() or ".." in name or ":" in name or "\\" in name for name in manifest.files):
        raise ValueError("it lists a file outside its folder")
    return manifest


def _sealed(stored: dict[str, Any], version: int) -> str:
    if version < 3:
        return _digest(stored["files"], stored["tools"], stored["gate"], *stored.get("learned", ()))
    return _digest(stored)


def _check_unsealed(folder: Path, manifest: Manifest) -> None:
    """Versions 1 and 2 sealed only the files, the tools, the thresholds and the questions. Other edits may show too."""
    for key, usual in vars(Manifest("")).items():
        if usual is not None and not isinstance(getattr(manifest, key), type(usual)):
            raise ValueError(f"`{key}` was edited")
    if manifest.generation != 1:
        raise ValueError("`generation` was edited")
    # The paper's benchmark fits a temperature of its own, and says so in the record.
    fitted = None if "temperature_for_the_logged_choice" in manifest.calibration else manifest.calibration.get("new")
    if fitted and fitted != asdict(manifest.temperatures):
        raise ValueError("`temperatures` was edited, and is not what calibration gave")
    if manifest.trained:
        with safe_open(folder / HEAD, "numpy") as head:
            if manifest.general != (head.get_tensor("state_mean").size > _PLAIN_STATE_FACTS):
                raise ValueError("`general` was edited, and does not fit the head")


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _holds_model(folder: Path) -> bool:
    """Lenient enough to let a damaged model be trained again."""
    manifest = folder / MANIFEST
    return (folder / INTENTS).exists() or (manifest.is_file() and FORMAT.encode() in manifest.read_bytes())


def _owned(folder: Path) -> set[str]:
    """The entries that are a model's. Its manifest may be damaged, or may not list what an older one left."""
    names = {MANIFEST, ENCODER, HEAD, INTENTS, BASELINES, ARGUMENTS, LEARNED, ROLES, ENGLISH}
    names |= {STACK, JUDGMENTS, READER, EXEMPT, BLEND}
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        names.update(name.partition("/")[0] for name in json.loads((folder / MANIFEST).read_bytes())["files"])
    names.update(draft.name for draft in folder.glob(f".{MANIFEST}.*"))
    return names if is_users(folder / CARD) else names | {CARD}

"""The cross-encoder that says whether a passage bears a statement out. It is compiled once, and loaded on first use."""

import hashlib
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import numpy as np
from tokenizers import Tokenizer

from nextmove.errors import NextmoveError, first_line
from nextmove.model.arrays import Floats
from nextmove.model.cache import Cache
from nextmove.model.encoder.compiled import CompiledRuntime, has_openvino, is_compiled
from nextmove.model.encoder.encoder import tokenizable
from nextmove.model.encoder.runtimes import Runtime, TorchRuntime
from nextmove.model.folder import MANIFEST, built_once, read_manifest
from nextmove.model.hub import REVISIONS

logger = logging.getLogger("nextmove")

DEFAULT_NLI = "cross-encoder/nli-MiniLM2-L6-H768"
VARIABLE, OFF = "NEXTMOVE_NLI", "off"
_MAX_TOKENS = 384
_CACHE_BYTES = 4 << 20
_FETCH_SECONDS = 900

Pair = tuple[str, str]  # a passage and a statement


class Judge(Protocol):
    def __call__(self, pairs: Sequence[Pair]) -> Floats:
        """[pairs, 4]: the log probabilities of entailment, neither and contradiction, and 1 if the pair was cut."""


Judges = Callable[[], Judge | None]  # gives the judge, or None where there is none to be had


def open_verdicts(folder: Path, threads: int | None = None) -> Runtime:
    if is_compiled(folder):
        return CompiledRuntime(folder, threads)
    from nextmove.model.entailment.export import load_verdicts

    return TorchRuntime(folder, "cpu", network=load_verdicts(str(folder)))


class Entailment:
    """`Judges` that loads when it is first called. Threads may share it."""

    def __init__(self, open_runtime: Callable[[Path], Runtime] = open_verdicts) -> None:
        self._open_runtime = open_runtime
        self._name = _chosen()
        self._lock = threading.Lock()
        self._tried = self._name == OFF
        self._judge: Judge | None = None

    def __call__(self) -> Judge | None:
        with self._lock:
            if not self._tried:
                self._judge, self._tried = self._load(), True
            return self._judge

    def _load(self) -> Judge | None:
        try:
            folder = _compiled(self._name)
            return _CrossEncoder(folder, self._open_runtime(folder))
        except Exception as error:  # whatever is wrong with it, similarity still answers
            logger.warning(
                "The entailment model %s cannot be had (%s). Until the next start, untrained questions are answered "
                "from similarity, which does not follow negation. Connect to huggingface.co once, or set %s to a "
                "folder that holds the model, or to %s.",
                *(self._name, first_line(error), VARIABLE, OFF),
            )
            return None


def prepare_entailment() -> None:
    """Download and compile it, if that is still to do. A failure is left for the first use to report."""
    if (name := _chosen()) != OFF:
        with suppress(Exception):
            _compiled(name)


def _chosen() -> str:
    return os.environ.get(VARIABLE) or DEFAULT_NLI


class _CrossEncoder:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self._runtime = runtime
        positions = json.loads((folder / "config.json").read_bytes()).get("max_position_embeddings", 512)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(min(_MAX_TOKENS, positions // 32 * 32 - 16))
        self._cache = Cache(self._run, lambda pair, _: 400 + len(pair[0]) + len(pair[1]), _CACHE_BYTES)

    def __call__(self, pairs: Sequence[Pair]) -> Floats:
        return np.stack(self._cache.get(pairs))

    def _run(self, pairs: list[Pair]) -> list[Floats]:
        read = [self._tokenizer.encode(tokenizable(passage), tokenizable(claim)) for passage, claim in pairs]
        outputs = self._runtime([each.ids for each in read])
        return [np.append(row[0], np.float32(bool(each.overflowing))) for row, each in zip(outputs, read, strict=True)]


def _compiled(name: str) -> Path:
    """Another process compiles it, so that this one never imports torch, nor waits for the interpreter meanwhile."""
    source = str(Path(name).resolve()) if Path(name).is_dir() else name
    key = hashlib.sha256(ascii((source, REVISIONS.get(source), has_openvino())).encode()).hexdigest()
    return built_once(f"entailment-{key[:12]}", _whole, lambda folder: _compile(source, folder))


def _whole(folder: Path) -> bool:
    try:
        return (folder / MANIFEST).is_file() and bool(read_manifest(folder))
    except NextmoveError:
        return False


def _compile(source: str, folder: Path) -> None:
    logger.info("Compiling %s into %s. This happens once.", source, folder)
    command = [sys.executable, "-m", "nextmove.model.entailment.export", source, str(folder)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=_FETCH_SECONDS)
    if done.returncode:
        raise NextmoveError((done.stderr.strip().splitlines() or ["its compiler was stopped"])[-1])

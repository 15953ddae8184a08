"""The Python interface."""

import os
import threading
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from nextmove.conversation.states import read_state
from nextmove.model.encoder.runtimes import choose_device, open_runtime
from nextmove.model.engine import Engine
from nextmove.model.folder import Manifest
from nextmove.model.questions import Answer, check_state, parse_questions
from nextmove.model.shipped import chosen_folder


def load(model: str | os.PathLike[str] | None = None, *, device: str = "auto", multilingual: bool = False) -> "Model":
    """Load a model folder, or with none the English or the multilingual base model.

    `device` is "auto", "cpu" or "cuda".
    """
    runtime = partial(open_runtime, device=choose_device(device))
    return Model(Engine(chosen_folder(None if model is None else Path(model), multilingual), runtime))


def load_encoder_alone(folder: Path | None, device: str) -> "Model":
    """For baselines: without its head, a model answers the agent's questions by similarity."""
    return Model(Engine(folder, partial(open_runtime, device=choose_device(device)), manifest=Manifest("")))


class Model:
    """Answers Jev's questions. Get one from `load`. Threads may share it."""

    def __init__(self, _engine: Engine, /) -> None:
        self._engine = _engine
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        """What the server reports as `model`. Training or calibrating gives a new one."""
        return self._engine.name

    def ask(self, state: Any, questions: Mapping[str, Any]) -> dict[str, Answer]:
        """Answer each question by its id, as `answers` does on the wire. A malformed one is a NextmoveError."""
        check_state(state)
        read, asked = read_state(state), parse_questions(questions)
        with self._lock:
            return self._engine.answer(read, asked)

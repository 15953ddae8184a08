"""`--from`: what a new training keeps of an old model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from nextmove.conversation.events import Tool
from nextmove.errors import NextmoveError
from nextmove.model.arguments.filler import FillerWeights
from nextmove.model.arrays import Floats, Ints
from nextmove.model.folder import (
    ARGUMENTS,
    ENCODER,
    HEAD,
    INTENTS,
    JUDGMENTS,
    STACK,
    Manifest,
    copy_files,
    read_manifest,
)
from nextmove.model.handmade.openings import FIRST_STEP, SERVING, TRIAGE
from nextmove.training.examples import assign_folds
from nextmove.training.handmade.regimes import FROM_BASE, RESUMED


class OldModel:
    """One of the user's, or a base model."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.manifest = folder, read_manifest(folder)
        if not self.manifest.trained:
            raise NextmoveError(f"{folder}: this model has no head to go on from. Give its rows and the logs together.")
        self._head = load_file(folder / HEAD)
        self.vocabulary: Ints = self._head.pop("vocabulary")
        for name in ("reply", FIRST_STEP, SERVING, TRIAGE):  # a base model's, which hold only for its head as it stands
            self._head.pop(name, None)
        self.arguments = FillerWeights.load(folder / ARGUMENTS) if ARGUMENTS in self.manifest.files else None
        self.stack = load_file(folder / STACK) if STACK in self.manifest.files else None
        self.regime = FROM_BASE if self.manifest.is_base else RESUMED

    def copy_encoder(self, target: Path) -> Manifest:
        """With what stands on the encoder alone. Gives what the new manifest inherits.

        The temperatures are the best guess until others are fitted. Thresholds are a promise, so they never stay.
        """
        kept = (INTENTS, JUDGMENTS, f"{ENCODER}/")
        copy_files(self._folder, self.manifest, target, lambda name: name.startswith(kept))
        old = self.manifest
        return Manifest(
            old.encoder,
            generation=old.generation,
            general=old.general,
            data={"from": old.name},
            temperatures=old.temperatures,
            trained_tasks=old.trained_tasks,
            tuned_tasks=old.tuned_tasks,
            calibrated_tasks=old.calibrated_tasks,
        )

    def tools(self, catalog: Mapping[str, Tool]) -> tuple[Tool, ...]:
        """The head knows its tools by their place, so new ones go last."""
        old = {tool.name: _updated(tool, catalog.get(tool.name, tool)) for tool in self.manifest.tools}
        return (*old.values(), *(tool for name, tool in catalog.items() if name not in old))

    def folds(self, tasks: set[str], seed: int) -> dict[str, int]:
        """An old task stays in its fold, as every other member has learned it."""
        known = self.manifest.trained_tasks
        old = {task: known[key] for task, key in self.manifest.task_keys(sorted(tasks)).items() if key in known}
        return old | assign_folds(tasks - old.keys(), seed)

    def head(self, vocabulary: Ints, tools: int, vector_width: int) -> dict[str, Floats]:
        """The head with room for new terms, tools and vectors. Their rows are zero, so it answers as it did."""
        words = np.zeros((len(vocabulary), self._head["words"].shape[1]), np.float32)
        words[np.searchsorted(vocabulary, self.vocabulary)] = self._head["words"]
        added = ((0, 0), (0, tools - len(self.manifest.tools)), (0, 0))
        vectors = np.pad(self._head["vectors"], ((0, 0), (0, vector_width - self._head["vectors"].shape[1]), (0, 0)))
        by_tool = {name: np.pad(self._head[name], added) for name in ("tools", "votes")}
        return self._head | by_tool | {"words": words, "vectors": vectors}


def copy_model(start: Path, target: Path) -> Manifest:
    copy_files(start, manifest := read_manifest(start), target)
    return manifest


def _updated(old: Tool, new: Tool) -> Tool:
    """A tool without a description may be known from its calls alone. Chat logs cannot say that a tool only reads."""
    kept = replace(new, parameters=new.parameters or old.parameters) if new.description else old
    return replace(kept, read_only=old.read_only or new.read_only)

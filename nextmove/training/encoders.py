"""A new folder's encoder, and what depends on nothing else."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from accelerate import Accelerator
from safetensors.numpy import save_file

from nextmove.data.logs import Logs
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.encoder.pretrained import Pretrained, load_pretrained
from nextmove.model.folder import ENCODER, INTENTS, Manifest, task_key
from nextmove.model.routing.intent import fit_intents
from nextmove.model.shipped import SHIPPED
from nextmove.training.tune import FOLDS_KEPT_FROM_TUNING, tune_encoder

logger = logging.getLogger("nextmove")


def prepare_encoder(name: str, folder: Path) -> Manifest:
    """Gives as much of the manifest as the encoder decides."""
    return _saved(_loaded(name), folder)


def prepare_tuned_encoder(
    name: str, folder: Path, logs: Logs, folds: Mapping[str, int], accelerator: Accelerator, seed: int
) -> Manifest:
    pretrained = _loaded(name)
    tuned = {task for task, fold in folds.items() if fold not in FOLDS_KEPT_FROM_TUNING}
    tune_encoder(pretrained, (each for each in logs if each.successful and each.task in tuned), accelerator, seed)
    return replace(_saved(pretrained, folder), tuned_tasks=sorted(map(task_key, tuned)))


def write_question_reader(encoder: Encoder, base_encoder: str | None, folder: Path) -> None:
    """A base model's serves every model with its encoder."""
    if base_encoder:
        shutil.copyfile(SHIPPED[base_encoder] / INTENTS, folder / INTENTS)
    else:
        save_file(fit_intents(encoder.embed), folder / INTENTS)


def _loaded(name: str) -> Pretrained:
    logger.info("Preparing the encoder %s.", name)
    return load_pretrained(name)


def _saved(pretrained: Pretrained, folder: Path) -> Manifest:
    pretrained.save(folder / ENCODER)
    name = pretrained.name
    return Manifest(Path(name).resolve().name if Path(name).is_dir() else name)

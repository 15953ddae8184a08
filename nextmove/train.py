"""Logs to a calibrated model folder."""

import logging
import random
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from accelerate import Accelerator
from accelerate.utils import set_seed
from safetensors.numpy import save_file

from nextmove.calibration.promise import NO_WISHES, Wishes, promise_of, with_thresholds
from nextmove.calibration.temperatures import cross_fitted, fit_temperatures, require_tasks, score
from nextmove.data.catalogs import Given
from nextmove.data.logs import MIN_TASKS, Logs, read_logs
from nextmove.data.reading import DEFAULTS, IN_MEMORY, Options, Sources, are_paths, paths_in
from nextmove.data.tool_files import ToolFiles
from nextmove.errors import NextmoveError
from nextmove.evaluate.baselines import counts_agreement, fit_baselines
from nextmove.evaluate.predictions import Prediction, progress
from nextmove.labelled.rows import Lesson, separate
from nextmove.labelled.train import learn, learnable, train_on_rows
from nextmove.model.arrays import one_blas_thread
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, Encoder
from nextmove.model.encoder.pretrained import load_pretrained
from nextmove.model.encoder.runtimes import choose_device, open_runtime
from nextmove.model.folder import (
    ARGUMENTS,
    BASELINES,
    ENCODER,
    HEAD,
    INTENTS,
    Manifest,
    Temperatures,
    checksum,
    seal,
    staged,
    task_key,
    write_manifest,
)
from nextmove.model.handmade.features import Featurizer
from nextmove.model.handmade.options import OptionFacts
from nextmove.model.routing.intent import fit_intents
from nextmove.model.shipped import SHIPPED, default_folder
from nextmove.training.arguments import fit_arguments
from nextmove.training.examples import FOLDS, Examples, assign_folds
from nextmove.training.handmade.fit import fit_head, held_out_predictions
from nextmove.training.handmade.regimes import FRESH
from nextmove.training.handmade.resuming import OldModel
from nextmove.training.handmade.rows import write_rows
from nextmove.training.tune import tune_encoder

logger = logging.getLogger("nextmove")

# A tuned encoder has seen the labels of its tasks, so these folds are kept from it to calibrate on.
_FOLDS_KEPT_FROM_TUNING = range(2)
_FEWEST_UNTUNED = MIN_TASKS * len(_FOLDS_KEPT_FROM_TUNING) // FOLDS
_MOST_TASKS_FOR_BASE = 25


@dataclass(frozen=True)
class Settings:
    tools: ToolFiles = None
    encoder: str | None = None
    device: str = "auto"
    seed: int = 0
    tune_encoder: bool = False
    wishes: Wishes = NO_WISHES
    start: Path | None = None  # a model to go on from
    options: Options = DEFAULTS  # for reading the logs
    scratch: bool = False  # never start from a base model

    @property
    def base_encoder(self) -> str | None:
        """The encoder, if it is a base model's as it stands."""
        name = self.encoder or DEFAULT_ENCODER
        return name if name in SHIPPED and not self.tune_encoder else None


def train(sources: Sources, out: Path, settings: Settings) -> Manifest | None:
    """From a list of paths, or from episodes, records or a `datasets.Dataset`.

    Under `accelerate launch` every process prepares its own copy, and only the first saves and gives a manifest.
    """
    paths, lessons = separate(paths_in(sources)) if are_paths(sources) else ([IN_MEMORY], [])
    lessons, old = learnable(lessons), _old_model(settings) if paths else None
    accelerator = Accelerator(cpu=choose_device(settings.device) == "cpu")
    if not accelerator.is_main_process:
        logger.setLevel(logging.ERROR)
    elif accelerator.num_processes > 1:
        logger.info("Training in %d processes.", accelerator.num_processes)
    if not paths:
        return train_on_rows(lessons, out, settings) if accelerator.is_main_process else None
    with ExitStack() as stack:
        logs = stack.enter_context(
            read_logs(paths if are_paths(sources) else sources, settings.tools, settings.options)
        )
        require_tasks(len(logs.tasks), paths)
        old = old or _base_to_start_from(logs, settings)
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="nextmove-", ignore_cleanup_errors=True)))
        folder = stack.enter_context(staged(out)) if accelerator.is_main_process else scratch
        manifest = _build(logs, lessons, old, folder, scratch, settings, accelerator)
    accelerator.end_training()
    return manifest


def _old_model(settings: Settings) -> OldModel | None:
    if settings.start is None:
        return None
    if settings.encoder or settings.tune_encoder:
        flag = "--encoder" if settings.encoder else "--tune-encoder"
        raise NextmoveError(
            f"--from keeps the encoder that the model's head has learned to read. Leave out {flag}, or leave out "
            "--from and train on all the logs."
        )
    return OldModel(settings.start)


def _base_to_start_from(logs: Logs, settings: Settings) -> OldModel | None:
    if settings.scratch or not settings.base_encoder or len(logs.tasks) > _MOST_TASKS_FOR_BASE:
        return None
    logger.info("Starting from the base model, as the logs have few tasks.")
    return OldModel(default_folder(settings.base_encoder))


def _build(
    logs: Logs,
    lessons: Sequence[Lesson],
    old: OldModel | None,
    folder: Path,
    scratch: Path,
    settings: Settings,
    accelerator: Accelerator,
) -> Manifest | None:
    tools = Given(settings.tools).over(old.tools(logs.catalog)) if old else tuple(logs.catalog.values())
    promise = promise_of(settings.wishes, old.manifest.gate if old else {}, tools)
    set_seed(settings.seed)
    folds = old.folds(logs.tasks, settings.seed) if old else assign_folds(logs.tasks, settings.seed)
    inherited = old.copy_encoder(folder) if old else _prepare_encoder(logs, folds, folder, settings, accelerator)
    device = choose_device(settings.device)
    encoder = Encoder(folder / ENCODER, open_runtime(folder / ENCODER, device))

    featurize, terms = Featurizer(encoder, tools, inherited.general), old.vocabulary if old else None
    shown = progress(logs, "Encoding", len(logs), accelerator.is_main_process)
    with one_blas_thread():
        examples = chain.from_iterable(map(Examples(logs, featurize, random.Random(settings.seed)).of, shown))
        rows = write_rows(examples, folds, featurize, scratch / "rows.arrow", terms)
    names = OptionFacts([*featurize.tools.values()], encoder).name_vectors
    start = old.head(rows.vocabulary, len(tools), rows.batch([rows.dataset[0]]).vectors.shape[1]) if old else None
    head = fit_head(rows, names, accelerator, settings.seed, old.regime if old else FRESH, start)
    if not accelerator.is_main_process:
        return None

    logger.info("Calibrating, and fitting the arguments and the baselines.")
    save_file(head.export() | {"vocabulary": rows.vocabulary}, folder / HEAD)
    with one_blas_thread():
        fit_arguments(logs, folds, settings.seed, old.arguments if old else None).save(folder / ARGUMENTS)
    if not old and settings.base_encoder:  # the base model's reader of questions depends only on its encoder
        shutil.copyfile(SHIPPED[settings.base_encoder] / INTENTS, folder / INTENTS)
    elif not old:
        save_file(fit_intents(encoder.embed), folder / INTENTS)
    save_file(fit_baselines(logs), folder / BASELINES)
    trained = inherited.trained_tasks | {task_key(task): fold for task, fold in folds.items()}
    data = _provenance(logs) | {"encoder_tuned": bool(inherited.tuned_tasks)} | inherited.data
    manifest = replace(
        inherited, seed=settings.seed, data=data, tools=tools, trained_tasks=dict(sorted(trained.items()))
    )
    manifest = replace(manifest, learned=learn(lessons, encoder, folder, settings))

    sample, tuned = logs.fair_sample(), set(manifest.tuned_tasks)
    members = {task: fold for task, fold in folds.items() if task in sample.tasks and task_key(task) not in tuned}
    manifest = seal(folder, _calibrated(manifest, held_out_predictions(head, rows, members), sample, members))
    if promise:
        manifest = with_thresholds(folder, manifest, sample, members, promise, device)
        write_manifest(folder, manifest)
    return manifest


def _prepare_encoder(
    logs: Logs, folds: Mapping[str, int], folder: Path, settings: Settings, accelerator: Accelerator
) -> Manifest:
    """Gives as much of the manifest as the encoder decides."""
    name = settings.encoder or DEFAULT_ENCODER
    logger.info("Preparing the encoder %s.", name)
    pretrained, tuned = load_pretrained(name), set[str]()
    if settings.tune_encoder:
        tuned = {task for task, fold in folds.items() if fold not in _FOLDS_KEPT_FROM_TUNING}
        episodes = (each for each in logs if each.successful and each.task in tuned)
        tune_encoder(pretrained, episodes, accelerator, settings.seed)
    pretrained.save(folder / ENCODER)
    return Manifest(
        Path(name).resolve().name if Path(name).is_dir() else name, tuned_tasks=sorted(map(task_key, tuned))
    )


def _calibrated(
    manifest: Manifest, predictions: Mapping[str, list[Prediction]], sample: Logs, members: Mapping[str, int]
) -> Manifest:
    """`members` has the fold of each task that one member has not seen."""
    if len(members) < (_FEWEST_UNTUNED if manifest.tuned_tasks else MIN_TASKS):
        logger.warning(
            "The model is not calibrated: only %d held-out tasks have steps that are a fair sample, and escalated "
            "steps are none. Log other tasks in shadow mode, with an audit rate or without the gate, and give them to "
            "`nextmove calibrate MODEL LOGS --risk R`.",
            len(members),
        )
        return manifest
    counts = counts_agreement(sample, lambda task: members.get(task, -1), range(FOLDS))
    temperatures = fit_temperatures(predictions["chat"] + predictions["router"])
    held_out = _held_out(predictions["chat"], counts)
    return replace(manifest, held_out=held_out, temperatures=temperatures, calibrated_tasks=[])


def _provenance(logs: Logs) -> dict[str, Any]:
    files = [{"name": file.name, "sha256": checksum(file)} for file in logs.files]
    counts = {"episodes": len(logs), "successful": logs.successful, "tasks": len(logs.tasks)}
    return {"files": files, **counts, "decisions": logs.decisions}


def _held_out(predictions: list[Prediction], counts: float) -> dict[str, Any]:
    figures = score(cross_fitted(predictions), Temperatures())
    if (agreement := figures["choice"]["accuracy"]) <= counts:
        logger.warning(
            "The model does not beat counting: on held-out tasks it agrees with %.3f of decisions, and counts of the "
            "last three actions with %.3f. Logs of more different tasks help most.",
            *(agreement, counts),
        )
    sizes = {"tasks": len({each.task for each in predictions}), "decisions": len(predictions)}
    return sizes | figures | {"counts_accuracy": counts}

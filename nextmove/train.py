"""Logs and labelled rows to a calibrated model folder: the recipe, whose steps are in `training` and `labelled`."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from accelerate import Accelerator
from accelerate.utils import set_seed
from safetensors.numpy import save_file

from nextmove.calibration.promise import NO_WISHES, Wishes, promise_of, with_thresholds
from nextmove.calibration.temperatures import require_tasks
from nextmove.conversation.events import Tool
from nextmove.data.catalogs import Given
from nextmove.data.hints import write_guesses
from nextmove.data.logs import Logs, read_logs
from nextmove.data.reading import DEFAULTS, IN_MEMORY, Options, Sources, are_paths, paths_in
from nextmove.data.tool_files import ToolFiles
from nextmove.errors import NextmoveError
from nextmove.evaluate.baselines import fit_baselines
from nextmove.labelled.rows import Lesson, separate
from nextmove.labelled.train import learn, learnable
from nextmove.model.arrays import one_blas_thread
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, Encoder
from nextmove.model.encoder.runtimes import choose_device, open_runtime
from nextmove.model.engine import open_engine
from nextmove.model.folder import ARGUMENTS, BASELINES, ENCODER, Manifest, seal, staged, write_manifest
from nextmove.model.shipped import SHIPPED, default_folder
from nextmove.model.textual.scorer import GENERATION
from nextmove.training.arguments import fit_arguments
from nextmove.training.encoders import prepare_encoder, prepare_tuned_encoder, write_question_reader
from nextmove.training.examples import assign_folds
from nextmove.training.handmade.resuming import OldModel, copy_model
from nextmove.training.held_out import held_out_members, with_provenance, with_temperatures
from nextmove.training.reader import write_reader
from nextmove.training.scorer import train_scorer

logger = logging.getLogger("nextmove")

_FEW_TASKS, _FEW_DECISIONS = 25, 5000  # beyond both, the base model adds nothing but time to each step
_ENCODINGS_BYTES = 256 << 20  # runs of one task repeat its texts, and may lie far apart in the logs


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
    lessons = learnable(lessons)
    _check_flags(settings, has_logs=bool(paths))
    old = OldModel(settings.start) if paths and settings.start else None
    accelerator = Accelerator(cpu=choose_device(settings.device) == "cpu")
    if not accelerator.is_main_process:
        logger.setLevel(logging.ERROR)
    elif accelerator.num_processes > 1:
        logger.info("Training in %d processes.", accelerator.num_processes)
    if not paths:
        return _train_on_rows(lessons, out, settings) if accelerator.is_main_process else None
    with ExitStack() as stack:
        logs = stack.enter_context(
            read_logs(paths if are_paths(sources) else sources, settings.tools, settings.options)
        )
        require_tasks(len(logs.tasks), paths)
        enter = stack.enter_context
        folder = enter(staged(out)) if accelerator.is_main_process else Path(enter(TemporaryDirectory("", "nextmove-")))
        old = old or _base_to_start_from(logs, settings)
        manifest = _train_on_logs(logs, lessons, old, folder, out, settings, accelerator)
    accelerator.end_training()
    return manifest


def _train_on_logs(
    logs: Logs,
    lessons: Sequence[Lesson],
    old: OldModel | None,
    folder: Path,
    out: Path,
    settings: Settings,
    accelerator: Accelerator,
) -> Manifest | None:
    seed, device, name = settings.seed, choose_device(settings.device), settings.encoder or DEFAULT_ENCODER
    tools = Given(settings.tools).over(old.tools(logs.catalog)) if old else tuple(logs.catalog.values())
    promise = promise_of(settings.wishes, old.manifest.gate if old else {}, tools)
    if promise and accelerator.is_main_process and not any(tool.read_only for tool in tools):
        _suggest_hints(tools, out)
    set_seed(seed)
    folds = old.folds(logs.tasks, seed) if old else assign_folds(logs.tasks, seed)

    if old:
        manifest = old.copy_encoder(folder)
    elif settings.tune_encoder:
        manifest = prepare_tuned_encoder(name, folder, logs, folds, accelerator, seed)
    else:
        manifest = prepare_encoder(name, folder)
    generation = manifest.generation if old else GENERATION  # a head reads only the facts that it has learned
    manifest = with_provenance(replace(manifest, seed=seed, tools=tools, generation=generation), logs, folds)
    encoder = Encoder(folder / ENCODER, open_runtime(folder / ENCODER, device), cache_bytes=_ENCODINGS_BYTES)

    predictions = train_scorer(logs, folds, manifest, encoder, old, folder, accelerator)
    if not accelerator.is_main_process:
        return None

    logger.info("Calibrating, and fitting the arguments and the baselines.")
    with one_blas_thread():
        fit_arguments(logs, folds, seed, old.arguments if old else None).save(folder / ARGUMENTS)
    save_file(fit_baselines(logs), folder / BASELINES)
    if not old:
        write_question_reader(encoder, settings.base_encoder, folder)
    write_reader(logs, manifest, encoder, settings.start, folder)
    manifest = replace(manifest, learned=learn(lessons, encoder, folder, settings.start))

    sample = logs.fair_sample()
    members = held_out_members(manifest, sample, folds)
    manifest = seal(folder, with_temperatures(manifest, predictions, sample, members))
    if promise:
        manifest = with_thresholds(open_engine(folder, device, encoder=encoder), sample, members, promise)
        write_manifest(folder, manifest)
    return manifest


def _train_on_rows(lessons: Sequence[Lesson], out: Path, settings: Settings) -> Manifest:
    """With no logs. A model to go on from keeps all that it knows of the agent, its thresholds included."""
    with staged(out) as folder:
        if settings.start:
            manifest = copy_model(settings.start, folder)
        elif settings.base_encoder and not settings.scratch:  # so that it still answers the agent's questions
            manifest = copy_model(default_folder(settings.base_encoder), folder)
        else:
            manifest = replace(prepare_encoder(settings.encoder or DEFAULT_ENCODER, folder), seed=settings.seed)
        encoder = Encoder(folder / ENCODER, open_runtime(folder / ENCODER, choose_device(settings.device)))
        learned = learn(lessons, encoder, folder, settings.start)
        return seal(folder, replace(manifest, created=date.today().isoformat(), learned=learned))


def _check_flags(settings: Settings, has_logs: bool) -> None:
    for_logs = settings.tools or settings.options != DEFAULTS or settings.tune_encoder or settings.wishes != NO_WISHES
    if for_logs and not has_logs:
        raise NextmoveError(
            "--tools, --format, --outcomes, --skip-bad, --tune-encoder and the gate's flags need agent logs. Add some, "
            "or leave them out."
        )
    if settings.start and (settings.encoder or settings.tune_encoder):
        flag = "--encoder" if settings.encoder else "--tune-encoder"
        raise NextmoveError(
            f"--from keeps the model's encoder, which its weights have learned to read. Leave out {flag}, or leave out "
            "--from and train on all the data."
        )


def _suggest_hints(tools: Sequence[Tool], out: Path) -> None:
    file = Path(f"{out.resolve()}.tools.json")
    reads = write_guesses(tools, file)
    logger.warning(
        "Without hints the gate can make no lookup, however many tasks it learns from. %s has guessed ones, by which "
        "%d of %d tools only read. Check and confirm them there, then train with --tools %s.",
        *(file, len(reads), len(tools), file),
    )


def _base_to_start_from(logs: Logs, settings: Settings) -> OldModel | None:
    are_few = len(logs.tasks) <= _FEW_TASKS or logs.decisions <= _FEW_DECISIONS
    if settings.scratch or not settings.base_encoder or not are_few:
        return None
    logger.info("Starting from the base model, as the logs are small.")
    return OldModel(default_folder(settings.base_encoder))

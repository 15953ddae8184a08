"""Logs to the scorer's weights."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from accelerate import Accelerator
from safetensors.numpy import save_file

from nextmove.console import progress
from nextmove.data.logs import Logs
from nextmove.model.arrays import one_blas_thread
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.folder import HEAD, Manifest
from nextmove.model.handmade.features import Featurizer
from nextmove.model.handmade.options import OptionFacts
from nextmove.training.examples import Examples
from nextmove.training.handmade.fit import fit_head, held_out_predictions
from nextmove.training.handmade.regimes import FRESH
from nextmove.training.handmade.resuming import OldModel
from nextmove.training.handmade.rows import write_rows
from nextmove.training.held_out import Predictions


def train_scorer(
    logs: Logs,
    folds: Mapping[str, int],
    manifest: Manifest,
    encoder: Encoder,
    old: OldModel | None,
    folder: Path,
    accelerator: Accelerator,
) -> Predictions:
    """Write the weights into the folder, and give each member's predictions on the tasks that it has not seen."""
    seed, featurize = manifest.seed or 0, Featurizer(encoder, manifest.tools, manifest.general)
    episodes = progress(logs, "Encoding", len(logs), "episode", accelerator.is_main_process)
    with TemporaryDirectory(prefix="nextmove-", ignore_cleanup_errors=True) as scratch:
        with one_blas_thread():
            examples = map(Examples(logs, featurize, Random(seed)).of, (each for each in episodes if each.successful))
            file, terms = Path(scratch, "rows.arrow"), old.vocabulary if old else None
            rows = write_rows(chain.from_iterable(examples), folds, featurize, file, terms)
        names = OptionFacts([*featurize.tools.values()], encoder).name_vectors
        width = rows.batch([rows.dataset[0]]).vectors.shape[1]
        start = old.head(rows.vocabulary, len(manifest.tools), width) if old else None
        head = fit_head(rows, names, accelerator, seed, old.regime if old else FRESH, start)
        save_file(head.export() | {"vocabulary": rows.vocabulary}, folder / HEAD)
        return held_out_predictions(head, rows) if accelerator.is_main_process else {}

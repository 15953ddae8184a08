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
from nextmove.model.folder import HEAD, STACK, Manifest
from nextmove.model.handmade.options import OptionFacts
from nextmove.model.textual.scorer import head_scorer
from nextmove.training.examples import Examples, value_stems
from nextmove.training.handmade.fit import fit_head, held_out_predictions
from nextmove.training.handmade.regimes import FRESH
from nextmove.training.handmade.resuming import OldModel
from nextmove.training.handmade.rows import write_rows
from nextmove.training.held_out import Predictions
from nextmove.training.stacking import fit_stack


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
    seed, featurize = manifest.seed or 0, head_scorer(manifest).featurizer(folder, manifest, encoder)
    episodes = progress(logs, "Encoding", len(logs), "episode", accelerator.is_main_process)
    with TemporaryDirectory(prefix="nextmove-", ignore_cleanup_errors=True) as scratch:
        with one_blas_thread():
            examples = map(Examples(logs, featurize, Random(seed)).of, (each for each in episodes if each.successful))
            file, terms = Path(scratch, "rows.arrow"), old.vocabulary if old else None
            rows = write_rows(
                chain.from_iterable(examples),
                folds,
                featurize,
                file,
                terms,
                value_stems(it for it in logs if it.successful),
            )
        names = OptionFacts([*featurize.tools.values()], encoder, featurize.lexicon).name_vectors
        width = rows.batch([rows.dataset[0]]).vectors.shape[1]
        start = old.head(rows.vocabulary, len(manifest.tools), width) if old else None
        head = fit_head(rows, names, accelerator, seed, old.regime if old else FRESH, start)
        save_file(head.export() | {"vocabulary": rows.vocabulary}, folder / HEAD)
        if not accelerator.is_main_process:
            return {}
        if old and not old.manifest.is_base and old.stack is None:  # new logs alone would make a stack forget the old
            return held_out_predictions(head, rows)
        with one_blas_thread():
            stack, predictions = fit_stack(head, rows, seed, old.stack if old else None)
        save_file(stack, folder / STACK)
        return predictions

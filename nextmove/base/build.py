"""Episodes by source to a base model's folder."""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.utils import set_seed
from safetensors.numpy import load_file, save_file

from nextmove.base import recipe
from nextmove.base.arguments import fit_base_arguments
from nextmove.base.finder import fit_finder
from nextmove.base.judgments import fit_judgments
from nextmove.base.reading.build import blend_for, fit_reader
from nextmove.base.reading.course import Wordings
from nextmove.base.tempering import LeftOut, tempered
from nextmove.model.arrays import Ints, one_blas_thread
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, Encoder
from nextmove.model.encoder.runtimes import Device, open_runtime
from nextmove.model.folder import (
    ARGUMENTS,
    BLEND,
    ENCODER,
    HEAD,
    INTENTS,
    JUDGMENTS,
    READER,
    ROLES,
    Manifest,
    seal,
    staged,
)
from nextmove.model.handmade.options import OptionFacts
from nextmove.model.reader.reader import Reader
from nextmove.model.routing.intent import fit_intents
from nextmove.model.routing.roles import fit_roles
from nextmove.model.scorer import REPLY_TOOL, describe
from nextmove.model.shipped import SHIPPED, copy_weights, prepare_encoder
from nextmove.model.textual.scorer import GENERATION, head_scorer
from nextmove.training.handmade.fit import fit_head, held_out_logits
from nextmove.training.handmade.regimes import BASE
from nextmove.training.handmade.rows import Rows, write_rows

logger = logging.getLogger("nextmove")

_COMMON = 0.45  # the share of the sources that must have a term, so that none can name a tool or a domain
_TOOLS_A_SOURCE = 60
_ENCODINGS_BYTES = 1 << 30


def build(
    sources: recipe.Sources, wordings: Wordings, out: Path, encoder_name: str, device: Device, keep_head: bool = False
) -> Manifest:
    """With `keep_head`, the shipped head stays, and all that stands on it is fitted again."""
    set_seed(0)
    accelerator = Accelerator(cpu=device == "cpu")
    with staged(out) as folder, one_blas_thread():
        prepare_encoder(encoder_name, folder)
        encoder = Encoder(folder / ENCODER, open_runtime(folder / ENCODER, device), cache_bytes=_ENCODINGS_BYTES)
        if keep_head:
            manifest = copy_weights(SHIPPED[encoder_name], folder)
        else:
            manifest = _write_head(sources, encoder_name, encoder, accelerator, folder)
        save_file(fit_intents(encoder.embed), folder / INTENTS)
        if encoder_name == DEFAULT_ENCODER:
            save_file(weights := fit_reader(sources, wordings, encoder, accelerator), folder / READER)
            head, reader = load_file(folder / HEAD), Reader(weights, encoder)
            featurize = head_scorer(manifest).featurizer(folder, manifest, encoder)
            save_file(blend_for(head, featurize, reader, sources, wordings, accelerator), folder / BLEND)
        return seal(folder, manifest)


def _write_head(
    sources: recipe.Sources, name: str, encoder: Encoder, accelerator: Accelerator, folder: Path
) -> Manifest:
    portions, manifest = recipe.drawn(sources), Manifest(name, generation=GENERATION, seed=0, general=True)
    save_file(fit_judgments(portions) | fit_finder(portions, encoder, accelerator), folder / JUDGMENTS)
    featurize = head_scorer(manifest).featurizer(folder, manifest, encoder)
    with TemporaryDirectory(prefix="nextmove-") as scratch:
        rows = write_rows(recipe.examples(portions), recipe.folds(portions), featurize, Path(scratch, "rows.arrow"))
        names = OptionFacts([REPLY_TOOL], encoder, featurize.lexicon).name_vectors
        # Of the state's vectors it reads only the latest request's. The others would give away the source.
        rows = rows._replace(vocabulary=_common_terms(rows), vector_width=names.shape[1])
        head = fit_head(rows, names, accelerator, 0, BASE)

        logger.info("Calibrating on the sources that were left out.")
        scored = (LeftOut(_source(rows, row), row, logits) for row, logits in held_out_logits(head, rows))
        # The written domains share their phrases with one another, so they are never really left out.
        left_out = [each for each in scored if each.source != recipe.WRITTEN]
        weights, held_out = tempered(head.export(), left_out, featurize.pair_columns)
        save_file(weights | {"vocabulary": rows.vocabulary}, folder / HEAD)
        own = {name: sources[name] for name in portions}
        fit_base_arguments(own).save(folder / ARGUMENTS)
        save_file(fit_roles(encoder.embed, _some_tools(own)), folder / ROLES)
        return replace(manifest, data={"sources": [*own], "examples": len(rows.dataset)}, held_out=held_out)


def ship(folder: Path, encoder_name: str) -> None:
    """Make this model the package's own."""
    shutil.rmtree(target := SHIPPED[encoder_name], ignore_errors=True)
    target.mkdir(parents=True)
    seal(target, copy_weights(folder, target))


def _source(rows: Rows, row: Mapping[str, Any]) -> str:
    return rows.tasks[row["task"]].partition("/")[0]


def _some_tools(sources: recipe.Sources) -> list[str]:
    texts = []
    for episodes in sources.values():
        own = sorted({describe(tool).text for episode in episodes for tool in episode.tools})
        texts += Random(0).sample(own, min(len(own), _TOOLS_A_SOURCE))
    return texts


def _common_terms(rows: Rows) -> Ints:
    terms: dict[str, set[int]] = defaultdict(set)
    for row in rows.dataset.select_columns(["task", "terms"]):
        terms[_source(rows, row)].update(np.frombuffer(row["terms"], np.int32).tolist())
    counts = Counter(term for own in terms.values() for term in own)
    return np.array(sorted(term for term, count in counts.items() if count >= _COMMON * len(terms)))

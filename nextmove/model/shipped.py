"""The base models, which answer when no model is named. The package holds their weights, but not their encoders."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from tokenizers import Tokenizer

from nextmove.errors import NextmoveError
from nextmove.model.encoder.compiled import COMPILED, has_openvino
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from nextmove.model.encoder.plain import save_as_published
from nextmove.model.encoder.runtimes import has_torch
from nextmove.model.folder import (
    ENCODER,
    ENGLISH,
    MANIFEST,
    Manifest,
    built_once,
    copy_files,
    read_manifest,
    seal,
    staged,
)
from nextmove.model.hub import fetched, located
from nextmove.model.routing.language import save_english_words

logger = logging.getLogger("nextmove")

_WEIGHTS = Path(__file__).with_name("weights")
SHIPPED = {DEFAULT_ENCODER: _WEIGHTS / "english", MULTILINGUAL_ENCODER: _WEIGHTS / "multilingual"}


def base_encoder(multilingual: bool) -> str:
    return MULTILINGUAL_ENCODER if multilingual else DEFAULT_ENCODER


def chosen_folder(model: str | os.PathLike[str] | None, multilingual: bool) -> Path:
    if model and multilingual:
        raise NextmoveError(f"Multilingual selects a base model, and {model} has its own encoder. Give one of the two.")
    return default_folder(base_encoder(multilingual)) if model is None else located(model)


def default_folder(encoder: str = DEFAULT_ENCODER) -> Path:
    """A whole model folder, put together once in the user's cache."""

    def build(folder: Path) -> None:
        logger.info("Compiling %s into %s. This happens once.", encoder, folder)
        with staged(folder) as draft:
            prepare_encoder(encoder, draft)
            seal(draft, copy_weights(SHIPPED[encoder], draft))

    def is_built(folder: Path) -> bool:
        """It is made again once there are the means to compile it."""
        compiled = (folder / ENCODER / COMPILED).exists()
        return (folder / MANIFEST).exists() and (compiled or not (has_torch() and has_openvino()))

    return built_once(read_manifest(SHIPPED[encoder]).name, is_built, build)


def prepare_encoder(name: str, folder: Path) -> None:
    """Write the parts of a base model that are downloaded."""
    if has_torch():
        from nextmove.model.encoder.pretrained import load_pretrained

        load_pretrained(name).save(folder / ENCODER)
    else:
        save_as_published(name, folder / ENCODER)
    english = Tokenizer.from_file(str(fetched(DEFAULT_ENCODER, "tokenizer.json")))
    save_english_words(english.get_vocab(), folder / ENGLISH)


def copy_weights(source: Path, target: Path) -> Manifest:
    """Copy the other parts. Gives the manifest to seal `target` with."""
    manifest = read_manifest(source)
    copy_files(source, manifest, target, lambda name: name != ENGLISH and not name.startswith(f"{ENCODER}/"))
    return replace(manifest, files={})

"""The base models, which answer when no model is named. The package holds their weights, but not their encoders."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from nextmove.errors import NextmoveError
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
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
from nextmove.model.hub import located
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

    return built_once(read_manifest(SHIPPED[encoder]).name, lambda folder: (folder / MANIFEST).exists(), build)


def prepare_encoder(name: str, folder: Path) -> None:
    """Write the parts of a base model that are downloaded."""
    from nextmove.model.encoder.pretrained import load_pretrained

    pretrained = load_pretrained(name)
    pretrained.save(folder / ENCODER)
    english = load_pretrained(DEFAULT_ENCODER) if name == MULTILINGUAL_ENCODER else pretrained
    save_english_words(english.tokenizer.get_vocab(), folder / ENGLISH)


def copy_weights(source: Path, target: Path) -> Manifest:
    """Copy the other parts. Gives the manifest to seal `target` with."""
    manifest = read_manifest(source)
    copy_files(source, manifest, target, lambda name: name != ENGLISH and not name.startswith(f"{ENCODER}/"))
    return replace(manifest, files={})

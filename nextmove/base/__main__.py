"""Rebuild a base model: `python -m nextmove.base DATA`. It is the project's own recipe, and no public interface."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from nextmove.base.build import build, ship
from nextmove.base.sources import SOURCES, clinc
from nextmove.console import log_to_stderr
from nextmove.errors import NextmoveError
from nextmove.model.encoder.runtimes import choose_device
from nextmove.model.shipped import base_encoder

parser = argparse.ArgumentParser(prog="python -m nextmove.base", description="Train a base model.")
parser.add_argument("data", metavar="DATA", type=Path, help="the folder of public data")
parser.add_argument("--multilingual", action="store_true", help="on the multilingual encoder")
parser.add_argument("--without", choices=SOURCES, action="append", default=[], help="leave this source out")
parser.add_argument("--keep-head", action="store_true", help="keep the shipped head, and fit the rest again")
parser.add_argument("--out", metavar="MODEL", type=Path, help="write this folder, and not the package's own weights")
parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
arguments = parser.parse_args()
if arguments.without and (arguments.keep_head or not arguments.out):
    parser.error("--without needs --out and a head of its own, as the package's own models learn from every source")

log_to_stderr()
try:
    names = [name for name in SOURCES if name not in arguments.without]
    sources = {name: [episode for episode in SOURCES[name](arguments.data) if episode.successful] for name in names}
    wordings = clinc.wordings(arguments.data) if "clinc" in names else {}
    with TemporaryDirectory(prefix="nextmove-") as scratch:
        encoder, out = base_encoder(arguments.multilingual), arguments.out or Path(scratch, "model")
        manifest = build(sources, wordings, out, encoder, choose_device(arguments.device), arguments.keep_head)
        if not arguments.out:
            ship(out, encoder)
except (NextmoveError, OSError) as error:
    sys.exit(f"error: {error}")
for source, choice in ((source, figures["choice"]) for source, figures in manifest.held_out.items()):
    print(f"The head alone on {source}, left out: agreement {choice['accuracy']:.3f}, ECE {choice['ece']:.3f}")

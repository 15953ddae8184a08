"""What comes from the Hugging Face Hub: a user's model, and the pretrained networks."""

import os
import re
from pathlib import Path

from nextmove.errors import NextmoveError, first_line

HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?", re.ASCII)

# Shipped weights and chosen constants hold for these commits, whatever is pushed after them.
REVISIONS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "cross-encoder/nli-MiniLM2-L6-H768": "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
}


def located(model: str | os.PathLike[str]) -> Path:
    """A folder as it is, or `OWNER/NAME[@REVISION]` downloaded. A path that begins in a real folder is never an id."""
    path = Path(model)
    found = HUB_ID.fullmatch(model if isinstance(model, str) else path.as_posix())
    if not found or Path(path.parts[0]).exists():
        return path
    import huggingface_hub as hub

    try:
        # The manifest first, so that another program's gigabytes are not fetched.
        manifest = Path(hub.hf_hub_download(found["repository"], "model.json", revision=found["revision"]))
        return Path(hub.snapshot_download(found["repository"], revision=manifest.parent.name))
    except Exception as error:  # the hub and its HTTP client have errors of their own
        raise NextmoveError(
            f"{model}: not a model folder, and no nextmove model of that name can be had from the Hugging Face Hub "
            f"({first_line(error)}). Check the name and the connection, and for a private model run `hf auth login`."
        ) from None


def fetched(name: str, file: str) -> Path:
    """One file of a pretrained network."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=REVISIONS.get(name)))
    except Exception as error:
        raise NextmoveError(
            f"Cannot load {name} ({first_line(error)}). Check your connection to huggingface.co."
        ) from None

"""Give a trained model the shipped reader. It is never trained on the logs, which only say where it must not act."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from safetensors.numpy import load_file

from nextmove.data.episodes import Episode
from nextmove.model.arrays import one_blas_thread
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, Encoder
from nextmove.model.folder import EXEMPT, READER, Manifest
from nextmove.model.reader.inputs import SHORTLIST
from nextmove.model.reader.reader import Reader
from nextmove.model.reader.recent import Recent
from nextmove.model.shipped import SHIPPED

_SAMPLE = 24  # turns of each tool
_FEWEST, _SHARE = 2, 0.25  # of those that seem to rule the tool out, for it to be exempt


def write_reader(
    episodes: Iterable[Episode], manifest: Manifest, encoder: Encoder, start: Path | None, folder: Path
) -> None:
    """The reader knows only the default encoder as it stands. `start` is a model to go on from."""
    if manifest.encoder != DEFAULT_ENCODER or manifest.tuned_tasks:
        return
    shutil.copyfile(SHIPPED[manifest.encoder] / READER, folder / READER)
    with one_blas_thread():
        exempt = _called_after_refusals(episodes, Reader(load_file(folder / READER), encoder))
    if start and (start / EXEMPT).is_file():
        exempt.update(json.loads((start / EXEMPT).read_bytes()))
    (folder / EXEMPT).write_text(json.dumps(sorted(exempt)))


def _called_after_refusals(episodes: Iterable[Episode], reader: Reader) -> set[str]:
    """Tools that good runs call though the user has just said no, as one that ends the chat is."""
    against: dict[str, dict[str, bool]] = defaultdict(dict)  # by tool and task
    for episode in (each for each in episodes if each.successful):
        writes = {tool.name for tool in episode.tools if not tool.read_only}
        for at, event in enumerate(episode.events):
            if event.tool in writes and len(against[event.tool]) < _SAMPLE and episode.task not in against[event.tool]:
                tools = sorted(episode.tools, key=lambda tool: tool.name != event.tool)[:SHORTLIST]
                turn = Recent().advanced(reader.own_words(episode.events[:at], asked=False)).asked
                meaning = reader.meaning(turn, [(tool.name, tool.description) for tool in tools])
                against[event.tool][episode.task] = bool(meaning.ruled_out[0] > 0)
    return {name for name, own in against.items() if sum(own.values()) >= max(_FEWEST, _SHARE * len(own))}

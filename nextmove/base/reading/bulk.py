"""Encoding many short texts on a CPU: in batches of one length, and each only once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from nextmove.conversation.events import Tool
from nextmove.model.arrays import Floats
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.encoder.pretrained import load_pretrained
from nextmove.model.encoder.runtimes import Device
from nextmove.model.reader.inputs import Turn, tool_passages

_BATCH_TOKENS = 768


class BulkRuntime:
    """In bfloat16, as serving is on most CPUs. It keeps all that it has encoded, which is about 1 GB by the end."""

    def __init__(self, folder: Path, device: Device) -> None:
        self._network, self._device = load_pretrained(str(folder)).network.to(device, torch.bfloat16), device
        self.known: dict[tuple[int, ...], NDArray[np.float16]] = {}

    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        by_length = defaultdict(list)
        for tokens in sorted({*map(tuple, texts)}.difference(self.known)):
            by_length[len(tokens)].append(tokens)
        for length, alike in by_length.items():
            for start in range(0, len(alike), size := _BATCH_TOKENS // length):
                ids = torch.tensor(batch := alike[start : start + size], device=self._device)
                with torch.inference_mode():
                    self.known.update(
                        zip(batch, self._network(ids, torch.ones_like(ids)).half().cpu().numpy(), strict=True)
                    )
        return [self.known[tuple(tokens)].astype(np.float32) for tokens in texts]


def encode_ahead(encoder: Encoder, turns: Iterable[Turn], tools: Iterable[Tool]) -> None:
    """All at once, so that the runtime has them when they are asked for one by one."""
    encoder.encode([passage for turn in turns for passage in turn.passages()])
    encoder.encode([passage for tool in tools for passage in tool_passages(tool)])

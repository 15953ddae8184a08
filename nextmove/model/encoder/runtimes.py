"""Run the encoder: compiled with OpenVINO on a CPU, or in torch on a GPU."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol

from nextmove.errors import NextmoveError
from nextmove.model.arrays import Floats
from nextmove.model.encoder.compiled import CompiledRuntime, padded

Device = Literal["cpu", "cuda"]

_BATCH = 256


class Runtime(Protocol):
    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        """Give each text's token vectors, [tokens, width]. Threads may share it."""


def choose_device(name: str) -> Device:
    if name not in ("auto", "cpu", "cuda"):
        raise NextmoveError(f"Unknown device {name!r}. Use auto, cpu or cuda.")
    # Without a driver there is no need to spend seconds on importing torch.
    if name == "cpu" or (name == "auto" and not shutil.which("nvidia-smi")):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if name == "cuda":
        raise NextmoveError("CUDA is not available. Use --device cpu, or install a driver and a CUDA build of torch.")
    return "cpu"


def open_runtime(folder: Path, device: Device, threads: int | None = None) -> Runtime:
    return CompiledRuntime(folder, threads) if device == "cpu" else TorchRuntime(folder, device, half=True)


class TorchRuntime:
    def __init__(self, folder: Path, device: Device, half: bool = False) -> None:
        from nextmove.model.encoder.pretrained import load_pretrained

        network = load_pretrained(str(folder)).network.to(device)
        self._network = network.half() if half else network
        self._device = device

    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        import torch

        vectors: dict[int, Floats] = {}
        by_length = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        for start in range(0, len(texts), _BATCH):
            batch = by_length[start : start + _BATCH]
            inputs = [torch.from_numpy(array).to(self._device) for array in padded([texts[index] for index in batch])]
            with torch.inference_mode():
                states = self._network(*inputs).float().cpu().numpy()
            vectors |= {index: row[: len(texts[index])] for index, row in zip(batch, states, strict=True)}
        return [vectors[index] for index in range(len(texts))]

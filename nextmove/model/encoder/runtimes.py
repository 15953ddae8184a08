"""Run the encoder: compiled with OpenVINO on a CPU, or in torch on a GPU."""

import shutil
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from nextmove.errors import NextmoveError
from nextmove.model.arrays import Floats, Ints

Device = Literal["cpu", "cuda"]

COMPILED = "compiled.xml"
LENGTH_STEP = 16  # OpenVINO builds kernels for each new length, which costs more than this much padding
_BATCH = 256


class Runtime(Protocol):
    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        """Give each text's token vectors, [tokens, width]."""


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


def import_openvino() -> Any:
    # OpenVINO reports every import to its makers, unless its telemetry package is missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


@cache
def _core() -> Any:
    """One for good. A core gives its thread a stack for signals, and once that is freed, a signal is a crash."""
    core = import_openvino().Core()
    core.set_property({"ENABLE_MMAP": False})  # or a copy over the folder would change the model that is serving
    return core


def padded(texts: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """Token ids and their attention mask, each [texts, a multiple of LENGTH_STEP]."""
    length = -(-max(map(len, texts)) // LENGTH_STEP) * LENGTH_STEP
    ids, mask = np.zeros((2, len(texts), length), np.int64)
    for row, tokens in enumerate(texts):
        ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
    return ids, mask


class CompiledRuntime:
    """Uses bfloat16 where the CPU has it. Each text runs alone, so that no neighbour can change its rounding."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        # Pinned threads of several processes would all take the same cores.
        settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False, "INFERENCE_NUM_THREADS": threads or 0}
        self._request = _core().compile_model(folder / COMPILED, "CPU", settings).create_infer_request()

    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        return [self._request.infer(padded([tokens]))[0][0, : len(tokens)] for tokens in texts]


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

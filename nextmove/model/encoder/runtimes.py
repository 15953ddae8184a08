"""Run the encoder: in torch on a GPU, and on a CPU with the fastest runtime that the machine has."""

import logging
import shutil
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Protocol, cast

from nextmove.errors import NextmoveError, first_line
from nextmove.model.arrays import Floats
from nextmove.model.encoder.compiled import CompiledRuntime, is_compiled, padded
from nextmove.model.encoder.plain import PlainRuntime

logger = logging.getLogger("nextmove")

Device = Literal["cpu", "cuda"]

_BATCH = 256
_CUDA_FAILED = "CUDA failed (%s), so this goes on with the CPU. To skip the attempt, use --device cpu."


class Runtime(Protocol):
    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        """Give each text's token vectors, [tokens, width]. Threads may share it."""


class _Found(str):
    """The device that `auto` found, which is given up if it fails."""


def choose_device(name: str) -> Device:
    if name not in ("auto", "cpu", "cuda"):
        raise NextmoveError(f"Unknown device {name!r}. Use auto, cpu or cuda.")
    if name == "auto":  # without a driver there is no need to spend seconds on importing torch
        return _found_device() if shutil.which("nvidia-smi") and has_torch() else "cpu"
    if name == "cuda" and not isinstance(name, _Found) and not (has_torch() and _has_cuda()):
        raise NextmoveError("CUDA is not available. Use --device cpu, or install a driver and a CUDA build of torch.")
    return cast(Device, name)


def has_torch() -> bool:
    return find_spec("torch") is not None


def open_runtime(folder: Path, device: Device, threads: int | None = None) -> Runtime:
    if device == "cuda":
        on_gpu = partial(TorchRuntime, folder, "cuda", half=True)
        return (
            _OrElse(on_gpu, partial(open_runtime, folder, "cpu", threads)) if isinstance(device, _Found) else on_gpu()
        )
    if is_compiled(folder):
        return CompiledRuntime(folder, threads)
    logger.info("The encoder runs in %s, which is slower than OpenVINO.", "torch" if has_torch() else "numpy")
    return TorchRuntime(folder, "cpu") if has_torch() else PlainRuntime(folder)


def _has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()


@cache
def _found_device() -> Device:
    """An old card, a driver that does not match or a card that is full shows only when it is used."""
    try:
        import torch

        if not _has_cuda():
            return "cpu"
        ones = torch.ones(64, 64, dtype=torch.half, device="cuda")
        (ones @ ones).cpu()
    except Exception as error:
        logger.warning(_CUDA_FAILED, first_line(error))
        return "cpu"
    return cast(Device, _Found("cuda"))


class _OrElse:
    """A runtime on the GPU, until that fails."""

    def __init__(self, on_gpu: Callable[[], Runtime], on_cpu: Callable[[], Runtime]) -> None:
        self._on_gpu, self._on_cpu, self._failed = cache(on_gpu), cache(on_cpu), False

    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        if not self._failed:
            try:
                return self._on_gpu()(texts)
            except RuntimeError as error:  # as all of CUDA's are
                logger.warning(_CUDA_FAILED, first_line(error))
                self._failed = True
                self._on_gpu.cache_clear()
        return self._on_cpu()(texts)


class TorchRuntime:
    """Runs the folder's encoder, or another `network` that takes the same inputs."""

    def __init__(self, folder: Path, device: Device, half: bool = False, network: Any = None) -> None:
        from nextmove.model.encoder.pretrained import load_pretrained

        network = (network or load_pretrained(str(folder)).network).to(device)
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

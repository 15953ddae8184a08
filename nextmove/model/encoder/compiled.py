"""A network that is compiled with OpenVINO, which runs on a CPU with no torch."""

import sys
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from nextmove.model.arrays import Floats, Ints
from nextmove.model.encoder.quantised import MAY_QUANTISE, SETTINGS, quantise

COMPILED = "compiled.xml"
LENGTH_STEP = 16  # OpenVINO builds kernels for each new length, which costs more than this much padding


def import_openvino() -> Any:
    # OpenVINO reports every import to its makers, unless its telemetry package is missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


@cache
def has_openvino() -> bool:
    """It has no wheel for some machines."""
    try:
        return bool(import_openvino())
    except ImportError:
        return False


def is_compiled(folder: Path) -> bool:
    """Whether this machine can run the folder's compiled form. One that was made without OpenVINO has none."""
    return (folder / COMPILED).exists() and has_openvino()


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
        openvino, network = import_openvino(), _core().read_model(folder / COMPILED)
        has_only_float32 = _core().get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.f32
        if has_only_float32 and network.has_rt_info(MAY_QUANTISE):
            quantise(network, openvino.opset13)
            settings |= SETTINGS
        self._request = _core().compile_model(network, "CPU", settings).create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        with self._lock:
            return [self._request.infer(padded([tokens]))[0][0, : len(tokens)] for tokens in texts]

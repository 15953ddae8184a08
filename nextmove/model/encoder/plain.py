"""A BERT in numpy, for a machine that has neither OpenVINO nor torch, such as a Mac with an Intel processor."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from nextmove.errors import NextmoveError
from nextmove.model.arrays import Floats, softmax
from nextmove.model.hub import fetched

WEIGHTS = "model.safetensors"


def save_as_published(name: str, folder: Path) -> None:
    """Write a base model's encoder, with nothing to compile it."""
    folder.mkdir(parents=True)
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS):
        shutil.copyfile(fetched(name, file), folder / file)


class PlainRuntime:
    def __init__(self, folder: Path) -> None:
        self._config = config = json.loads((folder / "config.json").read_bytes())
        design = config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type", "absolute")
        if design != ("bert", "gelu", "absolute"):
            raise NextmoveError(
                f"{folder}: this encoder is no plain BERT, so it needs torch to run here. Install that."
            )
        self._weights = {name: value.astype(np.float32) for name, value in load_file(folder / WEIGHTS).items()}

    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        return [*map(self._encode, texts)]

    def _encode(self, ids: Sequence[int]) -> Floats:
        from scipy.special import ndtr

        words, places, types = (
            self._weights[f"embeddings.{it}_embeddings.weight"] for it in ("word", "position", "token_type")
        )
        states = self._normed("embeddings", words[[*ids]] + places[: len(ids)] + types[0])  # [tokens, width]
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._dense(
                f"{layer}.attention.output.dense", self._attention(f"{layer}.attention.self", states)
            )
            states = self._normed(f"{layer}.attention.output", states + attended)
            wide = self._dense(f"{layer}.intermediate.dense", states)
            states = self._normed(f"{layer}.output", states + self._dense(f"{layer}.output.dense", wide * ndtr(wide)))
        return states

    def _attention(self, name: str, states: Floats) -> Floats:
        shape = len(states), self._config["num_attention_heads"], -1
        parts = (self._dense(f"{name}.{part}", states) for part in ("query", "key", "value"))
        queries, keys, values = (part.reshape(shape).swapaxes(0, 1) for part in parts)  # [heads, tokens, head width]
        shares = softmax(queries @ keys.swapaxes(1, 2) / keys.shape[2] ** 0.5).astype(np.float32)
        return np.asarray(shares @ values).swapaxes(0, 1).reshape(states.shape)

    def _dense(self, name: str, states: Floats) -> Floats:
        return np.asarray(states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"])

    def _normed(self, name: str, states: Floats) -> Floats:
        spread = np.sqrt(states.var(-1, keepdims=True) + self._config["layer_norm_eps"])
        scale, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return np.asarray((states - states.mean(-1, keepdims=True)) / spread * scale + bias)

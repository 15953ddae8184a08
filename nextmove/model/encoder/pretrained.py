"""Fetch a pretrained encoder, and save it with its compiled form. This is the slow side: it imports torch."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_file

from nextmove.errors import NextmoveError, first_line
from nextmove.model.arrays import Floats, unit
from nextmove.model.encoder.centre import CENTRE, UNRELATED, fit_centre
from nextmove.model.encoder.compiled import COMPILED, CompiledRuntime, has_openvino, import_openvino, padded
from nextmove.model.encoder.quantised import MAY_QUANTISE
from nextmove.model.hub import REVISIONS


class TokenVectors(torch.nn.Module):
    """A transformers encoder behind the one signature that every runtime uses."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states: torch.Tensor = self.transformer(input_ids=ids, attention_mask=mask).last_hidden_state
        return states


@dataclass(frozen=True)
class Pretrained:
    name: str
    network: TokenVectors
    tokenizer: Any

    def save(self, folder: Path) -> None:
        """Write the weights, the tokenizer, the centre that it needs, and its compiled form if OpenVINO is here."""
        self.network.cpu().eval()
        save_weights(self.network.transformer, folder)
        self.tokenizer.save_pretrained(folder)
        try:
            # The base models have learned their own encoders as they are.
            if self.name not in REVISIONS and (centre := fit_centre(self._mean_vectors())) is not None:
                save_file({"centre": torch.from_numpy(centre)}, folder / CENTRE)
            if has_openvino():
                compile_network(self.network, folder, may_quantise=self.name in REVISIONS)
        except Exception as error:  # a tracer can fail in any way on an architecture that it does not know
            raise NextmoveError(
                f"The encoder {self.name} cannot be compiled ({first_line(error)}). Choose a BERT-like --encoder."
            ) from None

    def _mean_vectors(self) -> Floats:
        ids, mask = map(torch.from_numpy, padded(self.tokenizer(list(UNRELATED))["input_ids"]))
        with torch.inference_mode():
            return np.asarray((self.network(ids, mask) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def save_weights(transformer: Any, folder: Path) -> None:
    # The model's own `save_pretrained` writes nothing in any process of a launch but the first.
    transformer.config.save_pretrained(folder)
    weights = transformer.state_dict().items()
    halved = {name: value.half().contiguous() if value.is_floating_point() else value for name, value in weights}
    save_file(halved, folder / "model.safetensors", {"format": "pt"})  # as the compiled form stores them


def published(name: str) -> dict[str, Any]:
    """The settings for `from_pretrained`."""
    return {"revision": REVISIONS.get(name, "main"), "trust_remote_code": False}


def compile_network(network: torch.nn.Module, folder: Path, may_quantise: bool = False) -> None:
    """Only a network whose error in int8 has been measured `may_quantise`."""
    openvino = import_openvino()
    example = tuple(map(torch.from_numpy, padded([[1, 2, 3]])))
    with warnings.catch_warnings(action="ignore"):
        compiled = openvino.convert_model(network, example_input=example, input=[[1, -1], [1, -1]])
    if may_quantise:
        compiled.set_rt_info(True, MAY_QUANTISE)
    openvino.save_model(compiled, folder / COMPILED)

    # Tracing can freeze the example's length or mask without complaint, so try another.
    tokens = [1, 2, 3, 4] * 5
    with torch.inference_mode():
        expected = network(*map(torch.from_numpy, padded([tokens])))[0, : len(tokens)].numpy()
    if not np.all((unit(CompiledRuntime(folder)([tokens])[0]) * unit(expected)).sum(-1) > 0.99):
        raise ValueError("its vectors differ from torch's")


def load_pretrained(name: str) -> Pretrained:
    """Load an encoder from a folder, or by name from the Hugging Face Hub."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        transformer = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, **published(name))
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **published(name))
    except Exception as error:  # the hub, its HTTP client and each file format have errors of their own
        raise NextmoveError(
            f"Cannot load the encoder {name} ({first_line(error)}). Check its name and your connection to "
            "huggingface.co, or give --encoder a folder that holds it."
        ) from None
    return Pretrained(name, TokenVectors(transformer).eval(), tokenizer)

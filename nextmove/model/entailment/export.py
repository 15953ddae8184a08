"""Fetch an NLI cross-encoder and compile it into a folder. `cross_encoder.py` runs this as a process of its own."""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

from nextmove.errors import first_line
from nextmove.model.encoder.compiled import has_openvino
from nextmove.model.encoder.pretrained import compile_network, published, save_weights
from nextmove.model.folder import Manifest, seal, staged

LABELS = ("entailment", "neutral", "contradiction")


class Verdicts(torch.nn.Module):
    """The log probabilities of `LABELS`, in the place where a runtime expects the first token's vector."""

    def __init__(self, classifier: Any) -> None:
        super().__init__()
        places = {label.lower(): int(place) for place, label in classifier.config.id2label.items()}
        if places.keys() != {*LABELS}:
            raise ValueError(f"its labels are not {', '.join(LABELS)}")
        if getattr(classifier.config, "type_vocab_size", 0) > 1:
            raise ValueError("it needs token types, so choose a RoBERTa or a DeBERTa")
        self.classifier, self.order = classifier, [places[label] for label in LABELS]

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.classifier(input_ids=ids, attention_mask=mask).logits
        return logits[:, None, self.order].log_softmax(-1)


def load_verdicts(source: str) -> Verdicts:
    kind = transformers.AutoModelForSequenceClassification
    return Verdicts(kind.from_pretrained(source, dtype=torch.float32, **published(source))).eval()


def export(source: str, folder: Path) -> None:
    verdicts = load_verdicts(source)
    with staged(folder) as draft:
        verdicts.classifier.config.save_pretrained(draft)
        transformers.AutoTokenizer.from_pretrained(source, **published(source)).save_pretrained(draft)
        compile_network(verdicts, draft) if has_openvino() else save_weights(verdicts.classifier, draft)
        seal(draft, Manifest(source))


if __name__ == "__main__":
    try:
        export(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:  # the hub, each file format and the tracer have errors of their own
        sys.exit(first_line(error))

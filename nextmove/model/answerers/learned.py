"""Answers to the questions that a model learned from labelled rows, and the file that holds them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from nextmove.conversation.states import State
from nextmove.model.answerers.classifier import Classifier, Sample, read_sample
from nextmove.model.arrays import Ints, one_blas_thread, softmax
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.entailment.cross_encoder import Judges
from nextmove.model.folder import LEARNED, Manifest
from nextmove.model.questions import Answer, Question, answer_to
from nextmove.model.routing.learned_questions import Recogniser, Recognition


class Learned(NamedTuple):
    question: Question
    classifier: Classifier
    seen: Ints  # the keys of its training rows


def save_learned(questions: Sequence[Learned], file: Path) -> None:
    tensors = {
        f"{place}.{name}": np.ascontiguousarray(values, np.float16 if values.dtype.kind == "f" else np.int64)
        for place, each in enumerate(questions)
        for name, values in (each.classifier._asdict() | {"seen": each.seen}).items()
    }
    save_file(tensors, file, {"questions": json.dumps([each.question[:3] for each in questions])})


def load_learned(file: Path) -> list[Learned]:
    questions = []
    with safe_open(file, "numpy") as stored:
        for place, fields in enumerate(json.loads(stored.metadata()["questions"])):
            arrays = (stored.get_tensor(f"{place}.{name}") for name in Classifier._fields)
            classifier = Classifier._make(
                each.astype(np.float32) if each.dtype.kind == "f" else each for each in arrays
            )
            questions.append(Learned(Question(*fields), classifier, stored.get_tensor(f"{place}.seen")))
    return questions


class LearnedAnswers:
    def __init__(self, folder: Path, manifest: Manifest, encoder: Encoder, judges: Judges) -> None:
        self._records, self._encoder = manifest.learned, encoder
        self.questions = load_learned(folder / LEARNED) if manifest.learned else []
        self.recogniser = Recogniser([each.question for each in self.questions], encoder.centred, judges)

    def recognise(self, question: Question) -> Recognition | None:
        return self.recogniser.by_wording(question) or self.recogniser.by_meaning(question)

    def read(self, state: State, match: Recognition) -> Sample:
        return read_sample(state, self.questions[match.place].question, self._encoder)

    def saw_only_english(self, match: Recognition) -> bool:
        return bool(self._records[match.place].get("english"))

    def answer(self, state: State, question: Question, match: Recognition) -> Answer:
        record, sample = self._records[match.place], self.read(state, match)
        with one_blas_thread():
            (logits,) = self.questions[match.place].classifier.logits([sample])
        shares = softmax(logits[[match.columns[name] for name in question.options]] / record["temperature"])
        calibrated = record["calibrated"] and len(shares) == len(logits)
        return answer_to(question, shares.tolist()) | {"x_calibrated": calibrated, "x_truncated": sample.truncated}

"""A loaded model. It routes each question, and has that route's answerer answer it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nextmove.conversation.events import Event, Tool
from nextmove.conversation.states import State, read_state
from nextmove.errors import NextmoveError
from nextmove.model.answerers.entailed import EntailedAnswers
from nextmove.model.answerers.learned import LearnedAnswers
from nextmove.model.answerers.repetition import repetition_answer
from nextmove.model.answerers.similarity import SimilarAnswers
from nextmove.model.answerers.step import NextStep, StepAnswers
from nextmove.model.arguments.filler import Filler, FillerWeights, Filling, fill_nothing
from nextmove.model.cache import Observer
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, Encoder
from nextmove.model.encoder.runtimes import Runtime, choose_device, open_runtime
from nextmove.model.entailment.cross_encoder import Entailment, Judges
from nextmove.model.folder import ARGUMENTS, BLEND, ENCODER, ENGLISH, READER, Manifest, read_manifest, unreplaced
from nextmove.model.handmade.scorer import HandmadeScorer
from nextmove.model.questions import MAX_OPTIONS, Answer, Question, check_state, parse_questions
from nextmove.model.reader.heeding import Heeding
from nextmove.model.routing.intent import is_read_whole
from nextmove.model.routing.language import English, humbled
from nextmove.model.routing.learned_questions import Recognition
from nextmove.model.routing.route import Route, Router
from nextmove.model.routing.step_questions import Purpose, Purposes
from nextmove.model.scorer import Scorer, Scoring, options_of
from nextmove.model.shipped import chosen_folder
from nextmove.model.textual.scorer import TextualScorer, with_stack

Source = str | os.PathLike[str] | None

_GENERATIONS: dict[int, Callable[[Path, Manifest, Encoder, int | None], Scorer[Any]]] = {
    1: HandmadeScorer,
    2: TextualScorer,
}


def load(model: Source = None, *, device: str = "auto", multilingual: bool = False) -> "Model":
    """Load a model from a folder or a Hugging Face id, or with neither the English or the multilingual base model.

    `device` is "auto", "cpu" or "cuda".
    """
    return Model(open_engine(model, device, multilingual=multilingual))


class Model:
    """Answers Jev's questions. Get one from `load`. Threads may share it."""

    def __init__(self, _engine: "Engine", /) -> None:
        self._engine = _engine

    @property
    def name(self) -> str:
        """What the server reports as `model`. Training or calibrating gives a new one."""
        return self._engine.name

    def ask(self, state: Any, questions: Mapping[str, Any]) -> dict[str, Answer]:
        """Answer each question by its id, as `answers` does on the wire. A malformed one is a NextmoveError."""
        check_state(state)
        return self._engine.answer(read_state(state), parse_questions(questions))


def engine_of(model: Model) -> "Engine":
    return model._engine  # noqa: SLF001


def open_engine(
    model: Source,
    device: str = "auto",
    *,
    multilingual: bool = False,
    manifest: Manifest | None = None,
    member: int | None = None,
    runtime: Callable[[Path], Runtime] | None = None,
    encoder: Encoder | None = None,
    judges: Judges | None = None,
    observe: Observer | None = None,
) -> "Engine":
    """The one way to open a model. With none, that is a base model.

    A `manifest` stands in for the folder's own: choosing thresholds tries one that is not saved yet, and with an empty
    one the encoder answers alone. `runtime` opens the encoder's folder in the place of `device`, and
    training gives its own `encoder`, whose cache is full.
    """
    runtime = runtime or partial(open_runtime, device=choose_device(device))
    folder = chosen_folder(model, multilingual)
    with unreplaced(folder):
        manifest = manifest or read_manifest(folder)
        if manifest.generation not in _GENERATIONS:
            raise NextmoveError(f"{folder}: this version has no generation {manifest.generation}. Upgrade nextmove.")
        encoder = encoder or Encoder(folder / ENCODER, runtime(folder / ENCODER), observe)
        encoder.warm()
        return Engine(folder, manifest, encoder, judges or Entailment(), member)


def open_trained(model: Source, device: str) -> "Engine":
    engine = open_engine(model, device)
    if not engine.manifest.trained:
        raise NextmoveError(f"{model}: this model has not been trained on agent logs. Run `nextmove train LOGS`.")
    return engine


class Engine:
    """Threads may share it. `scoring` is there only if the manifest says `trained`."""

    def __init__(self, folder: Path, manifest: Manifest, encoder: Encoder, judges: Judges, member: int | None) -> None:
        self.folder, self.manifest, self.encoder = folder, manifest, encoder
        self.name, self.created = manifest.name, manifest.created
        self.learned = LearnedAnswers(folder, manifest, encoder, judges)
        self.fill: Callable[[Sequence[Event], Tool], Filling | None] = fill_nothing
        self._judges = judges
        self._is_english = English(folder / ENGLISH) if ENGLISH in manifest.files else None
        purposes = Purposes(folder, manifest, encoder) if manifest.trained else None
        self._router = Router(self.learned.recogniser, purposes)
        if manifest.trained:
            head = _GENERATIONS[manifest.generation](folder, manifest, encoder, member)
            scorer = with_stack(head, folder, manifest, member)
            self._heeding = Heeding(scorer, folder, manifest, encoder) if READER in manifest.files else None
            self.scoring = Scoring(self._heeding or scorer)
            self.scoring(read_state(""), options_of(manifest.tools)[:MAX_OPTIONS])  # so the first request need not
            self._steps = StepAnswers(self.scoring, manifest)
        if ARGUMENTS in manifest.files:
            self.fill = Filler(FillerWeights.load(folder / ARGUMENTS), member)

    def of_member(self, member: int | None) -> "Engine":
        """The same model and encoder, with one fold's member alone, to ask about the tasks that it has not seen."""
        return Engine(self.folder, self.manifest, self.encoder, self._judges, member)

    def for_reads(self) -> "Engine":
        """A trained model without its reader, which doubles the encoding, and acts only on writes and `done`."""
        if self.manifest.is_base or READER not in self.manifest.files:
            return self
        files = {name: checksum for name, checksum in self.manifest.files.items() if name != READER}
        return Engine(self.folder, replace(self.manifest, files=files), self.encoder, self._judges, None)

    def answer(self, state: State, questions: dict[str, Question]) -> dict[str, Answer]:
        return self.answer_and_forecast(state, questions)[0]

    def answer_and_forecast(
        self, state: State, questions: dict[str, Question]
    ) -> tuple[dict[str, Answer], NextStep | None]:
        english = self._is_english is None or self._is_english(state)
        encoder = self.encoder.centred
        entailed, similar = EntailedAnswers(encoder, self._judges, state), SimilarAnswers(encoder, state)
        # The entailment model reads only English.
        routes = self._router.route(state, questions, lambda question: english and entailed.can_answer(question))
        steps = {name: route for name, route in routes.items() if isinstance(route, Purpose)}
        answers, forecast = self._steps.answer(state, questions, steps) if steps else ({}, None)
        for name, route in routes.items():
            if isinstance(route, Recognition):
                answers[name] = self.learned.answer(state, questions[name], route)
            elif route in ("repetition", "variety"):
                answers[name] = repetition_answer(state, questions[name], inverse=route == "variety")
            elif name not in steps:
                answers[name] = (entailed if route == "entailment" else similar).answer(questions[name])
        if self.manifest.trained:
            answers |= {it: answers[it] | {"x_truncated": True} for it in routes if _is_cut(questions[it], routes[it])}
        if not english and self.manifest.encoder == DEFAULT_ENCODER:
            answers |= {it: humbled(questions[it], answers[it]) for it in routes if self._needs_english(routes[it])}
            forecast = forecast and forecast.humbled()
        if steps and self._may_be_foreign(state):
            answers |= {name: answers[name] | {"x_calibrated": False} for name in steps}
            forecast = forecast and forecast._replace(calibrated=False)
        return {name: answers[name] for name in questions}, forecast

    def needs_entailment(self, state: State, questions: dict[str, Question]) -> bool:
        """Whether answering may wait for the entailment model, which is slow to load and to run."""
        return self._router.needs_entailment(state, questions)

    def _may_be_foreign(self, state: State) -> bool:
        """A blend reads only the user's own words, so a harness's block in English does not vouch for them."""
        if not (BLEND in self.manifest.files and self._heeding and self._is_english):
            return False
        return not self._is_english.surely(self._heeding.requests(state.events))

    def _needs_english(self, route: Route) -> bool:
        """Only rows in another language make up for an encoder that cannot read it."""
        return not isinstance(route, Recognition) or self.learned.saw_only_english(route)


def _is_cut(question: Question, route: Route) -> bool:
    """Whether it was routed by only the start of its wording. What was left unread might have sent it elsewhere."""
    sides = question.options.values() if question.type == "noul" else ()
    return not isinstance(route, Recognition) and not all(map(is_read_whole, (question.instructions, *sides)))

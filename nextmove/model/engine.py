"""A loaded model: the learned questions and the trained head answer what they can, and meaning the rest."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from nextmove.conversation.events import REPLY
from nextmove.conversation.states import State
from nextmove.errors import NextmoveError
from nextmove.model.answerers.entailed import UntrainedAnswers
from nextmove.model.answerers.learned import LearnedAnswers
from nextmove.model.answerers.similarity import Similarity
from nextmove.model.answerers.step import Forecast, TrainedAnswers
from nextmove.model.cache import Observer
from nextmove.model.encoder.encoder import DEFAULT_ENCODER, Encoder
from nextmove.model.encoder.runtimes import Runtime, choose_device, open_runtime
from nextmove.model.entailment.cross_encoder import Entailment, Judges
from nextmove.model.folder import ENCODER, ENGLISH, MANIFEST, Manifest, read_manifest
from nextmove.model.handmade.scorer import Scorer
from nextmove.model.questions import DONE, NEXT_ACTION, Answer, Question
from nextmove.model.routing.language import English, humbled
from nextmove.model.shipped import default_folder


class Engine:
    """Threads may share it if they may share the runtime that `open_runtime` gives for the encoder's folder.

    Choosing thresholds tries a `manifest` that is not saved yet, and asks one `member` about the tasks it has not seen.
    `GatedEngine` in `gate/served.py` adds `answer_and_gate`.
    """

    def __init__(
        self,
        folder: Path | None,
        open_runtime: Callable[[Path], Runtime],
        observe: Observer | None = None,
        manifest: Manifest | None = None,
        member: int | None = None,
        judges: Judges | None = None,
    ) -> None:
        folder = folder or default_folder()
        version = _version(folder)
        self.manifest = manifest = manifest or read_manifest(folder)
        self.name, self.created = manifest.name, manifest.created
        self._encoder = Encoder(folder / ENCODER, open_runtime(folder / ENCODER), observe)
        self._encoder.warm()
        self.trained = TrainedAnswers(folder, manifest, self._encoder, member) if manifest.trained else None
        self._judges = judges or Entailment()
        self.learned = LearnedAnswers(folder, manifest, self._encoder, self._judges)
        self._is_english = English(folder / ENGLISH) if ENGLISH in manifest.files else None
        if _version(folder) != version:
            raise NextmoveError(f"{folder}: the model was replaced while it was being read. Load it again.")

    def answer(self, state: State, questions: dict[str, Question]) -> dict[str, Answer]:
        return self.answer_and_forecast(state, questions)[0]

    def answer_and_forecast(
        self, state: State, questions: dict[str, Question]
    ) -> tuple[dict[str, Answer], Forecast | None]:
        def rest() -> dict[str, Question]:
            return {name: question for name, question in questions.items() if name not in answers}

        foreign = bool(self._is_english and not self._is_english(state))
        beyond = foreign and self.manifest.encoder == DEFAULT_ENCODER
        learned = partial(self.learned, state, beyond=beyond)
        # What was taught in these very words outranks the head, but no rewording can take the agent's questions.
        answers, forecast = learned(questions, reworded=False), None
        taught = set(answers)
        if self.trained:
            by_head, forecast = self.trained(state, rest())
            answers |= by_head
        if agents := {name: question for name, question in rest().items() if _is_agents(question)}:
            similarity = Similarity(self._encoder, state)
            answers |= {name: similarity.answer(question) for name, question in agents.items()}
        answers |= (reworded := learned(rest(), reworded=True))
        # The entailment model reads only English.
        other = Similarity if foreign else partial(UntrainedAnswers, judges=self._judges)
        if rest():
            untrained = other(self._encoder, state=state)
            answers |= {name: untrained.answer(question) for name, question in rest().items()}
        if beyond:
            answers |= {it: humbled(questions[it], answers[it]) for it in questions.keys() - taught - reworded.keys()}
            forecast = forecast and forecast.humbled()
        return {name: answers[name] for name in questions}, forecast


def load_trained(folder: Path, device: str) -> tuple[Engine, Scorer]:
    engine = Engine(folder, partial(open_runtime, device=choose_device(device)))
    if engine.trained is None:
        raise NextmoveError(f"{folder}: this model has not been trained on agent logs. Run `nextmove train LOGS`.")
    return engine, engine.trained.scorer


def _is_agents(question: Question) -> bool:
    """Without a head to recognise them, the agent's two questions are known only in their usual form."""
    if question.type == "noul":
        return question.instructions == DONE and not any(question.options.values())
    return question.type == "choice" and (question.instructions == NEXT_ACTION or REPLY in question.options)


def _version(folder: Path) -> int | None:
    return (folder / MANIFEST).stat().st_ino if (folder / MANIFEST).is_file() else None

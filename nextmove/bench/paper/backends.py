"""What is measured: a model in this process beside its baselines, or a Jev-compatible server."""

import time
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.numpy import load_file

from nextmove.agent.llm import Message
from nextmove.bench.paper.endpoints import read_endpoint
from nextmove.bench.paper.validity import LOGGED_TEMPERATURE
from nextmove.conversation import openai_chat
from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import State
from nextmove.data.episodes import Episode
from nextmove.errors import NextmoveError, first_line
from nextmove.evaluate.baselines import Baselines
from nextmove.gate.policy import ranked
from nextmove.gate.remote import Remote
from nextmove.model.answerers.step import NextStep
from nextmove.model.engine import Engine, Model, open_engine, open_trained
from nextmove.model.folder import BASELINES, Manifest
from nextmove.model.questions import Answer, Question, agent_questions
from nextmove.model.scorer import REPLY_TOOL

Options = Mapping[str, str]  # descriptions by name
UNSCALED, AS_TRAINED = "nextmove, before scaling", "nextmove, at train's temperature"
UNTRAINED = "Untrained encoder"
BASELINE_NAMES = {"counts": "Counts", "tfidf": "TF-IDF"}
_TIMEOUT = 120


class Guess(NamedTuple):
    choice: str
    confidence: float

    @classmethod
    def top(cls, probabilities: Mapping[str, float]) -> "Guess":
        choice = ranked(probabilities)[0]
        return cls(choice, probabilities[choice])


class LocalSubject:
    name = "nextmove"

    def __init__(self, folder: Path, device: str) -> None:
        engine = _Remembering(open_trained(folder, device))
        manifest = engine.manifest
        self.source, self.temperature = Model(engine), manifest.temperatures.choice
        self.other_temperatures = {UNSCALED: 1.0}
        self.as_trained = None  # the model before its temperature was refitted, if it was
        if logged := manifest.calibration.get(LOGGED_TEMPERATURE):
            self.other_temperatures[AS_TRAINED] = logged
            before = replace(manifest, temperatures=replace(manifest.temperatures, choice=logged))
            self.as_trained = Model(open_engine(folder, device, manifest=before))
        self.gate_settings: dict[str, Any] = {}
        self._baselines = Baselines(load_file(folder / BASELINES))
        untuned = None if manifest.data.get("encoder_tuned") else folder
        self._untrained = Model(open_engine(untuned, device, manifest=Manifest("")))

    def probabilities(self, messages: list[Message], options: Options) -> dict[str, float]:
        return _asked(self.source, messages, options)

    def untrained(self, messages: list[Message], options: Options) -> dict[str, float]:
        return _asked(self._untrained, messages, options)

    def baselines(self, messages: list[Message], options: Options) -> dict[str, Guess]:
        episode = Episode("", "", openai_chat.events(messages), ())
        chosen = self._baselines.choose(episode, among=[*options])
        guesses = {name: Guess(chosen[key][1], chosen[key][0]) for key, name in BASELINE_NAMES.items()}
        return guesses | {UNTRAINED: Guess.top(self.untrained(messages, options))}


class ServedSubject:
    """It must answer once when it is made."""

    name = "backend"
    as_trained = None

    def __init__(self, text: str) -> None:
        self.source, key, _ = read_endpoint("--backend", text)
        self.gate_settings: dict[str, Any] = {"api_key": key, "timeout": _TIMEOUT}
        self._remote = Remote(self.source, key, _TIMEOUT)
        self.probabilities([{"role": "user", "content": "What time is it?"}], options_among(Tool("get_time")))

    def probabilities(self, messages: list[Message], options: Options) -> dict[str, float]:
        try:
            answers = self._remote.ask({"messages": messages}, time.monotonic() + _TIMEOUT, _choice(options))
        except Exception as error:
            remedy = "Give the URL of a running Jev-compatible server, and key_env=VARIABLE if it needs a key."
            raise NextmoveError(f"--backend: the server failed: {first_line(error)}. {remedy}") from None
        return dict(answers["next"]["probabilities"])

    def baselines(self, messages: list[Message], options: Options) -> dict[str, Guess]:
        return {}  # they come from training, which a server does not need


def options_among(*tools: Tool) -> dict[str, str]:
    """What a gate offers: replying, and the tools."""
    return {REPLY: REPLY_TOOL.description} | {tool.name: tool.description for tool in tools}


class _Remembering(Engine):
    """Most conditions pass through the same states, so each is put to the head once."""

    def __init__(self, engine: Engine) -> None:
        vars(self).update(vars(engine))
        self._known: dict[bytes, tuple[dict[str, Answer], NextStep | None]] = {}

    def answer_and_forecast(
        self, state: State, questions: dict[str, Question]
    ) -> tuple[dict[str, Answer], NextStep | None]:
        if (key := sha256(ascii((state, questions)).encode()).digest()) not in self._known:
            self._known[key] = super().answer_and_forecast(state, questions)
        return self._known[key]


def _choice(options: Options) -> dict[str, Any]:
    return {"next": agent_questions(dict(options))["next"]}


def _asked(model: Model, messages: list[Message], options: Options) -> dict[str, float]:
    return dict(model.ask({"messages": messages}, _choice(options))["next"]["probabilities"])

"""Which requests `--record` keeps, and as what. The log's reader works out the actions from later states."""

import logging
from dataclasses import replace
from pathlib import Path

from nextmove.conversation.events import REPLY
from nextmove.conversation.states import State
from nextmove.gate.log import StateRecorder
from nextmove.gate.results import Escalate, Result
from nextmove.gate.sampling import withheld_by
from nextmove.model.folder import Manifest
from nextmove.model.questions import Answer
from nextmove.serve.jev.request import Ask

logger = logging.getLogger("nextmove")

_UNTRAINED = Escalate(reason="the model is untrained")


class Recording:
    def __init__(self, path: Path, redact: bool = False) -> None:
        self._recorder = StateRecorder(path, redact)
        self._warned = False

    def add(
        self, ask: Ask, state: State, answers: dict[str, Answer], gate: Result | None, model: Manifest, seconds: float
    ) -> None:
        """Never fails. Call it before responding, so that an agent's steps are in order whichever worker has them."""
        if ask.fill:  # under a tau of its own a gate may have made any of its steps, whatever the result here
            if not self._warned:
                self._warned = True
                logger.warning("Requests from a `nextmove.Gate` are not recorded. Give the gate a `log` of its own.")
            return
        own = gate and withheld_by(gate)
        gate, sampled = (own, True) if own else (gate, None)
        choices = {name: question.options for name, question in ask.questions.items() if question.type == "choice"}
        if gate and (model.trained_tasks or REPLY in gate.probabilities):  # the base model takes any list for tools
            tools = gate.probabilities.keys() - {REPLY}
            options = next(each for each in choices.values() if tools <= each.keys())
        elif model.trained_tasks:
            return  # some other question: as a second record of the state, it would pass the gate's call as checked
        elif not model.trained and (name := next((name for name, each in choices.items() if REPLY in each), None)):
            gate, options = replace(_UNTRAINED, probabilities=answers[name]["probabilities"]), choices[name]
        elif choices:
            gate, options = _UNTRAINED, {}  # the options may not be tools, so training takes those from the calls
        else:
            return
        try:
            # The option for replying may have any name, and only the probabilities tell it from a tool.
            offered = {name: text for name, text in options.items() if name in gate.probabilities}
            self._recorder.add(state, gate, offered, seconds, model.tools, sampled)
        except Exception as error:  # its message might quote the state
            logger.warning("A state was not recorded: %s.", type(error).__name__)

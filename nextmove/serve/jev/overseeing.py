"""What a server does with the gate's result, besides sending it: shadow mode, audits and the metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nextmove.conversation.states import State
from nextmove.gate.results import Result
from nextmove.gate.sampling import Sampler, withheld_by
from nextmove.gate.watch import Watch
from nextmove.model.folder import Manifest
from nextmove.model.questions import Answer
from nextmove.serve import metrics


@dataclass(frozen=True)
class Oversight:
    record: Path | None = None
    redact: bool = False
    shadow: bool = False
    audit_rate: float = 0.0


class Overseer:
    """The audits see what a client did from the next state that it sends."""

    def __init__(self, oversight: Oversight, model: Callable[[], Manifest]) -> None:
        sampler, self._model = Sampler(oversight.shadow, oversight.audit_rate), model
        self._watch = Watch(lambda: model().gate.get("risk"), sampler) if sampler else None

    def __call__(self, result: Result, state: State, answers: dict[str, Answer]) -> Result:
        """The result to send. A remote `Gate` decides by itself, so its `x_policy` is told of a withheld one."""
        given = self._watch.decided(result, state, (), 0) if self._watch else result
        withheld = withheld_by(given) is not None
        for answer in answers.values():
            if withheld and "x_policy" in answer:
                answer["x_policy"]["withheld"] = given.reason
        metrics.count_result(result, withheld, self._model().tools)
        if self._watch:
            metrics.show_risk(self._watch.audits.live)
        return given

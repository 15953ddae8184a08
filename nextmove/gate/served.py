"""The gate's result for a request to the server, under the thresholds and rules of the model."""

from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import State
from nextmove.gate.local import opinion_of
from nextmove.gate.policy import Policy, ranked
from nextmove.gate.results import Result
from nextmove.model.engine import Engine
from nextmove.model.questions import Answer, Question

_POLICY = ("risk", "write_risk", "thresholds", "rules")


class GatedEngine(Engine):
    def answer_and_gate(
        self, state: State, questions: dict[str, Question], fill: bool = False
    ) -> tuple[dict[str, Answer], Result | None]:
        """With `fill`, the answer on the next action also carries what a remote `Gate` needs to decide by itself."""
        answers, forecast = self.answer_and_forecast(state, questions)
        if forecast is None:
            return answers, None
        known = {tool.name: tool for tool in self.manifest.tools}
        tools = {name: known.get(name) or Tool(name) for name in forecast.probabilities if name != REPLY}
        opinion = opinion_of(self, state, forecast)
        if fill:
            top = ranked(forecast.probabilities)[0]
            filling = opinion.fill(tools[top]) if top != REPLY else None
            policy = {key: self.manifest.gate[key] for key in _POLICY if key in self.manifest.gate}
            answers[forecast.question] |= {
                "x_filling": {top: filling._asdict()} if filling else {},
                "x_policy": policy | {"doubt": opinion.doubt},
            }
        return answers, Policy.stored(self.manifest.gate, tools).decide(state.events, opinion)

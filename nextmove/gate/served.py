"""The gate's result for a request to the server, under the thresholds and rules of the model."""

from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import State
from nextmove.gate.local import opinion_of
from nextmove.gate.policy import Policy, ranked
from nextmove.gate.results import Result
from nextmove.model.engine import Engine
from nextmove.model.questions import Answer, Question

_POLICY = ("risk", "write_risk", "thresholds", "rules")


def answer_and_gate(
    engine: Engine, state: State, questions: dict[str, Question], fill: bool = False
) -> tuple[dict[str, Answer], Result | None]:
    """With `fill`, the answer on the next action also carries what a remote `Gate` needs to decide by itengine."""
    answers, forecast = engine.answer_and_forecast(state, questions)
    if forecast is None:
        return answers, None
    known = {tool.name: tool for tool in engine.manifest.tools}
    tools = {name: known.get(name) or Tool(name) for name in forecast.probabilities if name != REPLY}
    opinion = opinion_of(engine, state, forecast)
    if fill:
        top = ranked(forecast.probabilities)[0]
        filling = opinion.fill(tools[top]) if top != REPLY else None
        policy = {key: engine.manifest.gate[key] for key in _POLICY if key in engine.manifest.gate}
        answers[forecast.question] |= {
            "x_filling": {top: filling._asdict()} if filling else {},
            "x_policy": policy | {"doubt": opinion.doubt},
        }
    return answers, Policy.stored(engine.manifest.gate, tools).decide(state.events, opinion)

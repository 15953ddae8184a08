"""A real gate on a backend that forecasts what it is told to."""

from unittest import mock

from nextmove import Gate
from nextmove.conversation.events import REPLY
from nextmove.gate.familiarity import unfamiliar
from nextmove.gate.policy import Forecast
from nextmove.model.arguments.filler import Filling

PROMISED = {"risk": 0.1, "thresholds": {"read": 0.9, "stop": 0.9, "shortlist": 0.9}}


class Told:
    """`script` maps events to a call as (tool, arguments), or to each action's probability."""

    def __init__(self, script, known=(), gate=PROMISED):
        self._script, self.known, self.gate = script, {tool.name: tool for tool in known}, gate

    def __call__(self, state, tools):
        told = self._script(state.events)
        shares, arguments = (told, {}) if isinstance(told, dict) else ({told[0]: 1.0}, told[1])
        shares = dict.fromkeys([REPLY, *(tool.name for tool in tools)], 0.0) | shares
        filling = Filling(arguments, dict.fromkeys(arguments, 1.0), trained=True)
        return Forecast(shares, 1.0, lambda _: filling, gate=self.gate, unfamiliar=unfamiliar(tools, self.known))


def told_gate(script, tools, known=(), gate=PROMISED, **options):
    with mock.patch("nextmove.gate.gate.open_backend", return_value=Told(script, known, gate)):
        return Gate(None, tools, **options)
